"""The command line. Commands import what they need when they run."""

import json
import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from scsweep import api
from scsweep.errors import StorageError, UsageError
from scsweep.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Folder = Annotated[str, Argument(metavar="DIR", help="A sweep's --out folder.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting, such as epochs=20 or ccvgae.epochs=20. Repeatable."),
]
Suites = Annotated[
    str | None, Option(metavar="A,B", help="Suites of metrics. Default: labels,held_out,paper,geometry.")
]
NoControls = Annotated[bool, Option("--no-controls", help="Leave out the four controls.")]
Modality = Annotated[str | None, Option(help="rna or atac. Default: read from the feature names.")]
LabelKey = Annotated[str | None, Option(help="Cell column with labels; '' for none. Default: cell_type.")]
BatchKey = Annotated[str | None, Option(help="Cell column with batches; '' for none. Default: batch.")]
Sources = Annotated[list[str], Argument(help="Files, folders, accessions, URLs, cohort tables or named cohorts.")]
CellTable = Annotated[str | None, Option(metavar="FILE", help="A table of labels and batches, by cell name.")]
Layer = Annotated[str | None, Option(help="The layer that holds the counts.")]
Files = Annotated[str | None, Option(metavar="PATTERN", help="Which matrices of a folder or accession to read.")]
Orientation = Annotated[str | None, Option(help="Of a count table: genes-in-rows or cells-in-rows.")]
RoundCounts = Annotated[bool, Option("--round-counts", help="Round a quantifier's fractional estimates.")]
Workers = Annotated[int | None, Option(min=1, help="Tasks at a time. Default: one per CPU.")]
Csv = Annotated[str | None, Option(metavar="FILE", help="Write the full table as CSV; - for standard output.")]


def _command(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A command whose usage errors end as one message and exit code 2."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> None:
            try:
                function(*args, **kwargs)
            except BrokenPipeError:
                raise
            except StorageError as error:
                typer.echo(f"Error: {error} Finished cells are stored; run the same command to resume.", err=True)
                raise typer.Exit(1) from None
            except (UsageError, OSError) as error:
                typer.echo(f"Error: {error}", err=True)
                raise typer.Exit(2) from None

        return app.command(name)(guarded)

    return register


def _split(text: str | None) -> list[str] | None:
    return None if text is None else [part.strip() for part in text.split(",") if part.strip()]


def _settings(assignments: list[str] | None) -> dict[str, Any]:
    from scsweep.orchestrator.config.sweep_file import parse_value

    settings = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set {assignment}: write it as KEY=VALUE.")
        settings[key.strip()] = parse_value(value)
    return settings


def _reading(
    label_key: str | None,
    batch_key: str | None,
    modality: str | None,
    cell_table: str | None,
    layer: str | None,
    files: str | None,
    orientation: str | None,
    round_counts: bool,
) -> dict[str, Any]:
    """How datasets are read, in `run` and `check` alike. None stands for an option that was not given."""
    return {
        "label_key": label_key,
        "batch_key": batch_key,
        "modality": modality,
        "cell_table": cell_table,
        "layer": layer,
        "files": files,
        "orientation": orientation,
        "round_counts": round_counts or None,
    }


def _export(table: Any, target: str | None) -> None:
    from scsweep.analysis.exports import to_csv

    if target == "-":
        typer.echo(to_csv(table), nl=False)
    elif target:
        Path(target).write_text(to_csv(table), encoding="utf-8")


def _run_and_report(data: Any, *, tour: bool = False, **options: Any) -> None:
    from shlex import quote

    from .render import status as display

    try:
        results = api.run(data, **options)
    except (KeyboardInterrupt, SystemExit) as stop:
        typer.echo("Stopped. Finished cells are stored; run the same command to resume.", err=True)
        raise SystemExit(getattr(stop, "code", 130)) from None
    if tour:
        from .render.ranking import show_comparison

        show_comparison(results)
        typer.echo()
    display.show_status(results)
    folder = quote(str(results.path).removeprefix(f"{Path.cwd()}{os.sep}"))
    typer.echo(f"Results are in {folder}. Next: scsweep compare {folder}, or scsweep report {folder}")
    if tour:
        typer.echo(f"Open the atlas: {results.report().as_uri()}")
    raise typer.Exit(1 if results.status()["failed"] else 0)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"scsweep {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Benchmark single-cell embedding methods over many datasets, with paired statistics."""


@_command("demo")
def demo(out: Annotated[Path, Option(help="The results folder.")] = Path("runs/demo"), workers: Workers = None) -> None:
    """Run a small offline sweep on real PBMCs and simulated sets."""
    from .starters import write_demo

    _run_and_report(write_demo(out), out=out, workers=workers, tour=True)


@_command("init")
def init(folder: Annotated[Path, Argument(metavar="DIR")] = Path()) -> None:
    """Write a sweep file, a cohort table and an example method."""
    from .starters import write_starter

    files, n_datasets = write_starter(folder)
    typer.echo(f"Wrote {', '.join(map(str, files))}.")
    step = f"It lists the {n_datasets} .h5ad file(s) found; check" if n_datasets else "Add your .h5ad files to"
    typer.echo(f"{step} {folder / 'cohort.csv'}, then: scsweep run {folder / 'sweep.yaml'}")


@_command("run")
def run(
    data: Annotated[list[str], Argument(help="What `check` takes, or one sweep YAML.")],
    out: Annotated[str | None, Option(metavar="DIR", help="The results folder, or s3://BUCKET/PATH.")] = None,
    methods: Annotated[
        str | None,
        Option(metavar="A,B", help="Names, groups, FILE.py:FUNCTION or obsm:KEY. Default: ablation,pca,lsi."),
    ] = None,
    preset: Annotated[str | None, Option(help="paper or scfoundry: its settings and default methods.")] = None,
    seeds: Annotated[str | None, Option(metavar="0,1", help="Default: 42.")] = None,
    assignments: Set = None,
    label_key: LabelKey = None,
    batch_key: BatchKey = None,
    modality: Modality = None,
    cell_table: CellTable = None,
    layer: Layer = None,
    files: Files = None,
    orientation: Orientation = None,
    round_counts: RoundCounts = False,
    suites: Suites = None,
    no_controls: NoControls = False,
    workers: Workers = None,
    address: Annotated[str | None, Option(help="Join a Ray cluster: HOST:PORT or auto.")] = None,
    wait_for_nodes: Annotated[
        float | None, Option(metavar="SECONDS", help="Expect larger nodes to join, and wait so long. Default: 900.")
    ] = None,
    tracking_uri: Annotated[str | None, Option(help="An MLflow server or database. Default: in DIR.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the request and show the grid; run nothing.")] = False,
) -> None:
    """Run a sweep, or resume one: only missing or changed cells are computed."""
    options: dict[str, Any] = {
        "out": out,
        "methods": _split(methods),
        "seeds": _split(seeds),
        "settings": _settings(assignments),
        "suites": _split(suites),
        "tracking_uri": tracking_uri,
        "preset": preset,
        "controls": False if no_controls else None,
        **_reading(label_key, batch_key, modality, cell_table, layer, files, orientation, round_counts),
    }
    if dry_run:
        from scsweep.orchestrator.config.sweep_file import build_sweep
        from scsweep.orchestrator.driver import plan_sweep

        from .render.status import show_plan

        show_plan(plan_sweep(build_sweep(data, **options), fetch=False))
    else:
        _run_and_report(data, workers=workers, address=address, wait_for_nodes=wait_for_nodes, **options)


@_command("check")
def check(
    data: Sources,
    as_json: Annotated[bool, Option("--json", help="Print the findings as JSON.")] = False,
    label_key: LabelKey = None,
    batch_key: BatchKey = None,
    modality: Modality = None,
    cell_table: CellTable = None,
    layer: Layer = None,
    files: Files = None,
    orientation: Orientation = None,
    round_counts: RoundCounts = False,
    assignments: Set = None,
) -> None:
    """Say what is read from each dataset, what the filters will drop, and what to fix."""
    from scsweep.checking import check_sources, show_findings

    shared = _reading(label_key, batch_key, modality, cell_table, layer, files, orientation, round_counts)
    findings = check_sources(data, shared, _settings(assignments))
    typer.echo(json.dumps(findings, indent=1)) if as_json else show_findings(findings)
    raise typer.Exit(1 if any(found["error"] for found in findings) else 0)


@_command("fetch")
def fetch(
    data: Sources,
    out: Annotated[Path, Option(metavar="DIR", help="Where the h5ad files and cohort.csv go.")] = Path("data"),
    files: Files = None,
    table_only: Annotated[bool, Option("--table-only", help="Write the cohort table, and download no data.")] = False,
) -> None:
    """Download datasets (paper, case-studies, tabula-sapiens, GEO, CELLxGENE, URLs) and write their cohort table."""
    from .fetching import fetch_sources

    raise typer.Exit(0 if fetch_sources(data, out, files, table_only=table_only) else 1)


@_command("weights")
def weights(
    methods: Annotated[list[str], Argument(help="Methods or groups.")],
    accept: Annotated[bool, Option("--accept-licence", help="Accept each licence without being asked.")] = False,
) -> None:
    """Show a pretrained model's licence, and fetch its weights from the publisher."""
    from .weights import fetch_weights

    def accepts() -> bool:
        if not (accept or sys.stdin.isatty()):
            raise UsageError("To download under that licence, add --accept-licence.")
        return accept or typer.confirm("  Download under that licence?")

    raise typer.Exit(0 if fetch_weights([name for text in methods for name in _split(text) or ()], accepts) else 1)


@_command("status")
def status(
    folder: Folder,
    as_json: Annotated[bool, Option("--json", help="Print the counts as JSON.")] = False,
    tracebacks: Annotated[bool, Option("--tracebacks", help="Show a traceback for each cause.")] = False,
    attempts: Annotated[bool, Option("--attempts", help="Show every attempt at cells that have failed.")] = False,
) -> None:
    """Count a sweep's grid cells by status, and give the causes."""
    from .render.status import show_status

    if as_json:
        typer.echo(json.dumps(api.load(folder).status()))
    else:
        show_status(api.load(folder), tracebacks=tracebacks, every_attempt=attempts)


@_command("compare")
def compare(
    folder: Folder,
    reference: Annotated[str | None, Option(help="Default: pca or lsi; ccvgae for the paper's metrics.")] = None,
    rank_by: Annotated[str | None, Option(help="labels, held_out or paper. Default: the first that applies.")] = None,
    metrics: Annotated[
        str | None, Option(metavar="A,B", help="Metrics, or all. Default: six on screen, all in CSV.")
    ] = None,
    csv: Csv = None,
) -> None:
    """Show the ranking, paired statistics and coverage."""
    from .render.ranking import show_comparison

    results = api.load(folder)
    names = list(results.metrics) if metrics == "all" else _split(metrics)
    if csv:
        _export(results.compare(reference, names), csv)
    if csv != "-":
        show_comparison(results, reference, names, rank_by)


@_command("report")
def report(
    folder: Folder,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: report, in the sweep's folder.")] = None,
    maps: Annotated[str | None, Option(metavar="A,B", help="Datasets whose maps become figures.")] = None,
) -> None:
    """Write the figures and the atlas, from a finished or partial sweep."""
    typer.echo(f"Open the atlas: {api.load(folder).report(out, _split(maps) or ()).as_uri()}")


@_command("interpret")
def interpret(
    folder: Folder,
    dataset: Annotated[str, Option(metavar="A[,B]", help="A dataset, or two for a paired figure.")],
    method: Annotated[str, Option()],
    seed: Annotated[int | None, Option(help="Default: the first.")] = None,
    gene_sets: Annotated[Path | None, Option(metavar="GMT", help="In place of GO Biological Process.")] = None,
    markers: Annotated[Path | None, Option(metavar="FILE", help="A table of cell_type and gene.")] = None,
    tissue: Annotated[str | None, Option(help="Keep the shipped markers to immune, lung, brain or liver.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Default: under case-studies, in the sweep's folder.")
    ] = None,
) -> None:
    """Find the genes and processes behind an embedding, and draw the case-study figure."""
    from scsweep.analysis.report.figures.case_study import write_case_studies
    from scsweep.analysis.report.redaction import RedactedSweep, slug

    from .render.ranking import show_case

    results = api.load(folder)
    public = RedactedSweep(results).names
    names = [dataset] if dataset in public else _split(dataset) or [""]
    if len(names) > 2:
        raise UsageError("A figure holds one dataset or two. Name fewer.")
    cases = [results.interpret(n, method, seed, gene_sets=gene_sets, markers=markers, tissue=tissue) for n in names]
    for case in cases:
        show_case(case)
    parts = [*map(public.__getitem__, names), method, *[f"seed {seed}"] * (seed is not None)]
    target = out or results.local_folder / "case-studies" / slug(" ".join(parts))
    prefixes = [f"{slug(public[name])}-" for name in names] if len(names) > 1 else [""]
    typer.echo(f"The figure and its tables: {write_case_studies(dict(zip(prefixes, cases, strict=True)), target)}")


@_command("stability")
def stability(folder: Folder, csv: Csv = None) -> None:
    """Show the spread of scores across seeds, and of clusters across Leiden seeds."""
    from .render.status import show_stability

    table = api.load(folder).stability()
    _export(table, csv)
    if csv != "-":
        show_stability(table)


@_command("ui")
def ui(folder: Folder, port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Serve MLflow's UI for a sweep, on loopback."""
    from scsweep.orchestrator.tracking.tracker import ui_command
    from scsweep.tasks.store.shards import Store

    command, environment = ui_command(Store(folder), port)
    typer.echo(f"MLflow is starting at http://127.0.0.1:{port}. Ctrl-C stops it.")
    os.execve(command[0], command, environment)


@_command("score")
def score(
    file: Annotated[Path, Argument(help="An h5ad file.")],
    embeddings: Annotated[str | None, Option(metavar="X_a,X_b", help="Entries of obsm. Default: all.")] = None,
    label_key: LabelKey = None,
    batch_key: BatchKey = None,
    modality: Modality = None,
    suites: Suites = None,
    no_controls: NoControls = False,
    assignments: Set = None,
    csv: Csv = None,
) -> None:
    """Score and rank embeddings that a file already holds, without Ray."""
    from scsweep.scoring import score_stored

    from .render.ranking import show_scores

    options = (_split(embeddings), label_key, batch_key, modality, _split(suites), _settings(assignments))
    scores = score_stored(file, *options, controls=not no_controls)
    _export(scores, csv)
    if csv != "-":
        show_scores(scores)
    raise typer.Exit(1 if scores["status"].eq("failed").any() else 0)


@_command("list")
def list_(
    topic: Annotated[str | None, Argument(help="methods, groups, metrics, settings, or one method's name.")] = None,
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown tables.")] = False,
) -> None:
    """List the methods, groups, metrics and settings."""
    from .listing import show_listing

    show_listing(topic, markdown=markdown)
