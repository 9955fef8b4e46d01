"""Setting up a process for a user's function: its temporary folder, its journal, and the processes that it spawns."""

import importlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from scsweep.methods.contract import Data
from scsweep.methods.shipping.bundle import PackedMethod, UserCode
from scsweep.util.cache import cache_folder
from scsweep.util.hashing import digest

from .reads.hooks import watching
from .reads.journal import Journal

_METHOD_FILE = "method.pickle"
_MAIN_FILE = "scsweep_main.py"
# A spawned process imports this in place of the module that the method was defined in.
_STAND_IN = f"import {__name__}\n\nglobals().update({__name__}.members_in_spawned_process(__file__, __name__))\n"
_in_spawned_process = ExitStack()


@contextmanager
def users_function(method: PackedMethod, journal: Journal, scratch: Path) -> Iterator[Callable[[Data, int], Any]]:
    """As `PackedMethod.unpacked`, with what it reads going into the journal."""
    code = method.user_code
    assert code is not None
    (scratch / _METHOD_FILE).write_bytes(pickle.dumps(method))
    for name in [_MAIN_FILE, *(f"{module}.py" for module in code.live_modules if "." not in module)]:
        (scratch / name).write_text(_STAND_IN)
    temporary = scratch / "tmp"
    temporary.mkdir()
    with (
        mock.patch.dict(os.environ, TMPDIR=str(temporary)),
        mock.patch.object(tempfile, "tempdir", str(temporary)),
        _own_numba_cache(code),
        watching(journal),
        method.unpacked() as function,
    ):
        sys.modules["__main__"].__file__ = str(scratch / _MAIN_FILE)
        sys.path.append(str(scratch))
        journal.named(code.named_paths)
        if code.folder:
            journal.named(str(Path(code.folder, name)) for name in code.named_paths)
        yield function


def members_in_spawned_process(stand_in: str, module: str) -> dict[str, Any]:
    """Set up this process as the run's own was, for the rest of its life."""
    scratch = Path(stand_in).parent
    method: PackedMethod = pickle.loads((scratch / _METHOD_FILE).read_bytes())
    _in_spawned_process.enter_context(watching(Journal(method, scratch)))
    _in_spawned_process.enter_context(method.unpacked())
    loaded = importlib.import_module("__main__" if module == "__mp_main__" else module)
    return {name: member for name, member in vars(loaded).items() if not name.startswith("__")}


@contextmanager
def _own_numba_cache(code: UserCode) -> Iterator[None]:
    """numba's cache does not notice a change to a callee in another file, so each version of the code gets its own."""
    texts = sorted(source.text for source in code.sources.values())
    with ExitStack() as stack:
        if any("numba" in text and "cache" in text for text in texts):
            from numba import config

            folder = str(cache_folder() / "numba" / digest(texts))
            stack.enter_context(mock.patch.dict(os.environ, NUMBA_CACHE_DIR=folder))
            stack.enter_context(mock.patch.object(config, "CACHE_DIR", folder))
        yield
