"""Options that several commands share, and reading their values."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from scsweep.errors import UsageError

Folder = Annotated[str, Argument(metavar="DIR", help="A sweep's --out folder.")]
Sources = Annotated[list[str], Argument(help="Files, folders, accessions, URLs, cohort tables or named cohorts.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting, such as epochs=20 or ccvgae.epochs=20. Repeatable."),
]
Suites = Annotated[str | None, Option(metavar="A,B", help="Suites of metrics; see `scsweep list metrics`.")]
NoControls = Annotated[bool, Option("--no-controls", help="Leave out the controls.")]
Workers = Annotated[
    int | None, Option(min=0, help="Tasks at a time; 0 runs them in this process, without Ray. Default: one per CPU.")
]
SweepData = Annotated[list[str], Argument(help="What `check` takes, or one sweep YAML.")]
Out = Annotated[str | None, Option(metavar="DIR", help="The results folder, or s3://BUCKET/PATH.")]
Address = Annotated[str | None, Option(help="Join a Ray cluster: HOST:PORT or auto.")]
WaitForNodes = Annotated[
    float | None, Option(metavar="SECONDS", help="Expect larger nodes to join, and wait so long. Default: 900.")
]
TrackingUri = Annotated[str | None, Option(help="An MLflow server or database. Default: in DIR.")]
NoTracking = Annotated[bool, Option("--no-tracking", help="Write nothing to MLflow.")]
DryRun = Annotated[bool, Option("--dry-run", help="Check the request and show the grid; run nothing.")]
Csv = Annotated[str | None, Option(metavar="FILE", help="Write the full table as CSV; - for standard output.")]
STANDARD_OUTPUT = "-"


def split_names(text: str | None) -> list[str] | None:
    return None if text is None else [part.strip() for part in text.split(",") if part.strip()]


def parse_settings(assignments: list[str] | None) -> dict[str, Any]:
    from scsweep.orchestrator.config.sweep_file import parse_value

    settings = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set {assignment}: write it as KEY=VALUE.")
        settings[key.strip()] = parse_value(value)
    return settings


def write_csv(table: Any, target: str | None, protected: Iterable[Path]) -> None:
    """To where ``--csv`` says, if anywhere. `protected` are the files and folders that the table was made from."""
    from scsweep.util.spreadsheets import to_csv

    from .csv_target import require_writable

    if target == STANDARD_OUTPUT:
        typer.echo(to_csv(table), nl=False)
    elif target:
        require_writable(Path(target), protected)
        Path(target).write_text(to_csv(table), encoding="utf-8")
