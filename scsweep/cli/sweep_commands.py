"""The commands that start a sweep, and follow it."""

import json
import os
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from scsweep import api

from .options import (
    Address,
    Assignments,
    DryRun,
    Folder,
    NoControls,
    NoTracking,
    Out,
    Suites,
    SweepData,
    TrackingUri,
    WaitForNodes,
    Workers,
    parse_settings,
    split_names,
)
from .wrapping import until_stopped

if TYPE_CHECKING:
    from scsweep.analysis.results import Results


def demo(out: Annotated[Path, Option(help="The results folder.")] = Path("runs/demo"), workers: Workers = None) -> None:
    """Run a small offline sweep on real PBMCs and simulated sets."""
    from .render.ranking import show_comparison
    from .starters import write_demo

    with until_stopped():
        results = api.run(write_demo(out), out=out, workers=workers)
    _show_outcome(results)
    typer.echo(f"Open the atlas: {results.report().as_uri()}")
    typer.echo("All of the demo's datasets but the PBMCs are simulated, so its answers say nothing about real data.")
    show_comparison(results)
    raise typer.Exit(1 if results.status()["failed"] else 0)


def init(folder: Annotated[Path, Argument(metavar="DIR")] = Path()) -> None:
    """Write a sweep file, a cohort table and an example method."""
    from .starters import write_starter

    files, n_datasets = write_starter(folder)
    typer.echo(f"Wrote {', '.join(map(str, files))}.")
    step = f"It lists the {n_datasets} .h5ad file(s) found; check" if n_datasets else "Add your .h5ad files to"
    typer.echo(f"{step} {folder / 'cohort.csv'}, then: scsweep run {folder / 'sweep.yaml'}")


def run(
    data: SweepData,
    out: Out = None,
    methods: Annotated[
        str | None,
        Option(metavar="A,B", help="Names, groups, FILE.py:FUNCTION or obsm:KEY. Default: ablation,pca,lsi."),
    ] = None,
    preset: Annotated[str | None, Option(help="paper or scfoundry: its settings and default methods.")] = None,
    seeds: Annotated[str | None, Option(metavar="0,1", help="Default: 42.")] = None,
    assignments: Assignments = None,
    suites: Suites = None,
    no_controls: NoControls = False,
    workers: Workers = None,
    address: Address = None,
    wait_for_nodes: WaitForNodes = None,
    tracking_uri: TrackingUri = None,
    no_tracking: NoTracking = False,
    dry_run: DryRun = False,
    **reading: Any,
) -> None:
    """Run a sweep, or resume one: only missing or changed runs are computed."""
    options: dict[str, Any] = {
        "out": out,
        "methods": split_names(methods),
        "preset": preset,
        "seeds": split_names(seeds),
        "settings": parse_settings(assignments),
        "suites": split_names(suites),
        "controls": False if no_controls else None,
        "tracking": False if no_tracking else None,
        "tracking_uri": tracking_uri,
        **reading,
    }
    if dry_run:
        from scsweep.orchestrator.config.sweep_file import build_sweep
        from scsweep.orchestrator.driver import plan_sweep

        from .render.plan import show_plan

        show_plan(plan_sweep(build_sweep(data, **options), fetch=False, in_process=workers == 0))
        return
    from .render.ranking import show_answers

    with until_stopped():
        results = api.run(data, workers=workers, address=address, wait_for_nodes=wait_for_nodes, **options)
    _show_outcome(results)
    show_answers(results.answer())
    raise typer.Exit(1 if results.status()["failed"] else 0)


def status(
    folder: Folder,
    as_json: Annotated[bool, Option("--json", help="Print the counts as JSON.")] = False,
    tracebacks: Annotated[bool, Option("--tracebacks", help="Show a traceback for each cause.")] = False,
    attempts: Annotated[bool, Option("--attempts", help="Show every attempt at runs that have failed.")] = False,
) -> None:
    """Count a sweep's runs by status, and give the causes."""
    from .render.status import show_status

    results = api.load(folder)
    if as_json:
        typer.echo(json.dumps(results.status()))
    else:
        show_status(results, tracebacks=tracebacks, every_attempt=attempts)


def _show_outcome(results: Results) -> None:
    from .render.status import show_status

    show_status(results)
    folder = quote(str(results.path).removeprefix(f"{Path.cwd()}{os.sep}"))
    typer.echo(f"Results are in {folder}. Next: scsweep compare {folder}, or scsweep report {folder}")


COMMANDS = (demo, init, run, status)
