"""The command that serves MLflow's UI."""

import os
from typing import Annotated

import typer

from .options import Folder


def ui(folder: Folder, port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Serve MLflow's UI for a sweep, on loopback."""
    from scsweep.orchestrator.tracking.tracker import ui_command
    from scsweep.tasks.store.shards import Store

    command, environment = ui_command(Store(folder), port)
    typer.echo(f"MLflow is starting at http://127.0.0.1:{port}. Ctrl-C stops it.")
    os.execve(command[0], command, environment)


COMMANDS = (ui,)
