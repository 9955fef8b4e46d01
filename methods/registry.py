"""Finding the method that a user names."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path

from scsweep.errors import UsageError, unknown

from .contract import Data, Function, Method, method
from .groups import BUILTIN, GROUPS
from .shipping.user_file import loaded

ENTRY_POINT_GROUP = "scsweep.methods"
_OBSM = "obsm:"


@contextmanager
def found(wanted: str | Method | Function) -> Iterator[Method]:
    """A built-in or installed method's name, ``obsm:KEY``, ``FILE.py:FUNCTION`` or a function, as a method.

    A user's file and the modules beside it stay importable only inside the block.
    """
    if not isinstance(wanted, str):
        yield _declared(wanted)
    elif wanted.startswith(_OBSM):
        yield replace(_stored, name=wanted, obsm=wanted.removeprefix(_OBSM))
    elif ".py:" not in wanted:
        yield named(wanted)
    else:
        file, _, name = wanted.rpartition(":")
        with loaded(Path(file).expanduser().absolute()) as user_file:
            members = vars(user_file.module)
            if name not in members:
                functions = [k for k, v in members.items() if callable(v) and not k.startswith("_")]
                raise UsageError(f"{file}: {unknown('function', name, functions)}")
            yield _declared(members[name])


def installed_names() -> list[str]:
    """Methods that other packages offer. One cannot take the place of a built-in method or group."""
    names = entry_points(group=ENTRY_POINT_GROUP).names
    taken = BUILTIN.keys() | GROUPS.keys()
    return sorted(name for name in names if name.lower() not in taken)


def named(name: str) -> Method:
    if name.lower() in BUILTIN:
        return BUILTIN[name.lower()]
    if name.endswith(".py"):
        raise UsageError(f"Name the function too: {name}:FUNCTION.")
    if name not in installed_names():
        known = [*BUILTIN, *GROUPS, *installed_names()]
        raise UsageError(f"{unknown('method', name, known)} Name your own as FILE.py:FUNCTION or obsm:KEY.")
    entry, *others = entry_points(group=ENTRY_POINT_GROUP, name=name)
    if others:
        raise UsageError(f"Both {entry.value} and {others[0].value} offer the method '{name}'. Uninstall one.")
    try:
        offered = entry.load()
    except Exception as error:
        raise UsageError(f"The method '{name}' ({entry.value}) failed to load: {error!r}") from error
    return replace(_declared(offered), name=name)


@method(uses_batches=False, family="stored", seconds=0)
def _stored(data: Data) -> object:
    """An embedding that the dataset's file holds already"""
    return data.X


def _declared(candidate: object) -> Method:
    if isinstance(candidate, Method):
        return candidate
    if not callable(candidate):
        raise UsageError(f"{candidate!r} is not a method: give a name or a function.")
    return method(candidate)
