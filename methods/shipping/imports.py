"""Which modules some code imports: the source of the user's own, the version of installed ones."""

import ast
import importlib.metadata
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path

_OWN_ROOT = "scsweep"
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
        self._home = home.partition(".")[0]
        self.fingerprints: dict[str, str] = {}
        """Module → its source without comments or docstrings, or its library's version."""
        self.user_sources: dict[str, ModuleSource] = {}
        self._seen: set[str] = set()

    def travels(self, module: str) -> bool:
        """Whether workers get this module from the driver."""
        top = module.partition(".")[0]
        return top != _OWN_ROOT and top not in sys.stdlib_module_names and (top == self._home or is_users(top))

    def add(self, module: str) -> None:
        if module.startswith(_OWN_BY_SOURCE):
            self._add_own(module)
            return
        # A package counts as a whole, since `import a.b` anywhere makes `a.b` reachable through `a`.
        top = module.partition(".")[0]
        if top in self._seen or top == "__main__" or (spec := _find(top)) is None:
            return
        self._seen.add(top)
        if self.travels(top):
            for name, source in _sources(spec):
                self.user_sources[name] = source
                self._follow(name, source)
        elif top not in sys.stdlib_module_names:
            self.fingerprints[top] = _installed_version(top)

    def _add_own(self, name: str) -> None:
        """One file of scsweep, so that editing a method changes no other's key. `name` may be a member of it."""
        for folder in sys.modules[_OWN_ROOT].__path__:
            for module in (name, name.rpartition(".")[0]):
                path = Path(folder, *module.split(".")[1:]).with_suffix(".py")
                if path.is_file() and module not in self._seen:
                    self._seen.add(module)
                    self._follow(module, ModuleSource(str(path), path.read_text(encoding="utf-8")))

    def _follow(self, name: str, source: ModuleSource) -> None:
        try:
            tree = ast.parse(source.text)
        except SyntaxError:  # A stray script in a package; importing it would report this.
            self.fingerprints[name] = source.text
            return
        package = name if source.is_package else name.rpartition(".")[0]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self.add(alias.name)
            elif isinstance(node, ast.ImportFrom):
                self.add_from(node.module or "", node.level, package, [alias.name for alias in node.names])
            elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
                del node.body[0]
        self.fingerprints[name] = ast.unparse(tree)

    def add_from(self, module: str, level: int, package: str | None, names: list[str]) -> None:
        """Follow ``from module import names``, `level` dots up from `package`."""
        if level and (not package or level > package.count(".") + 1):
            return  # This import cannot succeed, so nothing depends on it.
        absolute = importlib.util.resolve_name("." * level + module, package)
        for name in [f"{absolute}.{name}" for name in names] or [absolute]:
            self.add(name)


def is_users(module: str) -> bool:
    """Whether a module is the user's own: neither scsweep, nor installed, nor part of Python."""
    top = module.partition(".")[0]
    if top == "__main__":
        return True
    if top == _OWN_ROOT or (spec := _find(top)) is None:
        return False
    places = [spec.origin] if spec.has_location and spec.origin else list(spec.submodule_search_locations or [])
    libraries = _library_roots() | _installed_at(top)
    return any(not any(Path(place).resolve().is_relative_to(root) for root in libraries) for place in places)


@cache
def _installed_at(top: str) -> set[Path]:
    """Where installers put this module, which on clusters is often outside site-packages."""
    distributions = map(importlib.metadata.distribution, _distributions().get(top, []))
    recorded = [distribution for distribution in distributions if distribution.read_text("RECORD")]
    return {Path(str(d.locate_file(name))).resolve() for d in recorded for name in (top, f"{top}.py")}


@cache
def _library_roots() -> set[Path]:
    roots = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return {Path(root).resolve() for root in roots}


def _find(module: str) -> ModuleSpec | None:
    if module in sys.modules:
        return getattr(sys.modules[module], "__spec__", None)
    return importlib.util.find_spec(module)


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


def _installed_version(top: str) -> str:
    if top == _OWN_ROOT:
        return sys.modules[top].__version__
    versions = []
    for name in sorted(set(_distributions().get(top, []))):
        distribution = importlib.metadata.distribution(name)
        # "+cpu" and the like name a build, not a release.
        versions.append(f"{name} {distribution.version.partition('+')[0]}")
        if distribution.read_text("direct_url.json"):
            # Installed from a folder or a repository: its code can change while its version stays.
            versions += [f.hash.value for f in distribution.files or [] if f.suffix == ".py" and f.hash]
    return " ".join(versions)


_distributions = cache(importlib.metadata.packages_distributions)
