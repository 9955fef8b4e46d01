"""Telling installed libraries from the user's own modules, and finding their versions."""

import importlib.metadata
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Mapping
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path

SCSWEEP = "scsweep"


def top_level(module: str) -> str:
    return module.partition(".")[0]


def find_top_level(top: str) -> ModuleSpec | None:
    if top in sys.modules:
        return getattr(sys.modules[top], "__spec__", None)
    return importlib.util.find_spec(top)


def is_users(module: str) -> bool:
    """Whether a module is the user's own: neither scsweep, nor installed, nor part of Python."""
    top = top_level(module)
    if top == "__main__":
        return True
    spec = None if top == SCSWEEP else find_top_level(top)
    if spec is None:
        return False
    places = [spec.origin] if spec.has_location and spec.origin else spec.submodule_search_locations or []
    return not all(is_installed_file(place, top) for place in places)


def is_installed_file(path: str, top: str) -> bool:
    """Whether a file is Python's, or in site-packages, or wherever else the library `top` was installed."""
    resolved = Path(path).resolve()
    if any(resolved.is_relative_to(root) for root in _library_roots()):
        return True
    return any(resolved.is_relative_to(root) for root in _installed_at(top))


@cache
def _library_roots() -> set[Path]:
    roots = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return {Path(root).resolve() for root in roots}


@cache
def _installed_at(top: str) -> set[Path]:
    """On clusters, this is often outside site-packages."""
    places = set()
    for distribution in map(importlib.metadata.distribution, distributions().get(top, [])):
        if distribution.read_text("RECORD"):
            places |= {Path(str(distribution.locate_file(name))).resolve() for name in (top, f"{top}.py")}
    return places


@cache
def distributions() -> Mapping[str, list[str]]:
    """The installed distributions that provide each top-level module."""
    return importlib.metadata.packages_distributions()


@cache
def versions_of(modules: frozenset[str]) -> dict[str, str]:
    """By the name of each distribution that provides one of the modules."""
    names = {name for module in modules for name in distributions().get(top_level(module), [])}
    return {name: importlib.metadata.version(name) for name in sorted(names)}


def module_release(top: str) -> str:
    """What stands for an installed module in keys. It is empty where none is installed."""
    if top == SCSWEEP:
        return sys.modules[SCSWEEP].__version__
    return " ".join(map(release, sorted(set(distributions().get(top, [])))))


@cache
def release(distribution_name: str) -> str:
    """What stands for a distribution in keys."""
    distribution = importlib.metadata.distribution(distribution_name)
    # "+cpu" and the like name a build, not a release.
    parts = [distribution_name, distribution.version.partition("+")[0]]
    if distribution.read_text("direct_url.json"):
        # Installed from a folder or a repository, its code can change while its version stays.
        parts += [file.hash.value for file in distribution.files or [] if file.suffix == ".py" and file.hash]
    return " ".join(parts)
