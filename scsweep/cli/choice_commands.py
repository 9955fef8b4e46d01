"""From a file to the embedding that will be used."""

from pathlib import Path
from typing import Annotated, Any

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


def choose(
    data: SweepData,
    out: Out = None,
    also: Annotated[
        str | None, Option(metavar="A,B", help="Beside the candidates: names, FILE.py:FUNCTION or obsm:KEY.")
    ] = None,
    methods: Annotated[str | None, Option(metavar="A,B", help="In place of the candidates.")] = None,
    quick: Annotated[bool, Option("--quick", help="Leave out the candidates that train a neural network.")] = False,
    seeds: Annotated[str | None, Option(metavar="0,1", help="Default: 0,1,2.")] = None,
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
    """Compare the methods that suit your data, and say which embedding to use."""
    from scsweep.choosing import closing_lines, plan_choice, run_choice
    from scsweep.orchestrator.config.sweep_file import build_sweep
    from scsweep.orchestrator.driver import Placement
    from scsweep.util.console import plain_console

    from .render.plan import show_plan
    from .render.ranking import show_comparison
    from .render.status import show_status

    sweep = build_sweep(
        data,
        out=out,
        methods=split_names(methods),
        seeds=split_names(seeds),
        settings=parse_settings(assignments),
        suites=split_names(suites),
        controls=False if no_controls else None,
        tracking=False if no_tracking else None,
        tracking_uri=tracking_uri,
        **reading,
    )
    placement = Placement(address, workers, wait_for_nodes)
    others = split_names(also) or ()
    if dry_run:
        show_plan(plan_choice(sweep, placement, plain_console(), also=others, quick=quick, fetch=False).plan)
        return
    with until_stopped():
        choice = run_choice(sweep, placement, plain_console(stderr=True), also=others, quick=quick)
    has_failures = choice.results.status()["failed"] > 0
    if has_failures:
        show_status(choice.results)
    show_comparison(choice.results)
    plain_console().print("", *closing_lines(choice), sep="\n")
    raise typer.Exit(1 if has_failures else 0)


def export(
    folder: Folder,
    file: Annotated[Path, Argument(metavar="FILE", help="A new .h5ad, or a .csv for Seurat.")],
    methods: Annotated[str | None, Option(metavar="A,B", help="Default: the leader.")] = None,
    dataset: Annotated[str | None, Option(help="Needed if the sweep has several.")] = None,
    seed: Annotated[int | None, Option(help="Default: the first.")] = None,
    prefix: Annotated[str, Option(help="Of the keys in obsm.")] = "X_",
    data: Annotated[
        Path | None, Option(metavar="H5AD", help="The dataset's file. Default: the one that the sweep read.")
    ] = None,
) -> None:
    """Write embeddings to a copy of their dataset's file, or to a table."""
    from scsweep.analysis.exporting.in_anndata import KEPT
    from scsweep.analysis.exporting.in_file import export_embeddings

    written = export_embeddings(
        api.load(folder), file, split_names(methods), dataset=dataset, seed=seed, prefix=prefix, data=data
    )
    typer.echo(f"Wrote {', '.join(written.names)} of {written.n_cells:,} cells to {file}.")
    if written.n_dropped:
        typer.echo(f"The filters dropped {written.n_dropped:,} of them. Those have no values, and {KEPT} is false.")


COMMANDS = (choose, export)
