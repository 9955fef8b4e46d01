"""The steps from a dataset to its scores, as `run`, `score` and `check` all take them.

`resolve_dataset` settles how a dataset is read, and `prepare_dataset` reads and prepares it. `embed` and `score`, in
their stages' folders, follow. Readers and numerical code are imported when a step runs, so that planning is quick.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from scsweep.cohort.cell_table import CellTable
from scsweep.cohort.columns import BATCH, KEEP, USUAL_COLUMNS, choose_columns
from scsweep.cohort.dataset import Dataset
from scsweep.cohort.levels import spelling_notes
from scsweep.errors import DatasetError
from scsweep.util.threads import pinned

from .prepare.recipe import Recipe
from .score.declaration import Suite, load_function
from .score.inputs import Columns, CountsInput, codes_of, encode_columns, only_roles
from .score.settings import Scoring
from .store.keys import from_counts_key
from .store.manifest import DatasetRecord

if TYPE_CHECKING:
    from scsweep.cohort.counts import Counts
    from scsweep.cohort.readers.h5ad import H5adSource

    from .prepare.stage import Prepared


def resolve_dataset(
    dataset: Dataset, outline: dict[str, Any], recipe: Recipe, suites: Iterable[Suite]
) -> DatasetRecord:
    """Settle a dataset's cell columns and recipe. `outline` is what `read_outline` gives for its file."""
    table = CellTable.read(dataset.cell_table) if dataset.cell_table else None
    table_columns = table.columns if table else []
    roles = [role for suite in suites for role in suite.all_roles]
    columns = choose_columns(dataset, [*table_columns, *outline["columns"]], roles)
    if dataset.min_features is not None:
        recipe = recipe.model_copy(update={"min_features": dataset.min_features})
    if dataset.modality:
        recipe = recipe.for_modality(dataset.modality)
    lacks_batches = recipe.features_by_batch and BATCH not in columns
    if lacks_batches:
        recipe = recipe.model_copy(update={"features_by_batch": False})

    record = describe_dataset(dataset)
    record.columns = columns
    record.recipe = recipe.model_dump()
    record.obsm = outline["obsm"]
    record.n_cells, record.n_features, record.n_entries = outline["size"]
    spellings = outline.get("spellings", {})
    if table:
        in_table = [name for name in dict.fromkeys(columns.values()) if name in table_columns]
        spellings = spellings | dict.fromkeys(in_table, ()) | spelling_notes(table.rows[in_table])
        table.require_use(columns.values())
        record.cell_table = str(dataset.cell_table)
        record.table_digests = {name: table.digest(name) for name in columns.values() if name in table_columns}
    record.notes = [note for name in columns.values() for note in spellings.get(name, ())]
    if dataset.keep_key and KEEP not in columns:
        record.notes.append("its condition to keep is not scored, since that takes the suite 'score'")
    if lacks_batches:
        record.notes.append("it has no batch column, so its genes are chosen over all cells")
    return record


def describe_dataset(dataset: Dataset) -> DatasetRecord:
    """The part of a record that needs no file."""
    stated = dataset.model_dump(include={"modality", "study", "layer", "restricted", "exclude"})
    return DatasetRecord(path=str(dataset.path), metadata=dataset.model_extra or {}, **stated)


def read_dataset_cells(source: H5adSource, record: DatasetRecord) -> pd.DataFrame:
    """Every cell's name, under ``cell``, and its value in each role. ``label`` and ``batch`` are always there."""
    from scsweep.cohort.readers.h5ad import read_cells

    table = CellTable.read(Path(record.cell_table)) if record.cell_table else None
    if table:
        digests = {name: table.digest(name) for name in record.table_digests if name in table.columns}
        if digests != record.table_digests:
            raise DatasetError(f"{table.name} is not the table that the sweep planned with: it changed. Run again.")
    return read_cells(source, table, **(dict.fromkeys(USUAL_COLUMNS) | record.columns))


def read_dataset_counts(source: H5adSource, record: DatasetRecord) -> Counts:
    from scsweep.cohort.readers.h5ad import read_counts

    assert record.modality is not None
    return read_counts(source, record.modality, record.layer)


def columns_of(cells: pd.DataFrame) -> Columns:
    """The roles of a table that `read_dataset_cells` gave."""
    return encode_columns({role: cells[role] for role in cells.columns.drop("cell")})


@dataclass(frozen=True)
class Needs:
    """What the methods and suites that follow will read, besides the usual matrices."""

    suites: Sequence[Suite]
    scoring: Scoring
    all_counts: bool = False


@dataclass(frozen=True)
class PreparedDataset:
    matrices: Prepared
    cells: dict[str, pd.DataFrame]
    """The cells that passed the filters, by each record's `cells_key`."""
    from_counts: dict[str, Any]
    """What the suites need from the counts, by `from_counts_key`."""
    summary: dict[str, Any]


def prepare_counts(source: H5adSource, record: DatasetRecord, raw: Counts) -> Prepared:
    from .prepare.stage import prepare

    recipe = Recipe(**record.recipe)
    batches = codes_of(columns_of(read_dataset_cells(source, record)), BATCH) if recipe.features_by_batch else None
    with pinned():
        return prepare(raw, str(record.modality), recipe, batches)


def prepare_dataset(source: H5adSource, records: Sequence[DatasetRecord], needs: Needs) -> PreparedDataset:
    """Read and prepare `source`, the first record's file. The others have its counts and recipe, in any file."""
    first = records[0]
    recipe = Recipe(**first.recipe)
    raw = read_dataset_counts(source, first)
    matrices = prepare_counts(source, first, raw)

    cells = {}
    from_counts: dict[str, Any] = {}
    for record in records:
        own_file = source if record.path == first.path else Path(record.path)
        cells[record.cells_key] = read_dataset_cells(own_file, record).iloc[matrices.cells]
        columns = columns_of(cells[record.cells_key])
        for wanted in filter(None, (suite.from_counts for suite in needs.suites)):
            key = from_counts_key(record, wanted)
            if key not in from_counts:
                compute = load_function(wanted.compute)
                given = CountsInput(raw, matrices, recipe, only_roles(columns, wanted.roles))
                with pinned():
                    from_counts[key] = compute(given, needs.scoring)

    summary = {
        "cells_read": raw.matrix.shape[0],
        "features_read": raw.matrix.shape[1],
        "cells": matrices.counts.shape[0],
        "features": matrices.counts.shape[1],
        "counts_from": raw.location,
        "selection_notes": list(matrices.notes),
    }
    matrices = replace(matrices, raw=raw if needs.all_counts else None)
    return PreparedDataset(matrices, cells, from_counts, summary)
