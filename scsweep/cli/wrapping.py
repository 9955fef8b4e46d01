"""What every command has in common: errors as one message, `--verbose`, and the reading options."""

import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Annotated, Any

import typer

from scsweep.cohort.options import READING_OPTIONS, ReadingOptions
from scsweep.errors import StorageError, UsageError

logger = logging.getLogger(__name__)

_Command = Callable[..., None]


def as_command(function: _Command) -> _Command:
    """A function that takes ``**reading`` gets every reading option, and is passed those that are given."""

    @wraps(function)
    def command(*, verbose: bool, **options: Any) -> None:
        if verbose:
            _log_to_standard_error()
        given = {name: value for name, value in options.items() if not _is_unset_reading_option(name, value)}
        try:
            function(**given)
        except BrokenPipeError:
            raise
        except StorageError as error:
            logger.debug("the cause", exc_info=True)
            typer.echo(f"Error: {error} Finished runs are stored; run the same command to resume.", err=True)
            raise typer.Exit(1) from None
        except (UsageError, OSError) as error:
            logger.debug("the cause", exc_info=True)
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(2) from None

    parameters = dict(inspect.signature(function).parameters)
    if parameters.pop("reading", None):
        parameters |= {name: _reading_option(name) for name in READING_OPTIONS if name not in parameters}
    parameters["verbose"] = _option("verbose", bool, "Log each step on standard error.")
    command.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    return command


@contextmanager
def until_stopped() -> Iterator[None]:
    """Around a sweep, which Ctrl-C or a signal may end."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as stop:
        typer.echo("Stopped. Finished runs are stored; run the same command to resume.", err=True)
        raise SystemExit(getattr(stop, "code", 130)) from None


def _is_unset_reading_option(name: str, value: Any) -> bool:
    return name in READING_OPTIONS and value in (None, False)


def _reading_option(name: str) -> inspect.Parameter:
    text, metavar = READING_OPTIONS[name]
    is_flag = getattr(ReadingOptions, name) is False
    return _option(name, bool if is_flag else str | None, text, metavar)


def _option(name: str, kind: Any, text: str, metavar: str = "") -> inspect.Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", help=text, metavar=metavar or None)
    default = False if kind is bool else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])


def _log_to_standard_error() -> None:
    """scsweep's own log only: its libraries' would bury it."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s", "%H:%M:%S"))
    own = logging.getLogger("scsweep")
    own.addHandler(handler)
    own.setLevel(logging.DEBUG)
