"""The driver's handle on the process that mirrors shards to MLflow, and MLflow's UI.

MLflow runs in a process of its own so that a slow server never stalls the sweep, and so that
its settings and telemetry switch do not touch the caller's own use of MLflow.
"""

import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Self
from urllib.parse import quote

from scsweep.errors import UsageError
from scsweep.tasks.store.files import Files
from scsweep.tasks.store.manifest import Manifest
from scsweep.tasks.store.shards import Store

DATABASE = "mlflow.db"
ARTIFACTS = "mlflow-artifacts"
FINISH = "finish"
URI_VARIABLE = "SCSWEEP_TRACKING_URI"

_OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
}
_PATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}
# -P keeps the user's own files in the working folder from shadowing modules.
_PYTHON = (sys.executable, "-P", "-m")


def sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(database.as_posix())}"


def follow_move(folder: Path) -> None:
    """MLflow stores absolute artifact paths, which a moved or copied sweep would still point at."""
    new = (folder / ARTIFACTS).as_uri()
    with closing(sqlite3.connect(folder / DATABASE, timeout=20)) as database, database:
        query = "SELECT artifact_location FROM experiments WHERE artifact_location LIKE ? AND artifact_location != ?"
        for (old,) in database.execute(query, (f"file:%/{ARTIFACTS}", new)).fetchall():
            database.execute("UPDATE experiments SET artifact_location = ? WHERE artifact_location = ?", (new, old))
            database.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", (old, new))


class Tracker:
    def __init__(self, files: Files, uri: str | None) -> None:
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [*_PYTHON, f"{__package__}.sync", str(files.root)],
            # In the environment, since a URI may hold a password and arguments are public.
            env=_PATIENCE | dict(os.environ) | _OFFLINE | {URI_VARIABLE: uri or ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            bufsize=0,
            start_new_session=True,
        )
        assert self._process.stdin is not None
        self._pipe = self._process.stdin
        os.set_blocking(self._pipe.fileno(), False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()
        self._errors.close()

    def run_ended(self, index: int) -> None:
        self._send(str(index))

    def finish(self) -> str | None:
        """Wait until every cell and the statistics are mirrored. Returns what went wrong, if anything."""
        os.set_blocking(self._pipe.fileno(), True)
        self._send(FINISH)
        if self._process.wait() == 0:
            return None
        self._errors.seek(0)
        return (self._errors.read().strip().splitlines() or ["its process was killed"])[-1]

    def _send(self, line: str) -> None:
        # A full pipe drops the line, which the last pass makes up for; `finish` reports a dead process.
        with suppress(BrokenPipeError):
            self._pipe.write(f"{line}\n".encode())


def ui_command(store: Store, port: int) -> tuple[list[str], dict[str, str]]:
    """The command and environment of MLflow's server for a sweep, on loopback."""
    Manifest.load(store)
    folder = store.local
    # The database of a sweep in an object store may be on another machine, or behind the shards.
    if store.is_remote or not (folder / DATABASE).is_file():
        folder.mkdir(parents=True, exist_ok=True)
        with Tracker(store, None) as tracker:
            if problem := tracker.finish():
                raise UsageError(f"Cannot build MLflow's database in {folder}: {problem}")
    follow_move(folder)
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError as error:
            raise UsageError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
    command = [*_PYTHON, "mlflow", "server", "--backend-store-uri", sqlite_uri(folder / DATABASE)]
    command += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    command += ["--default-artifact-root", (folder / ARTIFACTS).as_uri()]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    return command, inherited | _OFFLINE | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PYTHONSAFEPATH": "1",
    }
