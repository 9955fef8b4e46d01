"""Importing the user's modules from the source that was sent, with the attributes that were set on them since."""

import importlib.abc
import importlib.util
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from .imports import ModuleSource, with_parents
from .libraries import SCSWEEP, is_installed_file, top_level

IMPORT_EVENT = "scsweep.import"
"""The audit event for each of the user's modules that is executed. It has the name and the `ModuleSource`."""

Attributes = Mapping[str, Mapping[str, Any]]
"""By module, values under names such as ``K`` or ``Config.k``."""


class Importer(importlib.abc.MetaPathFinder):
    def __init__(self, sources: Mapping[str, ModuleSource]) -> None:
        self._sources = sources
        self.attributes: Attributes = {}
        # With their parents, which may be folders without an __init__.py.
        self.names = {name for module in sources for name in with_parents(module)}
        self.found_on_disk: set[str] = set()

    def set_attributes(self, attributes: Attributes) -> None:
        """On the modules that are loaded already, and on the others once they are."""
        self.attributes = attributes
        for name in attributes.keys() & sys.modules.keys():
            assign(sys.modules[name], attributes[name])

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name in self._sources:
            source = self._sources[name]
            folders: list[str] | None = [] if source.is_package else None
            loader = _Loader(name, source, self)
            return importlib.util.spec_from_file_location(
                name, source.path, loader=loader, submodule_search_locations=folders
            )
        if name in self.names:
            return ModuleSpec(name, None, is_package=True)
        return self._find_on_disk(name, path)

    def _find_on_disk(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        """A module of the user's that was not sent. Its cached bytecode, checked by whole seconds, may be stale."""
        top = top_level(name)
        if top == SCSWEEP or top in sys.stdlib_module_names:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or not isinstance(spec.loader, SourceFileLoader) or is_installed_file(spec.loader.path, top):
            return None
        file = spec.loader.path
        spec.loader = _Loader(name, ModuleSource(file, importlib.util.decode_source(Path(file).read_bytes())), self)
        self.found_on_disk.update(with_parents(name))
        return spec


@contextmanager
def importing_from(sources: Mapping[str, ModuleSource]) -> Iterator[Importer]:
    """The modules are imported afresh in the block and dropped after it, so that no state in them lasts."""
    importer = Importer(sources)
    hidden = {name: sys.modules.pop(name) for name in importer.names if name in sys.modules}
    loaded_before = set(sys.modules)
    sys.meta_path.insert(0, importer)
    try:
        yield importer
    finally:
        sys.meta_path.remove(importer)
        for name in (importer.names | importer.found_on_disk) - loaded_before:
            sys.modules.pop(name, None)
        sys.modules.update(hidden)


def assign(module: ModuleType, values: Mapping[str, Any]) -> None:
    for dotted_name, value in values.items():
        *owners, name = dotted_name.split(".")
        setattr(reduce(getattr, owners, module), name, value)


class _Loader(SourceFileLoader):
    """Runs the given text. Data files beside the module are still found where they exist."""

    def __init__(self, name: str, source: ModuleSource, importer: Importer) -> None:
        super().__init__(name, source.path)
        self._source = source
        self._importer = importer

    def get_source(self, fullname: str) -> str:
        return self._source.text

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._source.text, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        sys.audit(IMPORT_EVENT, self.name, self._source)
        super().exec_module(module)
        assign(module, self._importer.attributes.get(self.name, {}))
