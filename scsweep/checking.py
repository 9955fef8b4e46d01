"""`scsweep check`: what a sweep would read from each dataset, and what it would drop."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scsweep.cohort import features
from scsweep.cohort.cell_table import CellTable
from scsweep.cohort.columns import choose_columns
from scsweep.cohort.counts import Counts
from scsweep.cohort.dataset import Dataset, by_modality
from scsweep.cohort.load import LoadedDataset
from scsweep.cohort.readers.h5ad import find_counts, read_cells, read_outline
from scsweep.cohort.sources import datasets_in
from scsweep.errors import DatasetError
from scsweep.orchestrator.config.resolve import Settings
from scsweep.orchestrator.downloads import load_showing_progress
from scsweep.tasks.prepare.kernels import detections
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import cell_filters, kept_cells
from scsweep.tasks.score.inputs import MISSING, codes
from scsweep.util.console import plain_console

Finding = dict[str, Any]
_BLANK = dict.fromkeys(("dataset", "modality", "cells", "features", "total_counts", "source", "error"))
_LIKELY = {
    "label": r"(?i)type|label|annot|cluster|class|line$",
    "batch": r"(?i)batch|donor|sample|librar|patient|ident$",
}


def check_sources(sources: Sequence[str], shared: Mapping[str, Any], given: Mapping[str, Any]) -> list[Finding]:
    settings = Settings(given)
    recipe = settings.stage("prepare", Recipe)
    settings.refuse_unused()
    datasets = datasets_in(sources, Path(), {name: value for name, value in shared.items() if value is not None})
    findings = []
    for item in load_showing_progress(datasets, plain_console(stderr=True)):
        named = _BLANK | {"dataset": item.dataset.id, "source": item.source}
        try:
            findings += [named | found for found in _findings(item, recipe)]
        except DatasetError as error:
            findings.append(named | {"error": str(error)})
    return findings


def _findings(item: LoadedDataset, recipe: Recipe) -> Iterator[Finding]:
    if item.problem:
        raise DatasetError(item.problem)
    path = Path(str(item.dataset.path))
    outline, (matrix, var, location) = read_outline(path), find_counts(path, item.dataset.layer)
    parts, notes = by_modality(item.dataset, outline)
    kinds = features.modality_of_each(var)
    for dataset in parts:
        assert dataset.modality
        counts, fixes = Counts.of_modality(matrix, var, dataset.modality, location), list[str]()
        found = {
            **{"dataset": dataset.id, "modality": dataset.modality},
            **{"cells": counts.matrix.shape[0], "features": counts.matrix.shape[1]},
            "total_counts": int(counts.matrix.data.sum(dtype=np.float64)),
            **{"counts_from": location, "orientation": "cells-in-rows", "samples": 1},
            **{"empty_droplets": 0, "other_features": int((kinds == "").sum()), **item.facts},
            "notes": [*item.facts.get("notes", []), *notes],
        }
        if dataset.modality == "rna":
            found["mitochondrial_genes"] = int(counts.mitochondrial.sum())
            found["share_with_symbols"] = round(features.share_with_symbols(var[kinds != "atac"]), 3)
        found |= _annotations(dataset, path, outline["columns"], found["notes"], fixes)
        yield found | {"filters": _filters(dataset, counts, recipe, fixes), "to_fix": fixes}


def _annotations(dataset: Dataset, path: Path, own: list[str], notes: list[str], fixes: list[str]) -> Finding:
    table = CellTable.read(dataset.cell_table) if dataset.cell_table else None
    columns = [*(table.columns if table else ()), *own]
    chosen = dict(zip(_LIKELY, map(choose_columns(dataset, columns).get, _LIKELY), strict=True))
    try:
        if table:
            table.require_use(chosen.values())
    except DatasetError as error:
        fixes.append(str(error))
    cells, found = read_cells(path, table, **chosen), {}
    for (kind, column), plural in zip(chosen.items(), ("labels", "batches"), strict=True):
        values = codes(cells[kind])
        missing = len(cells) if values is None else int((values == MISSING).sum())
        levels = 0 if values is None else len(np.unique(values[values != MISSING]))
        found[plural] = column and {"column": column, "levels": levels, "missing": missing}
        likely = [name for name in pd.Index(columns, dtype=str).unique() if name not in chosen.values()]
        if column is None and len(likely := pd.Series(likely, dtype=str).loc[lambda s: s.str.contains(_LIKELY[kind])]):  # noqa: B023
            notes.append(f"--{kind}-key could name one of: {', '.join(likely[:5])}")
    return found


def _filters(dataset: Dataset, counts: Counts, recipe: Recipe, fixes: list[str]) -> Finding:
    assert dataset.modality
    if dataset.min_features is not None:
        recipe = recipe.model_copy(update={"min_features": dataset.min_features})
    recipe = recipe.for_modality(dataset.modality)
    rich, healthy = cell_filters(counts, dataset.modality, recipe)
    detected = detections(counts.matrix, np.flatnonzero(rich & healthy))
    try:
        if len(kept_cells(counts, dataset.modality, recipe)) < len(rich) / 2:
            fixes.append(
                "The filters drop most cells. Unless those are empty droplets, adjust min_features or max_mito."
            )
    except DatasetError as error:
        fixes.append(str(error))
    return {
        "min_features": recipe.min_features,
        "cells_with_too_few_features": int((~rich).sum()),
        "cells_too_mitochondrial": int((rich & ~healthy).sum()),
        "cells_kept": int((rich & healthy).sum()),
        "features_kept": int((detected >= recipe.min_cells).sum()),
    }


def show_findings(findings: list[Finding]) -> None:
    console = plain_console()
    for found in findings:
        if found["error"]:
            console.print(f"{found['dataset']}: cannot be used. {found['error']}\n", style="red")
            continue
        size = f"{found['cells']:,} cells × {found['features']:,} features, {found['total_counts']:,} counts"
        console.print(f"{found['dataset']}: {found['modality'].upper()}, {size}", style="bold")
        for title, line in _lines(found):
            console.print(f"  {title:9}{line}", style="yellow" if title == "fix" else None)
        console.print()


def _lines(found: Finding) -> Iterator[tuple[str, str]]:
    yield "read", f"{found['format']}, {found['orientation']}, counts in {found['counts_from']}"
    if found["empty_droplets"] or found["other_features"]:
        yield (
            "dropped",
            f"{found['empty_droplets']:,} empty droplets, {found['other_features']:,} antibodies or other features",
        )
    if found["modality"] == "rna":
        yield "genes", f"{found['mitochondrial_genes']} mitochondrial; {found['share_with_symbols']:.0%} have a symbol"
    for kind in ("labels", "batches"):
        yield (
            kind,
            "{levels} in '{column}'; {missing:,} cells have none".format(**found[kind]) if found[kind] else "none",
        )
    kept = "keep {cells_kept:,} cells and {features_kept:,} features; {cells_with_too_few_features:,} cells have under "
    yield (
        "filters",
        (kept + "{min_features} features, {cells_too_mitochondrial:,} are too mitochondrial").format(
            **found["filters"]
        ),
    )
    yield from (("note", note) for note in found["notes"])
    yield from (("fix", fix) for fix in found["to_fix"])
