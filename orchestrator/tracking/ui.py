"""Getting a sweep's store ready for MLflow's UI, and the command that serves it."""

import os
import shutil
import socket
from pathlib import Path

from filelock import Timeout
from rich.console import Console

from scsweep.errors import UsageError
from scsweep.tasks.store.lock import file_lock
from scsweep.tasks.store.manifest import Manifest
from scsweep.tasks.store.shards import Store
from scsweep.util.atomic import replacing
from scsweep.util.cache import cache_folder, make_in_cache
from scsweep.util.hashing import digest, file_stamp

from .layout import ARTIFACTS, DATABASE, LOCK, OFFLINE, RUN_MODULE, sqlite_uri
from .tracker import Tracker

HOST = "127.0.0.1"


def require_free(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError as error:
            raise UsageError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None


def catch_up(store: Store, console: Console) -> Path:
    """Build the sweep's own MLflow store, or bring it up to date. Gives the folder that holds it."""
    Manifest.load(store)
    folder = store.local
    folder.mkdir(parents=True, exist_ok=True)
    if not all(os.access(path, os.W_OK) for path in (folder, folder / DATABASE) if path.exists()):
        folder = _writable_copy(folder)
        console.print(f"{store.root} is read-only. MLflow shows a copy in {folder}, and new notes stay there.")
    if _is_being_written(folder):
        if not (folder / DATABASE).exists():
            raise UsageError(f"The sweep in {store.root} is still starting. Try again in a moment.")
        return folder
    with Tracker(store, None, folder=folder) as tracker:
        if problem := tracker.finish(console):
            raise UsageError(f"Cannot build MLflow's database in {folder}: {problem}")
    return folder


def server_command(folder: Path, port: int) -> tuple[list[str], dict[str, str]]:
    """The command and environment of MLflow's server, on loopback."""
    command = [*RUN_MODULE, "mlflow", "server", "--backend-store-uri", sqlite_uri(folder / DATABASE)]
    command += ["--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    command += ["--default-artifact-root", (folder / ARTIFACTS).as_uri()]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    return command, inherited | OFFLINE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PYTHONSAFEPATH": "1"}


def _is_being_written(folder: Path) -> bool:
    try:
        with file_lock(folder / LOCK).acquire(timeout=0):
            return False
    except Timeout:
        return True


def _writable_copy(folder: Path) -> Path:
    """In the cache. It serves again while the original is unchanged."""
    database = folder / DATABASE
    stamp = file_stamp(database) if database.exists() else None
    copy = make_in_cache(cache_folder() / "mlflow" / digest(str(folder.resolve()), stamp))
    if database.exists() and not (copy / DATABASE).exists():
        # File by file, since copytree would make the folders read-only too.
        for path in filter(Path.is_file, (folder / ARTIFACTS).rglob("*")):
            target = copy / path.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
        with replacing(copy / DATABASE) as partial:
            shutil.copyfile(database, partial)
    return copy
