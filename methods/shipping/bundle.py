"""A method with its settings, in a form that any worker can run without the user's files."""

import annotationlib
import importlib
import inspect
import io
import marshal
import os
import pickle
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
from pydantic_core import to_jsonable_python

from scsweep.errors import UsageError
from scsweep.methods.contract import Data, Input, Method
from scsweep.methods.signatures import signature_of

from . import process_settings
from .fingerprint import CachedFunction, Fingerprint
from .importer import Importer, assign, importing_from
from .imports import Imports, ModuleSource, string_constants
from .libraries import is_installed_file
from .module_changes import changed_attributes
from .user_file import SetUp, UserFile, current_user_file

_LONGEST_PATH = 1024


@dataclass(frozen=True)
class UserCode:
    """What a run needs to know about a function that is not built in."""

    sources: dict[str, ModuleSource]
    live_modules: frozenset[str]
    """The modules whose objects are sent as they are in the driver."""
    file: str | None
    """The one that defines it. A notebook's function has none."""
    import_path: list[str]
    """The entries of the driver's that are not libraries'."""
    named_paths: list[str]
    """The strings in its code and settings that could name a file."""

    @property
    def folder(self) -> str | None:
        return str(Path(self.file).parent) if self.file else None


@dataclass(frozen=True)
class PackedMethod:
    name: str
    input: Input
    modalities: frozenset[str]
    uses_batches: bool
    needs_batches: bool
    gpu: bool
    obsm: str | None
    about: dict[str, str]
    """Family, description and citation."""
    seconds: float
    settings: dict[str, Any]
    """As JSON values, for people to read."""
    identity: str
    """A digest of the code and the settings."""
    program: Any = None
    """The `PackedProgram` of a method that is one. The fields below are a function's."""
    imports: frozenset[str] = frozenset()
    """The modules that are in its key."""
    libraries: frozenset[str] = frozenset()
    """Those of them that are installed libraries."""
    user_code: UserCode | None = None
    _takes_seed: bool = False
    _pickle: bytes = field(default=b"", repr=False)

    @property
    def sees_held_out(self) -> bool:
        """Whether it may have seen the features that the `held_out` score relies on being unseen."""
        return self.obsm is not None or self.input == "all_counts"

    @property
    def too_few_batches(self) -> str:
        """The reason for a skip, where it `needs_batches`."""
        return f"{self.name} needs two batches"

    @contextmanager
    def unpacked(self) -> Iterator[Callable[[Data, int], Any]]:
        """The method as ``f(data, seed)``, in a process that is set up for it until the block ends."""
        with ExitStack() as stack:
            stack.enter_context(process_settings.restored())
            importer = stack.enter_context(_importable(self.user_code)) if self.user_code else None
            stream = io.BytesIO(self._pickle)
            # First, since loading the function imports libraries, which may read the environment.
            os.environ.update(pickle.load(stream))
            function, attributes, set_up = pickle.load(stream)
            if importer:
                importer.set_attributes(attributes)
            _apply(set_up)
            yield lambda data, seed: function(data, seed=seed) if self._takes_seed else function(data)


@contextmanager
def _importable(code: UserCode) -> Iterator[Importer]:
    sys.path += [folder for folder in code.import_path if folder not in sys.path]
    main = sys.modules["__main__"]
    # To hold a notebook's or script's functions, where `multiprocessing` looks them up by name.
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        with importing_from(code.sources) as importer:
            yield importer
    finally:
        sys.modules["__main__"] = main


def _apply(set_up: SetUp) -> None:
    if set_up.working_folder:
        os.chdir(set_up.working_folder)
    process_settings.set_library_settings(set_up.library_settings)
    for library, values in set_up.library_attributes.items():
        assign(importlib.import_module(library), values)


def pack(method: Method, settings: Mapping[str, Any], stated: Collection[str] | None = None) -> PackedMethod:
    """`stated` names the settings that are not merely defaults. By default, all are."""
    function = method.function
    home = getattr(function.func if isinstance(function, partial) else function, "__module__", None) or "__main__"
    user_file = current_user_file()
    fingerprint = Fingerprint(home, [user_file.module.__name__] if user_file else [])
    is_users = user_file is not None or fingerprint.imports.travels(home)
    by_value = set(filter(fingerprint.imports.travels, fingerprint.live_modules)) if is_users else set()
    arguments = _arguments(method, settings, stated)
    try:
        parts = [function, arguments, method.input, method.obsm, method.version]
        fingerprint.of(parts)  # This finds the modules that may have been changed.
        changes = changed_attributes(fingerprint, user_file)
        set_up = user_file.set_up if user_file else SetUp()
        for library in set_up.library_attributes:
            fingerprint.imports.add(library)
        keyed_set_up = replace(set_up, variables=_own_variables(user_file, fingerprint))
        identity = fingerprint.of([parts, changes, vars(keyed_set_up)])
        members = {module: named for module, named in fingerprint.members.items() if module in by_value}
        with _by_value(by_value):
            pickled = io.BytesIO()
            pickle.dump(set_up.variables, pickled)
            _Pickler(pickled, fingerprint).dump((partial(function, **arguments), changes | members, set_up))
    except (TypeError, ValueError, RecursionError, pickle.PicklingError) as error:
        raise UsageError(
            f"Method '{method.name}' cannot be sent to workers: {error}. "
            "Create that object inside the function instead of beside it."
        ) from error
    parameters = signature_of(function).parameters
    return replace(
        describe(method, settings, identity),
        imports=frozenset(fingerprint.imports.fingerprints),
        libraries=frozenset(fingerprint.imports.libraries),
        user_code=_user_code(home, user_file, fingerprint, by_value - {"__main__"}) if is_users else None,
        _takes_seed="seed" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values()),
        _pickle=pickled.getvalue(),
    )


def describe(method: Method, settings: Mapping[str, Any], identity: str) -> PackedMethod:
    """All but the means to run it."""
    return PackedMethod(
        name=method.name,
        input=method.input,
        modalities=method.modalities,
        uses_batches=method.uses_batches,
        needs_batches=method.needs_batches,
        gpu=method.gpu,
        obsm=method.obsm,
        about={name: getattr(method, name) for name in ("family", "description", "citation")},
        seconds=method.seconds,
        settings=to_jsonable_python(dict(settings), fallback=_short_name),
        identity=identity,
    )


def _short_name(value: Any) -> str:
    return getattr(value, "__qualname__", type(value).__name__)


def _arguments(method: Method, settings: Mapping[str, Any], stated: Collection[str] | None) -> dict[str, Any]:
    inner = method.function.func if isinstance(method.function, partial) else method.function
    if stated is not None and inspect.unwrap(inner) is not inner:
        # A decorator may have defaults of its own, which the signature that it copied does not show.
        settings = {name: value for name, value in settings.items() if name in stated}
    return dict(sorted({**method.fixed, **settings}.items()))


def _own_variables(user_file: UserFile | None, fingerprint: Fingerprint) -> dict[str, str]:
    """Those that the user's code names. Libraries set others, but only if the file is the first to import them."""
    if user_file is None:
        return {}
    named = fingerprint.strings | fingerprint.imports.strings | string_constants(user_file.tree)
    return {name: value for name, value in sorted(user_file.set_up.variables.items()) if name in named}


def _user_code(home: str, user_file: UserFile | None, fingerprint: Fingerprint, live_modules: set[str]) -> UserCode:
    # Their packages are sent too, for an import by computed name.
    packages = Imports(home)
    for name in live_modules:
        packages.add(name)
    # A live module's objects are sent, so its top level need not run again unless something imports it.
    paths = {name: source.path for name, source in packages.user_sources.items()}
    hollow = {name: ModuleSource(paths.get(name, name), text="") for name in live_modules}
    file = user_file.path if user_file else getattr(sys.modules.get(home), "__file__", None)
    strings = fingerprint.strings | fingerprint.imports.strings
    return UserCode(
        sources=packages.user_sources | hollow | fingerprint.imports.user_sources,
        live_modules=frozenset(live_modules),
        file=str(Path(file).absolute()) if file else None,
        import_path=[str(Path(entry).absolute()) for entry in sys.path if not is_installed_file(entry, "")],
        named_paths=sorted(text for text in strings if len(text) < _LONGEST_PATH and ("." in text or "/" in text)),
    )


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, fingerprint: Fingerprint) -> None:
        super().__init__(file)
        self._fingerprint = fingerprint

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):  # cloudpickle drops the file's name, which the user's traceback needs.
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, annotationlib.ForwardRef):  # Without its module's globals.
            return annotationlib.ForwardRef, (obj.__forward_arg__,)
        if isinstance(obj, CachedFunction) and not self._fingerprint.is_sent_by_name(obj):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        return super().reducer_override(obj)


def _cached(function: Callable[..., Any], parameters: Mapping[str, Any]) -> Callable[..., Any]:
    return lru_cache(**parameters)(function)


@contextmanager
def _by_value(modules: Iterable[str]) -> Iterator[None]:
    """Send the live objects that were digested, not names for workers to import."""
    registered = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as stack:
        for name in modules:
            if name in sys.modules and name not in registered:
                cloudpickle.register_pickle_by_value(sys.modules[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        yield
