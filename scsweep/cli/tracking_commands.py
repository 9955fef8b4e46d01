"""The command that serves MLflow's UI."""

import os
from typing import Annotated

import typer

from .options import Folder


def ui(folder: Folder, port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Serve MLflow's UI for a sweep, on loopback."""
    from scsweep.orchestrator.tracking.ui import HOST, catch_up, require_free, server_command
    from scsweep.tasks.store.shards import Store
    from scsweep.util.console import plain_console

    require_free(port)
    store_folder = catch_up(Store(folder), plain_console(stderr=True))
    command, environment = server_command(store_folder, port)
    typer.echo(f"MLflow is starting at http://{HOST}:{port}. Ctrl-C stops it.")
    os.execve(command[0], command, environment)


COMMANDS = (ui,)
