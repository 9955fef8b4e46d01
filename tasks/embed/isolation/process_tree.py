"""The processes below this one: keeping hold of them, measuring them and ending them."""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_TO_CLEAN_UP = 1


def adopt_orphans() -> None:
    """A process whose parent ends becomes this one's child, whatever group or session it has made for itself."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def end_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def memory_of_descendants() -> int:
    """In bytes. Pages that they share count once, where the system can tell."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.rss)
    return total


def end_descendants(group: int) -> None:
    """They are asked first, which lets `multiprocessing` free its semaphores and shared memory."""
    patience_ends = time.monotonic() + _SECONDS_TO_CLEAN_UP
    while _has_children():
        is_patient = time.monotonic() < patience_ends
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.send_signal(signal.SIGTERM if is_patient else signal.SIGKILL)
        time.sleep(0.01)
    kill_group(group)  # Only Linux lets orphans be adopted.


def kill_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def _has_children() -> bool:
    """Those that have ended are reaped."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True
