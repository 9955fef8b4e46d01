"""Which modules some code imports: the source of the user's own, and the version of installed ones."""

import ast
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path

from .libraries import SCSWEEP, find_top_level, is_users, module_release, top_level

# Built-in methods count by the source of these modules, so a release that leaves them alone recomputes nothing.
_OWN_BY_SOURCE = ("scsweep.methods.", "scsweep.util.", "scsweep.errors")


@dataclass(frozen=True)
class ModuleSource:
    path: str
    text: str

    @property
    def is_package(self) -> bool:
        return Path(self.path).name == "__init__.py"


class Imports:
    """The transitive imports of the modules added so far."""

    def __init__(self, home: str) -> None:
        """The package of `home`, where the method is defined, counts as the user's even if it is installed."""
        self._home_package = top_level(home)
        self.fingerprints: dict[str, str] = {}
        """By module, its source without comments or docstrings, or its library's version."""
        self.user_sources: dict[str, ModuleSource] = {}
        self.libraries: set[str] = set()
        self.strings: set[str] = set()
        """The string constants of the user's modules."""
        self._added: set[str] = set()
        self._imported_by: dict[str, list[str]] = {}
        self._seen: set[str] = set()

    def travels(self, module: str) -> bool:
        """Whether workers get this module from the driver."""
        top = top_level(module)
        if top == SCSWEEP or top in sys.stdlib_module_names:
            return False
        return top == self._home_package or is_users(top)

    def add(self, name: str) -> None:
        """`name` is a module, or a member of one."""
        self._added.add(name)
        self._include(name)

    def reached(self) -> list[str]:
        """The user's modules that an import leads to. The rest of their packages is left out."""
        reached = set()
        waiting = list(self._added)
        while waiting:
            for module in with_parents(waiting.pop()):
                if module in self.user_sources and module not in reached:
                    reached.add(module)
                    waiting += self._imported_by.get(module, [])
        return sorted(reached)

    def _include(self, name: str) -> None:
        if name.startswith(_OWN_BY_SOURCE):
            self._include_own(name)
            return
        # A package counts as a whole, since `import a.b` anywhere makes `a.b` reachable through `a`.
        top = top_level(name)
        if top in self._seen or top == "__main__":
            return
        self._seen.add(top)
        spec = find_top_level(top)
        if spec is None:
            return  # Should a run find it after all, it is recorded among what that run read.
        if self.travels(top):
            for module, source in _sources(spec):
                self.user_sources[module] = source
                self._follow(module, source)
        elif top not in sys.stdlib_module_names:
            self.libraries.add(top)
            self.fingerprints[top] = module_release(top)

    def _include_own(self, name: str) -> None:
        """One file of scsweep, so that editing a method changes no other's key."""
        for folder in sys.modules[SCSWEEP].__path__:
            for module in (name, name.rpartition(".")[0]):
                path = Path(folder, *module.split(".")[1:]).with_suffix(".py")
                if module not in self._seen and path.is_file():
                    self._seen.add(module)
                    self._follow(module, ModuleSource(str(path), path.read_text(encoding="utf-8")))

    def _follow(self, module: str, source: ModuleSource) -> None:
        try:
            tree = ast.parse(source.text)
        except SyntaxError:  # A stray script in a package. Importing it would report this.
            self.fingerprints[module] = source.text
            return
        _remove_docstrings(tree)
        self.fingerprints[module] = ast.unparse(tree)
        if module in self.user_sources:
            self.strings |= string_constants(tree)
        package = module if source.is_package else module.rpartition(".")[0]
        self._imported_by[module] = list(imported_names(tree, package))
        for name in self._imported_by[module]:
            self._include(name)


def with_parents(module: str) -> list[str]:
    """``a.b.c``, ``a.b`` and ``a``."""
    return [module.rsplit(".", levels_up)[0] for levels_up in range(module.count(".") + 1)]


def imported_names(tree: ast.AST, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from absolute_names(node.module or "", node.level, package, [alias.name for alias in node.names])


def absolute_names(module: str, level: int, package: str | None, members: Sequence[str]) -> list[str]:
    """What ``from module import members`` names, `level` dots up from `package`."""
    if level and (not package or level > package.count(".") + 1):
        return []  # This import cannot succeed, so nothing depends on it.
    absolute = importlib.util.resolve_name("." * level + module, package)
    return [f"{absolute}.{member}" for member in members] or [absolute]


def string_constants(tree: ast.AST) -> set[str]:
    return {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def _remove_docstrings(tree: ast.AST) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]


def _sources(spec: ModuleSpec) -> Iterator[tuple[str, ModuleSource]]:
    files = {spec.name: Path(spec.origin)} if spec.has_location and spec.origin else {}
    for folder in spec.submodule_search_locations or []:
        for path in sorted(Path(folder).rglob("*.py")):
            parts = path.relative_to(folder).with_suffix("").parts
            if all(part.isidentifier() for part in parts):
                files[".".join([spec.name, *parts]).removesuffix(".__init__")] = path
    for name, path in files.items():
        if path.suffix == ".py":
            yield name, ModuleSource(str(path), importlib.util.decode_source(path.read_bytes()))
