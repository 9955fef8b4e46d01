"""The `scsweep` command. Each command imports what it needs when it runs, so that `--help` answers at once."""

from typing import Annotated

import typer

from scsweep.version import __version__

from . import choice_commands, data_commands, result_commands, sweep_commands, tracking_commands
from .wrapping import as_command

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"scsweep {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Benchmark single-cell embedding methods over many datasets, with paired statistics."""


for _function in (
    *choice_commands.COMMANDS,
    *sweep_commands.COMMANDS,
    *result_commands.COMMANDS,
    *tracking_commands.COMMANDS,
    *data_commands.COMMANDS,
):
    app.command(_function.__name__.rstrip("_"))(as_command(_function))
