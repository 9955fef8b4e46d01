"""The commands that turn scores into rankings, figures and case studies."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from scsweep import api
from scsweep.errors import UsageError

from .options import (
    STANDARD_OUTPUT,
    Assignments,
    Csv,
    Folder,
    NoControls,
    Suites,
    parse_settings,
    split_names,
    write_csv,
)

if TYPE_CHECKING:
    from scsweep.analysis.results import Results


def compare(
    folder: Folder,
    reference: Annotated[str | None, Option(help="Default: pca or lsi; ccvgae for the paper's metrics.")] = None,
    rank_by: Annotated[
        str | None, Option(help="labels, held_out, scfoundry or paper. Default: labels, or else held_out.")
    ] = None,
    metrics: Annotated[
        str | None, Option(metavar="A,B", help="Also test these metrics, or all. The CSV has all by default.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Show every ranking, with every method and control.")] = False,
    csv: Csv = None,
) -> None:
    """Show the ranking and the answer, and on request each metric's paired tests."""
    from .render.ranking import show_comparison

    results = api.load(folder)
    names = results.comparable_metrics if metrics == "all" else split_names(metrics)
    if csv:
        write_csv(results.compare(reference, names), csv, _files_of(results))
    if csv != STANDARD_OUTPUT:
        show_comparison(results, reference, names, rank_by, everything=everything)


def explain(
    folder: Folder,
    dataset: Annotated[str | None, Option(help="Needed if the sweep has several.")] = None,
    csv: Csv = None,
) -> None:
    """Show what each method makes of each cell type, and of the condition to keep."""
    from .render.by_label import show_by_label

    results = api.load(folder)
    table = results.by_label(dataset)
    write_csv(table, csv, _files_of(results))
    if csv != STANDARD_OUTPUT:
        show_by_label(table)


def report(
    folder: Folder,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: report, in the sweep's folder.")] = None,
    maps: Annotated[str | None, Option(metavar="A,B", help="Datasets whose maps become figures.")] = None,
) -> None:
    """Write the figures and the atlas, from a finished or partial sweep."""
    index = api.load(folder).report(out, split_names(maps) or ())
    typer.echo(f"Open the atlas: {index.as_uri()}")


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
    from scsweep.analysis.case_files import save_case_studies

    from .render.case_study import show_case

    results = api.load(folder)
    # A dataset's own name may hold a comma.
    names = [dataset] if dataset in results.datasets().index else split_names(dataset) or [""]
    if len(names) > 2:
        raise UsageError("A figure holds one dataset or two. Name fewer.")
    cases = {
        name: results.interpret(name, method, seed, gene_sets=gene_sets, markers=markers, tissue=tissue)
        for name in names
    }
    for case in cases.values():
        show_case(case)
    typer.echo(f"The figure and its tables: {save_case_studies(results, cases, method, seed, out)}")


def stability(folder: Folder, csv: Csv = None) -> None:
    """Show the spread of scores across seeds, and of clusters across Leiden seeds."""
    from .render.stability import show_stability

    results = api.load(folder)
    table = results.stability()
    write_csv(table, csv, _files_of(results))
    if csv != STANDARD_OUTPUT:
        show_stability(table)


def score(
    file: Annotated[Path, Argument(help="An h5ad file.")],
    embeddings: Annotated[
        str | None, Option(metavar="X_a,X_b", help="Entries of obsm. Default: all but maps and spatial coordinates.")
    ] = None,
    unintegrated: Annotated[
        str | None, Option(metavar="X_a", help="What pcr_comparison compares with. Default: the counts' components.")
    ] = None,
    suites: Suites = None,
    no_controls: NoControls = False,
    assignments: Assignments = None,
    csv: Csv = None,
    **reading: Any,
) -> None:
    """Score and rank embeddings that a file already holds, without Ray."""
    from scsweep.scoring import ScoreRequest, score_obsm

    from .render.scores import show_scores

    request = ScoreRequest.of(
        split_names(suites),
        parse_settings(assignments),
        split_names(embeddings),
        unintegrated,
        controls=not no_controls,
        progress=True,
    )
    scores = score_obsm(file, request, reading)
    write_csv(scores.table(), csv, [file, Path(reading.get("cell_table") or file)])
    if csv != STANDARD_OUTPUT:
        show_scores(scores)
    raise typer.Exit(1 if scores.failures() else 0)


def _files_of(results: Results) -> Iterator[Path]:
    from scsweep.orchestrator.output_folder import files_of_sweep

    return files_of_sweep(results.local_folder, results.manifest)


COMMANDS = (compare, explain, report, interpret, stability, score)
