"""Seeing what Python code opens, imports, starts and looks up, by audit events and a few wrapped functions."""

import ast
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from typing import Any
from unittest import mock

from scsweep.methods.shipping.importer import IMPORT_EVENT
from scsweep.methods.shipping.imports import imported_names

from .journal import Journal

_STARTS_A_COMMAND = ("subprocess.Popen", "os.exec", "os.posix_spawn")
_journal: Journal | None = None
_older_threads: set[int | None] = set()
_inside_a_hook = threading.local()


@contextmanager
def watching(journal: Journal) -> Iterator[None]:
    global _journal, _older_threads
    import h5py

    _add_audit_hook()
    with ExitStack() as stack:
        # None of these raises an audit event.
        stack.enter_context(_observed(h5py.File, "__init__", _on_hdf5_file))
        stack.enter_context(_observed(os, "stat", _on_stat))
        # Arrow and Polars show a path to Python only here.
        stack.enter_context(_observed(os.path, "expanduser", _on_expanded_path))
        stack.enter_context(_observed(importlib, "import_module", _on_import_module))
        stack.enter_context(_observed(type(os.environ), "__getitem__", _on_variable))
        stack.enter_context(_observed(type(os.environ), "__iter__", _on_all_variables))
        _older_threads = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
        _journal = journal
        try:
            yield
        finally:
            _journal = None


@cache
def _add_audit_hook() -> None:
    """Once, since a hook cannot be removed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _journal is not None and event in _HANDLERS:
            _notify(_HANDLERS[event], *arguments)

    sys.addaudithook(hook)


def _observed(owner: Any, name: str, handler: Callable[..., None]) -> Any:
    original = getattr(owner, name)

    @wraps(original)
    def observed(*arguments: Any, **options: Any) -> Any:
        _notify(handler, *arguments, **options)
        return original(*arguments, **options)

    return mock.patch.object(owner, name, observed)


def _notify(handler: Callable[..., None], /, *arguments: Any, **options: Any) -> None:
    journal = _journal
    if journal is None or getattr(_inside_a_hook, "value", False) or threading.get_ident() in _older_threads:
        return
    _inside_a_hook.value = True
    try:
        handler(journal, *arguments, **options)
    finally:
        _inside_a_hook.value = False


def _on_open(journal: Journal, path: Any, mode: Any, flags: int) -> None:
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        journal.wrote(path)
    else:
        journal.opened("content", path)


def _on_hdf5_file(journal: Journal, file: Any, name: Any = None, mode: str = "r", *_: Any, **__: Any) -> None:
    if mode in ("w", "w-", "x"):
        journal.wrote(name)
    else:
        journal.opened("content", name)


def _on_stat(journal: Journal, path: Any, **options: Any) -> None:
    if options.get("dir_fd") is None:
        journal.looked_for(path)


def _on_expanded_path(journal: Journal, path: Any) -> None:
    if journal.caller().library:
        journal.looked_for(path)


def _on_listing(journal: Journal, path: Any) -> None:
    journal.opened("listing", "." if path is None else path)


def _on_compiled_file(journal: Journal, path: Any) -> None:
    journal.opened("content", path)


def _on_import(journal: Journal, name: str, file: str | None, *_: Any) -> None:
    journal.opened("content", file)  # Only an extension module's event has one.


def _on_import_module(journal: Journal, name: str, package: str | None = None) -> None:
    absolute = f"{package}{name}" if name.startswith(".") else name
    if journal.caller().is_users:
        journal.imported(absolute)


def _on_users_import(journal: Journal, name: str, source: Any) -> None:
    if journal.executed(name, source.path):
        for imported in imported_names(ast.parse(source.text), package=None):
            journal.imported(imported)


def _on_variable(journal: Journal, environment: Any, name: str) -> None:
    journal.looked_up(name)


def _on_all_variables(journal: Journal, environment: Any) -> None:
    journal.copies_environment()


def _on_command(journal: Journal, executable: Any, arguments: Any, *_: Any) -> None:
    journal.started([arguments] if isinstance(arguments, str | bytes | os.PathLike) else arguments)


def _on_shell_command(journal: Journal, command: Any) -> None:
    journal.started(["sh", "-c", command])


def _on_rename(journal: Journal, source: Any, target: Any, *_: Any) -> None:
    journal.wrote(target)


def _on_new_folder(journal: Journal, path: Any, *_: Any) -> None:
    journal.wrote(path)


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "os.listdir": _on_listing,
    "os.scandir": _on_listing,
    "os.rename": _on_rename,
    "os.mkdir": _on_new_folder,
    "os.system": _on_shell_command,
    "sqlite3.connect": _on_compiled_file,
    "ctypes.dlopen": _on_compiled_file,
    "import": _on_import,
    IMPORT_EVENT: _on_users_import,
    **dict.fromkeys(_STARTS_A_COMMAND, _on_command),
}
