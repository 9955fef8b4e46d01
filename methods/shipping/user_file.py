"""Loading the file of ``FILE.py:FUNCTION``, and noting what its top level does to the process."""

import ast
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from scsweep.errors import UsageError
from scsweep.util.threads import thread_variables

from . import process_settings
from .importer import importing_from
from .libraries import is_users

# A run's GPU and threads are the scheduler's to give.
_NEVER_CARRIED = {"CUDA_VISIBLE_DEVICES", *thread_variables(1)}


@dataclass(frozen=True)
class SetUp:
    """What a file's top level has set. Workers do not execute the file, so each run starts by setting the same."""

    variables: dict[str, str] = field(default_factory=dict)
    library_settings: dict[str, Any] = field(default_factory=dict)
    library_attributes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By module, from statements such as ``torch.backends.cudnn.benchmark = True``."""
    working_folder: str | None = None


@dataclass(frozen=True)
class UserFile:
    module: ModuleType
    path: Path
    tree: ast.Module
    set_up: SetUp
    imported: frozenset[str]
    """The modules that it was the first to import."""


_current: ContextVar[UserFile | None] = ContextVar("user_file", default=None)


def current_user_file() -> UserFile | None:
    return _current.get()


@contextmanager
def loaded(path: Path) -> Iterator[UserFile]:
    """The file and the modules beside it are importable inside the block only, so the next sweep reads them afresh."""
    if not path.is_file():
        raise UsageError(f"Method file not found: {path}")
    # A prefix, so that a file called methods.py or random.py shadows nothing.
    name = f"scsweep_user_{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    with process_settings.restored(), importing_from({}):
        sys.path.insert(0, str(path.parent))
        importlib.invalidate_caches()
        sys.modules[name] = module
        try:
            user_file = _execute(module, path)
            token = _current.set(user_file)
            try:
                yield user_file
            finally:
                _current.reset(token)
        finally:
            del sys.modules[name]


def _execute(module: ModuleType, path: Path) -> UserFile:
    modules_before = set(sys.modules)
    variables_before = dict(os.environ)
    folder_before = Path.cwd()
    process_settings.set_library_settings({})
    try:
        tree = ast.parse(path.read_bytes(), path)
        exec(compile(tree, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f", line {lines[-1]}" if lines else ""
        raise UsageError(f"{path}{where} failed to load: {type(error).__name__}: {error}") from error

    new_variables = {name: value for name, value in os.environ.items() if variables_before.get(name) != value}
    set_up = SetUp(
        variables={name: value for name, value in new_variables.items() if name not in _NEVER_CARRIED},
        library_settings=process_settings.library_settings(),
        library_attributes=_library_attributes(tree, module),
        working_folder=None if Path.cwd() == folder_before else str(Path.cwd()),
    )
    # The rest of the sweep's paths start where it was started.
    os.chdir(folder_before)
    return UserFile(module, path, tree, set_up, frozenset(sys.modules.keys() - modules_before))


def _library_attributes(tree: ast.Module, module: ModuleType) -> dict[str, dict[str, Any]]:
    assignments = [statement for statement in tree.body if isinstance(statement, ast.Assign)]
    attributes: dict[str, dict[str, Any]] = {}
    for target in (target for assignment in assignments for target in assignment.targets):
        root, *names = ast.unparse(target).split(".")
        library = vars(module).get(root)
        if not isinstance(library, ModuleType) or not names or not all(map(str.isidentifier, names)):
            continue
        if library is not sys and not is_users(library.__name__):
            attributes.setdefault(library.__name__, {})[".".join(names)] = reduce(getattr, names, library)
    return attributes
