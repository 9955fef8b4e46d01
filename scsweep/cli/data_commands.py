"""The commands that look at data, fetch it, and list what scsweep offers."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from scsweep.cohort.options import READING_OPTIONS
from scsweep.errors import UsageError

from .options import Assignments, Sources, parse_settings, split_names


def check(
    data: Sources,
    as_json: Annotated[bool, Option("--json", help="Print the findings as JSON.")] = False,
    assignments: Assignments = None,
    **reading: Any,
) -> None:
    """Say what is read from each dataset, what the filters will drop, and what to fix."""
    from scsweep.checking import check_sources

    from .render.findings import show_findings

    findings = check_sources(data, reading, parse_settings(assignments))
    if as_json:
        typer.echo(json.dumps(findings, indent=1))
    else:
        show_findings(findings)
    raise typer.Exit(1 if any(found["error"] for found in findings) else 0)


def fetch(
    data: Sources,
    out: Annotated[Path, Option(metavar="DIR", help="Where the h5ad files and cohort.csv go.")] = Path("data"),
    files: Annotated[str | None, Option(metavar="PATTERN", help=READING_OPTIONS["files"].text)] = None,
    table_only: Annotated[bool, Option("--table-only", help="Write the cohort table, and download no data.")] = False,
) -> None:
    """Download datasets (paper, case-studies, tabula-sapiens, GEO, CELLxGENE, URLs) and write their cohort table."""
    from .fetching import fetch_sources

    raise typer.Exit(0 if fetch_sources(data, out, files, table_only=table_only) else 1)


def weights(
    methods: Annotated[list[str], Argument(help="Methods or groups.")],
    accept: Annotated[bool, Option("--accept-licence", help="Accept each licence without being asked.")] = False,
) -> None:
    """Show a pretrained model's licence, and fetch its weights from the publisher."""
    from .weights import fetch_weights

    def accepts_licence() -> bool:
        if accept:
            return True
        if not sys.stdin.isatty():
            raise UsageError("To download under that licence, add --accept-licence.")
        return typer.confirm("  Download under that licence?")

    names = split_names(",".join(methods)) or []
    raise typer.Exit(0 if fetch_weights(names, accepts_licence) else 1)


def list_(
    topic: Annotated[str | None, Argument(help="methods, groups, metrics, settings, or one method's name.")] = None,
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown tables.")] = False,
) -> None:
    """List the methods, groups, metrics and settings."""
    from .listing import show_listing

    show_listing(topic, markdown=markdown)


COMMANDS = (check, fetch, weights, list_)
