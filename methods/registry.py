"""Finding the method that a user names."""

import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path

from scsweep.errors import UsageError, unknown

from .contract import Data, Function, Method, method
from .groups import BUILTIN, GROUPS
from .shipping.imports import is_users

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
        with _executed(Path(file).expanduser().absolute()) as members:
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
        loaded = entry.load()
    except Exception as error:
        raise UsageError(f"The method '{name}' ({entry.value}) failed to load: {error!r}") from error
    return replace(_declared(loaded), name=name)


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


@contextmanager
def _executed(path: Path) -> Iterator[dict[str, object]]:
    if not path.is_file():
        raise UsageError(f"Method file not found: {path}")
    # A prefix, so that a file called methods.py or random.py shadows nothing.
    name = f"scsweep_user_{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    modules_before = set(sys.modules)
    dont_write_bytecode = sys.dont_write_bytecode
    sys.modules[name] = module
    # Cached bytecode is checked by whole seconds, and would hide a quick edit.
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(path.parent))
    importlib.invalidate_caches()
    try:
        _run_file(path, vars(module))
        yield vars(module)
    finally:
        # The next sweep in this process must read these files afresh.
        users_modules = [loaded for loaded in set(sys.modules) - modules_before if is_users(loaded)]
        for loaded in users_modules:
            del sys.modules[loaded]
        sys.path.remove(str(path.parent))
        sys.dont_write_bytecode = dont_write_bytecode


def _run_file(path: Path, namespace: dict[str, object]) -> None:
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), namespace)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f", line {lines[-1]}" if lines else ""
        raise UsageError(f"{path}{where} failed to load: {type(error).__name__}: {error}") from error
