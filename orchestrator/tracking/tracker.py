"""The driver's handle on the process that copies results to MLflow.

MLflow runs in a process of its own so that a slow server never stalls the sweep, and so that
its settings and telemetry switch do not touch the caller's own use of MLflow.
"""

import json
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from rich.console import Console

from scsweep.tasks.store.files import Files
from scsweep.util.console import plain_console

from .layout import DATABASE, OFFLINE, RUN_MODULE
from .messages import FINISH, URI_VARIABLE, WITHDRAW_ONLY

__all__ = ["DATABASE", "Tracker"]

_CLIENT_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # Printing a run's address costs a request.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_POLL_SECONDS = 0.1
_SILENT_SECONDS = 1
_SECONDS_BETWEEN_LINES = 10


class Tracker:
    def __init__(
        self, files: Files, uri: str | None, *, folder: Path | None = None, withdraw_only: bool = False
    ) -> None:
        """Without `uri`, the store is in `folder`, which is by default the sweep's.

        `withdraw_only` adds nothing, and removes from that store what has become restricted.
        """
        command = [*RUN_MODULE, f"{__package__}.sync", str(files.root), str(folder or files.local)]
        if withdraw_only:
            command.append(WITHDRAW_ONLY)
        with ExitStack() as stack:
            # Files, since a pipe that nobody reads during the sweep would fill.
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self._errors = scratch / "errors"
            with (scratch / "messages").open("wb") as messages, self._errors.open("wb") as errors:
                self._process = subprocess.Popen(
                    command,
                    # In the environment, since a URI may hold a password and arguments are public.
                    env=_CLIENT_DEFAULTS | dict(os.environ) | OFFLINE | {URI_VARIABLE: uri or ""},
                    stdin=subprocess.PIPE,
                    stdout=messages,
                    stderr=errors,
                    bufsize=0,
                    # Out of Ctrl-C's reach, but in this session: Linux weighs priorities only within one.
                    process_group=0,
                )
            assert self._process.stdin is not None
            self._pipe = stack.enter_context(self._process.stdin)
            self._messages = stack.enter_context((scratch / "messages").open("rb"))
            os.set_blocking(self._pipe.fileno(), False)
            self._cleanup = stack.pop_all()
        self._unread = b""
        self._progress = "opening the store"
        self._problem: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._cleanup.close()

    def run_ended(self, index: int) -> None:
        # A line that does not fit in the pipe is dropped. `finish` makes up for it.
        self._send(str(index))

    def finish(self, console: Console | None = None) -> str | None:
        """Wait until MLflow has every run and the statistics. Gives what went wrong, if anything."""
        console = console or plain_console(stderr=True)
        asked = False
        next_line = time.monotonic() + _SILENT_SECONDS
        advice = " Ctrl-C loses nothing: `scsweep run` or `scsweep ui` goes on from here."
        while self._process.poll() is None:
            asked = asked or self._send(FINISH)
            self._read_messages(console)
            if time.monotonic() >= next_line:
                console.print(f"Waiting for MLflow, {self._progress}.{advice}")
                next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
                advice = ""
            time.sleep(_POLL_SECONDS)
        self._read_messages(console)
        if self._problem or self._process.returncode == 0:
            return self._problem
        if self._process.returncode < 0:
            return "its process was killed"
        return self._errors.read_text(errors="replace").strip().rpartition("\n")[2]

    def _send(self, line: str) -> bool:
        """Never waits. Gives whether the line was sent."""
        with suppress(BrokenPipeError):
            return self._pipe.write(f"{line}\n".encode()) is not None
        return False

    def _read_messages(self, console: Console) -> None:
        *lines, self._unread = (self._unread + self._messages.read()).split(b"\n")
        for message in map(json.loads, lines):
            self._progress = message.get("progress", self._progress)
            self._problem = message.get("problem", self._problem)
            if "notice" in message:
                console.print(message["notice"])
