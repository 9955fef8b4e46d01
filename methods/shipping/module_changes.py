"""What has been set on the user's modules since their import, as by ``conf.K = 6``.

Workers import these modules from source. To find what they would lack, each is imported once more and compared.
"""

import importlib
import io
import logging
import pickle
import sys
from collections.abc import Mapping
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import psutil

from . import process_settings
from .fingerprint import Fingerprint
from .importer import importing_from
from .imports import ModuleSource
from .user_file import UserFile

logger = logging.getLogger(__name__)

_Digests = dict[str, str | None]
"""By attribute. None stands for a value that has no digest, such as a lock."""
_fresh_imports: WeakKeyDictionary[ModuleType, dict[tuple[str, int], _Digests | None]] = WeakKeyDictionary()


def changed_attributes(fingerprint: Fingerprint, user_file: UserFile | None) -> dict[str, dict[str, Any]]:
    """Of the modules that the fingerprinted code reaches."""
    sources = fingerprint.imports.user_sources
    changes = {}
    for name in fingerprint.imports.reached():
        module = sys.modules.get(name)
        # Importing a module that is still executing would start this sweep again.
        if module is None or name in fingerprint.live_modules or getattr(module.__spec__, "_initializing", False):
            continue
        changed = _changes(module, sources)
        if changed and _may_have_been_edited(name, sources[name], user_file):
            logger.warning("%s runs as it is in its file, though this session has another %s.", name, min(changed))
        elif changed:
            changes[name] = changed
    return changes


def _may_have_been_edited(name: str, source: ModuleSource, user_file: UserFile | None) -> bool:
    """Whether the difference could be an edit of the file since its import, which is then what the user means."""
    if user_file and name in user_file.imported:
        return False
    return Path(source.path).stat().st_mtime > psutil.Process().create_time()


def _changes(module: ModuleType, sources: Mapping[str, ModuleSource]) -> dict[str, Any]:
    first = _fresh_digests(module, sources, attempt=1)
    if first is None:
        return {}
    live = _digests(module)
    differing = [name for name in live if name not in first or live[name] != first[name]]
    if not differing:
        return {}
    # A value that differs between any two imports, such as the time, is not a change.
    second = _fresh_digests(module, sources, attempt=2) or {}
    values = _attributes(module)
    return {name: values[name] for name in differing if first.get(name) == second.get(name)}


def _fresh_digests(module: ModuleType, sources: Mapping[str, ModuleSource], attempt: int) -> _Digests | None:
    """None where the import fails. Each run then reports why."""
    known = _fresh_imports.setdefault(module, {})
    key = (sources[module.__name__].text, attempt)
    if key not in known:
        discarded = io.StringIO()
        with process_settings.restored(), importing_from(sources):
            try:
                with redirect_stdout(discarded), redirect_stderr(discarded):
                    fresh = importlib.import_module(module.__name__)
            except Exception, SystemExit:
                known[key] = None
            else:
                known[key] = _digests(fresh)
    return known[key]


def _digests(module: ModuleType) -> _Digests:
    fingerprint = Fingerprint("__main__")
    digests: _Digests = {}
    for name, value in _attributes(module).items():
        try:
            digests[name] = fingerprint.without_imports(value)
        except TypeError, ValueError, RecursionError, pickle.PicklingError:
            digests[name] = None
    return digests


def _attributes(module: ModuleType) -> dict[str, Any]:
    """The module's own, and those of the classes and functions that it defines."""
    attributes = {}
    for name, value in _named(module).items():
        if isinstance(value, ModuleType) and value.__name__ == f"{module.__name__}.{name}":
            continue  # It is there only once it has been imported.
        attributes[name] = value
        if isinstance(value, type | FunctionType) and value.__module__ == module.__name__:
            attributes |= {f"{name}.{inner}": member for inner, member in _named(value).items()}
    return attributes


def _named(owner: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(owner).items() if name.isidentifier() and not name.startswith("__")}
