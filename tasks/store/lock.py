"""Keeping a second driver out of a sweep, with nothing to unlock after a crash."""

import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from scsweep.errors import StorageError, UsageError
from scsweep.util.cache import make_in_cache

from .files import Files

_LOCK = ".driver.lock"
_LEASE = ".driver.lease"
RENEWAL_SECONDS = 3.0
_MISSED_RENEWALS = 4


@contextmanager
def sole_driver(files: Files) -> Iterator[Callable[[], None]]:
    """Gives a check to call now and then, which raises if another driver has taken over."""
    if files.is_remote:
        make_in_cache(files.local)
    try:
        files.local.mkdir(parents=True, exist_ok=True)
        # The system frees this lock when its holder dies.
        held = file_lock(files.local / _LOCK).acquire(timeout=1)
    except Timeout:
        raise _taken(files) from None
    except OSError as error:
        raise UsageError(f"Cannot write to {files.local}: {error.strerror}. Choose another --out.") from None
    with held:
        if files.is_remote:
            yield from _leased(files)
        else:
            yield lambda: None


def file_lock(path: Path) -> BaseFileLock:
    """Locking empties a file, so one that holds anything is refused."""
    if path.is_symlink() or (path.exists() and path.stat().st_size):
        raise _not_ours(path)
    return FileLock(path)


def _not_ours(path: Path | str) -> UsageError:
    return UsageError(f"{path} would be overwritten, and scsweep did not write it. Move it away.")


def _taken(files: Files) -> UsageError:
    return UsageError(f"Another scsweep is writing to {files.root}. Wait for it, or choose another --out.")


def _leased(files: Files) -> Iterator[Callable[[], None]]:
    """A live driver keeps changing the lease. Watching for that needs no two clocks to agree."""
    if found := files.get(_LEASE):
        if not re.fullmatch(rb"([0-9a-f]{32}){1,2}", found):
            raise _not_ours(f"{files.root}/{_LEASE}")
        for _ in range(_MISSED_RENEWALS):
            time.sleep(RENEWAL_SECONDS)
            if files.get(_LEASE) not in (found, None):
                raise _taken(files)
    name = uuid.uuid4().hex.encode()
    stop = threading.Event()
    lost = threading.Event()

    def is_ours() -> bool:
        return (files.get(_LEASE) or name).startswith(name)

    def renew() -> None:
        while not stop.wait(RENEWAL_SECONDS):
            with suppress(OSError):  # An outage is for the writes of results to report.
                if not is_ours():
                    return lost.set()
                files.put(_LEASE, name + uuid.uuid4().hex.encode())

    def check() -> None:
        if lost.is_set():
            raise StorageError(f"Another scsweep has taken over {files.root}.")

    files.put(_LEASE, name)
    time.sleep(RENEWAL_SECONDS / 3)  # Of two drivers that start together, the later write wins.
    if not is_ours():
        raise _taken(files)
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield check
    finally:
        stop.set()
        renewer.join()
        with suppress(OSError):
            if is_ours():
                files.remove(_LEASE)
