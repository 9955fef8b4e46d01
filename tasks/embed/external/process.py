"""A logged process that ends with its time limit or with its worker, and takes all that it started with it."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from scsweep.errors import ProgramError

_KEPT_LOG_BYTES = 2**16


@contextmanager
def if_worker_dies(*cleanup: str) -> Iterator[int]:
    """A killed worker runs no code, but its pipes close. Gives the process group of the watcher that sees that."""
    script = 'exec 3<&0; (read _ <&3 || "$@") >/dev/null 2>&1 &'
    with subprocess.Popen(["sh", "-c", script, "sh", *cleanup], stdin=subprocess.PIPE, process_group=0) as watcher:
        watcher.wait()  # It is now a grandchild. Ray would kill a child.
        try:
            yield watcher.pid
        finally:
            watcher.communicate(b"\n")


def log_tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _KEPT_LOG_BYTES))
        # Of a progress bar, only its last state.
        return re.sub(r"(?m)^.*\r(?!\n|\Z)", "", file.read().decode(errors="replace"))


def run_logged(command: Sequence[str], folder: Path, variables: Mapping[str, str], log: Path, seconds: float) -> float:
    """Gives its peak memory in MB. Raises `ProgramError` unless it exits with 0 in time."""
    # It starts in the watcher's group, so that it is never unwatched.
    with log.open("ab") as output, if_worker_dies("kill", "-9", "0") as group:
        try:
            process = psutil.Popen(
                command,
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=group,
            )
        except OSError as error:
            reason = f"{command[0]} cannot be started: {error.strerror}. Install it on every node."
            raise ProgramError(reason, unmeasured=True) from None
        deadline, peak, code = time.monotonic() + seconds, 0, None
        try:
            while code is None and time.monotonic() < deadline:
                with suppress(psutil.Error):
                    peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
                with suppress(psutil.TimeoutExpired):
                    code = process.wait(0.5)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
            with suppress(psutil.NoSuchProcess):
                process.kill()  # It may have left the group.
            process.wait()
    if code is None:
        raise ProgramError(f"Stopped at the time limit of {seconds:g} s.", log_tail(log), overdue=True)
    if code:
        text = log_tail(log)
        # A shell reports its child's kill as 128 + the signal.
        killed = code < 0 or code == 128 + signal.SIGKILL
        ended = f"was ended by signal {abs(code) % 128}" if killed else f"exited with {code}"
        raise ProgramError(f"{Path(command[0]).name} {ended}{_last_complaint(text)}", text, killed=killed)
    return peak / 2**20


def _last_complaint(log: str) -> str:
    # R puts a long message on a line of its own, and ends with lines that say nothing.
    lines = [line.strip() for line in re.sub(r" : *\n +", ": ", log).splitlines() if line.strip()][-30:]
    complaints = [line for line in lines if re.search(r"(?i)error|exception", line)] or lines
    return f": {complaints[-1][:500]}" if complaints else "."
