"""A method with its settings, in a form that any worker can run without the user's files."""

import importlib.abc
import importlib.util
import inspect
import io
import marshal
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType
from typing import Any

import cloudpickle
from pydantic_core import to_jsonable_python

from scsweep.errors import UsageError
from scsweep.methods.contract import Data, Input, Method

from .fingerprint import Fingerprint
from .imports import ModuleSource


@dataclass(frozen=True)
class PackedMethod:
    name: str
    input: Input
    modalities: frozenset[str]
    uses_batches: bool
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
    _takes_seed: bool = False
    _pickle: bytes = b""
    _sources: dict[str, ModuleSource] = field(default_factory=dict)

    @property
    def sees_held_out(self) -> bool:
        """Whether it may have seen the features that the `held_out` score relies on being unseen."""
        return self.obsm is not None or self.input == "all_counts"

    @contextmanager
    def unpacked(self) -> Iterator[Callable[[Data, int], Any]]:
        """The method as ``f(data, seed)``, with the user's modules importable as they were when packed."""
        finder = _SourceFinder(self._sources)
        shadowed = {name: sys.modules.pop(name) for name in finder.names if name in sys.modules}
        sys.meta_path.insert(0, finder)
        try:
            function = pickle.loads(self._pickle)
            yield lambda data, seed: function(data, seed=seed) if self._takes_seed else function(data)
        finally:
            sys.meta_path.remove(finder)
            # Dropped, so that no state in them passes from one grid cell to the next.
            for name in finder.names:
                sys.modules.pop(name, None)
            sys.modules.update(shadowed)


def pack(method: Method, settings: Mapping[str, Any]) -> PackedMethod:
    function = method.function
    home = getattr(function.func if isinstance(function, partial) else function, "__module__", "") or ""
    identity = Fingerprint(home)
    arguments = dict(sorted({**method.fixed, **settings}.items()))
    pickled, travels = io.BytesIO(), home == "__main__" or identity.imports.travels(home)
    try:
        digest = identity.of((function, arguments, method.input, method.obsm, method.version))
        with _by_value(home) if travels else nullcontext():
            _Pickler(pickled).dump(partial(function, **arguments))
    except (TypeError, pickle.PicklingError) as error:
        raise UsageError(
            f"Method '{method.name}' cannot be sent to workers: {error}. "
            "Create that object inside the function instead of beside it."
        ) from error
    imports = frozenset(identity.imports.fingerprints)
    if travels:
        identity.imports.add(home)  # What pickles by name, such as a cached helper, is found in its source.
    parameters = inspect.signature(function).parameters
    return replace(
        describe(method, settings, digest),
        imports=imports,
        _takes_seed="seed" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values()),
        _pickle=pickled.getvalue(),
        _sources=identity.imports.user_sources,
    )


def describe(method: Method, settings: Mapping[str, Any], identity: str) -> PackedMethod:
    """All but the means to run it."""
    return PackedMethod(
        method.name,
        method.input,
        method.modalities,
        method.uses_batches,
        method.gpu,
        method.obsm,
        {name: getattr(method, name) for name in ("family", "description", "citation")},
        method.seconds,
        to_jsonable_python(dict(settings), fallback=lambda v: getattr(v, "__qualname__", type(v).__name__)),
        identity,
    )


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        # cloudpickle drops a function's file name, which the user's traceback needs.
        return (marshal.loads, (marshal.dumps(obj),)) if isinstance(obj, CodeType) else super().reducer_override(obj)


@contextmanager
def _by_value(home: str) -> Iterator[None]:
    """Send the live objects that were digested, not a name for workers to import."""
    register = home in sys.modules and home not in cloudpickle.list_registry_pickle_by_value()
    if register:
        cloudpickle.register_pickle_by_value(sys.modules[home])
    try:
        yield
    finally:
        if register:
            cloudpickle.unregister_pickle_by_value(sys.modules[home])


class _SourceFinder(importlib.abc.MetaPathFinder):
    def __init__(self, sources: Mapping[str, ModuleSource]) -> None:
        self._sources = sources
        # With their parents, which may be folders without an __init__.py.
        self.names = {name.rsplit(".", up)[0] for name in sources for up in range(name.count(".") + 1)}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in self._sources:
            source = self._sources[name]
            folders: list[str] | None = [] if source.is_package else None
            return importlib.util.spec_from_file_location(
                name, source.path, loader=_SourceLoader(name, source), submodule_search_locations=folders
            )
        return ModuleSpec(name, None, is_package=True) if name in self.names else None


class _SourceLoader(SourceFileLoader):
    """Runs the packed text. Data files beside the module are still found where they exist."""

    def __init__(self, name: str, source: ModuleSource) -> None:
        super().__init__(name, source.path)
        self._text = source.text

    def get_source(self, fullname: str) -> str:
        return self._text

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._text, self.path, "exec", dont_inherit=True)
