"""Running a command to its end or its time limit, and saying why it failed."""

import os
import re
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path

from scsweep.errors import ProgramError
from scsweep.tasks.embed.isolation.client import ForkServer
from scsweep.tasks.embed.isolation.commands import become
from scsweep.tasks.embed.isolation.server import Ending

# How a shell reports that its child was killed.
_KILLED_IN_A_SHELL = 128 + signal.SIGKILL
_LINES_SEARCHED = 30
_LONGEST_COMPLAINT = 500


def run_command(
    server: ForkServer, command: Sequence[str], folder: Path, variables: Mapping[str, str], seconds: float
) -> Ending:
    """Raises `ProgramError` unless it exits with 0 in time. Nothing that it started outlives it."""
    called = server.call(become, list(command), str(folder), dict(variables), time_limit=seconds)
    ending = called.ending
    if called.result is not None:
        reason = f"{command[0]} cannot be started: {os.strerror(called.result)}. Install it on every node."
        raise ProgramError(reason, unmeasured=True)
    if ending.overdue:
        raise ProgramError(f"Stopped at the time limit of {seconds:g} s.", ending.output, overdue=True)
    if ending.exit_code:
        killed = ending.exit_code < 0 or ending.exit_code == _KILLED_IN_A_SHELL
        how = f"was ended by signal {abs(ending.exit_code) % 128}" if killed else f"exited with {ending.exit_code}"
        complaint = _last_complaint(ending.output)
        reason = f"{Path(command[0]).name} {how}" + (f": {complaint}" if complaint else ".")
        raise ProgramError(reason, ending.output, killed=killed)
    return ending


def _last_complaint(output: str) -> str:
    # R puts a long message on a line of its own, and ends with lines that say nothing.
    joined = re.sub(r" : *\n +", ": ", output)
    lines = [line.strip() for line in joined.splitlines() if line.strip()][-_LINES_SEARCHED:]
    complaints = [line for line in lines if re.search(r"(?i)error|exception", line)] or lines
    return complaints[-1][:_LONGEST_COMPLAINT] if complaints else ""
