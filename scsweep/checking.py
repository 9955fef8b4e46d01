"""`scsweep check`: what a sweep would read from each dataset, and what it would drop."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scsweep.cohort import features
from scsweep.cohort.cell_table import CellTable
from scsweep.cohort.columns import BATCH, LABEL, LIKELY_NAMES
from scsweep.cohort.counts import Counts
from scsweep.cohort.dataset import by_modality
from scsweep.cohort.load import LoadedDataset
from scsweep.cohort.readers.h5ad import read_outline
from scsweep.cohort.sources import datasets_in
from scsweep.errors import DatasetError
from scsweep.orchestrator.config.routing import SettingsRouter
from scsweep.orchestrator.downloads import load_showing_progress
from scsweep.tasks.pipeline import columns_of, prepare_counts, read_dataset_cells, read_dataset_counts, resolve_dataset
from scsweep.tasks.prepare.filters import cell_filters, kept_cells
from scsweep.tasks.prepare.kernels import detections
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.score.inputs import MISSING
from scsweep.tasks.score.suites.score import SCORE
from scsweep.tasks.store.manifest import DatasetRecord
from scsweep.util.console import plain_console

Finding = dict[str, Any]
_ALWAYS_PRESENT = dict.fromkeys(("dataset", "modality", "cells", "features", "total_counts", "source", "error"))
_SHOWN_AS = {LABEL: "labels", BATCH: "batches"}


def check_sources(sources: Sequence[str], reading: Mapping[str, Any], settings: Mapping[str, Any]) -> list[Finding]:
    router = SettingsRouter(settings)
    recipe = router.stage("prepare", Recipe)
    router.refuse_unused()
    datasets = datasets_in(sources, Path(), {name: value for name, value in reading.items() if value is not None})
    findings = []
    for loaded in load_showing_progress(datasets, plain_console(stderr=True)):
        named = _ALWAYS_PRESENT | {"dataset": loaded.dataset.id, "source": loaded.source}
        try:
            findings += [named | found for found in _findings(loaded, recipe)]
        except DatasetError as error:
            findings.append(named | {"error": str(error)})
    return findings


def _findings(loaded: LoadedDataset, recipe: Recipe) -> Iterator[Finding]:
    """One, or two for a multiome."""
    if loaded.problem:
        raise DatasetError(loaded.problem)
    path = Path(str(loaded.dataset.path))
    outline = read_outline(path)
    parts, notes = by_modality(loaded.dataset, outline)
    counts_of_parts = []
    for dataset in parts:
        record = resolve_dataset(dataset, outline, recipe, suites=[SCORE])
        counts_of_parts.append((dataset, record, read_dataset_counts(path, record)))
    n_other_features = outline["size"][1] - sum(counts.matrix.shape[1] for *_, counts in counts_of_parts)
    for dataset, record, counts in counts_of_parts:
        found = {
            "dataset": dataset.id,
            "modality": dataset.modality,
            "cells": counts.matrix.shape[0],
            "features": counts.matrix.shape[1],
            "total_counts": int(counts.matrix.data.sum(dtype=np.float64)),
            # What holds for an h5ad file. A conversion's facts outrank it.
            "counts_from": counts.location,
            "orientation": "cells-in-rows",
            "samples": 1,
            "empty_droplets": 0,
            "other_features": max(n_other_features, 0),
            "files_not_read": {},
            **loaded.facts,
            "notes": [
                *loaded.facts.get("notes", []),
                *notes,
                *record.notes,
                *_column_hints(record, outline["columns"]),
            ],
        }
        if dataset.modality == "rna":
            found["mitochondrial_genes"] = int(counts.mitochondrial.sum())
            found["share_with_symbols"] = round(features.share_with_symbols(counts.var), 3)
        found |= _columns(path, record) | _filters(record, counts)
        yield _with_selection(found, path, record, counts)


def _with_selection(found: Finding, path: Path, record: DatasetRecord, counts: Counts) -> Finding:
    """With what `features_by_batch` or `selected_genes` would leave out."""
    if not (record.recipe["features_by_batch"] or record.recipe["selected_genes"]):
        return found
    try:
        return found | {"notes": [*found["notes"], *prepare_counts(path, record, counts).notes]}
    except DatasetError as error:
        return found | {"to_fix": list(dict.fromkeys([*found["to_fix"], str(error)]))}


def _columns(path: Path, record: DatasetRecord) -> Finding:
    columns = columns_of(read_dataset_cells(path, record))
    found: Finding = dict.fromkeys(_SHOWN_AS.values())
    for role, name in _SHOWN_AS.items():
        if role in columns:
            n_missing = int((columns[role].codes == MISSING).sum())
            found[name] = {"column": record.columns[role], "levels": len(columns[role].levels), "missing": n_missing}
        elif role in record.columns:
            found[name] = {"column": record.columns[role], "levels": 0, "missing": record.n_cells}
    return found


def _column_hints(record: DatasetRecord, file_columns: list[str]) -> Iterator[str]:
    table_columns = CellTable.read(Path(record.cell_table)).columns if record.cell_table else []
    taken = {record.columns.get(role) for role in LIKELY_NAMES}
    unused = [name for name in dict.fromkeys([*table_columns, *file_columns]) if name not in taken]
    for role, pattern in LIKELY_NAMES.items():
        likely = [name for name in unused if pattern.search(name)]
        if likely and role not in record.columns:
            yield f"--{role}-key could name one of: {', '.join(likely[:5])}"


def _filters(record: DatasetRecord, counts: Counts) -> Finding:
    recipe = Recipe(**record.recipe)
    modality = str(record.modality)
    has_enough_features, has_few_mitochondria = cell_filters(counts, modality, recipe)
    passes = has_enough_features & has_few_mitochondria
    to_fix = []
    try:
        if len(kept_cells(counts, modality, recipe)) < len(passes) / 2:
            to_fix.append(
                "The filters drop most cells. Unless those are empty droplets, adjust min_features or max_mito."
            )
    except DatasetError as error:
        to_fix.append(str(error))
    filters = {
        "min_features": recipe.min_features,
        "cells_with_too_few_features": int((~has_enough_features).sum()),
        "cells_too_mitochondrial": int((has_enough_features & ~has_few_mitochondria).sum()),
        "cells_kept": int(passes.sum()),
        "features_kept": int((detections(counts.matrix, np.flatnonzero(passes)) >= recipe.min_cells).sum()),
    }
    return {"filters": filters, "to_fix": to_fix}
