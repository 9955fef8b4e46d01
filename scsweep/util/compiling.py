"""Compiling a function with numba, with a cache that follows all the code that it could use.

numba's own cache looks only at the function's file, though callees and constants from other files are compiled in.
"""

import ast
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import resolve_name
from typing import Any

import numba

from .hashing import digest


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Use it in place of numba's ``njit`` with a cache."""

    def compile_lazily(function: Callable[..., Any]) -> Any:
        name = function.__qualname__
        # numba names the cache's files after the function.
        function.__qualname__ = f"{name}_{digest(_code_digest(function.__module__), repr(_sorted(options)))[:12]}"
        compiled = numba.njit(cache=True, **options)(function)
        function.__qualname__ = compiled.__qualname__ = name
        return compiled

    return compile_lazily


def _sorted(options: dict[str, Any]) -> list[tuple[str, Any]]:
    return sorted((name, sorted(value) if isinstance(value, set) else value) for name, value in options.items())


@cache
def _code_digest(module: str) -> str:
    """Of the module and all that it imports from its own package, at the top of any of those files."""
    sources: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources[name], imported = _source_and_imports(name)
            waiting += imported
    return digest(sources)


@cache
def _source_and_imports(name: str) -> tuple[str, list[str]]:
    module: Any = sys.modules[name]
    source = module.__loader__.get_source(name) or ""
    imported = []
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import):
            imported += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            parent = resolve_name("." * statement.level + (statement.module or ""), module.__package__)
            imported += [parent, *(f"{parent}.{alias.name}" for alias in statement.names)]
    package = name.partition(".")[0]
    return source, [other for other in imported if other in sys.modules and other.partition(".")[0] == package]
