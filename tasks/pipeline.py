"""The prepare task: one file, read once for everything that waits for it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from scsweep.cohort.cell_table import CellTable
from scsweep.errors import DatasetError
from scsweep.util.hashing import file_stamp
from scsweep.util.threads import pinned

from .prepare.recipe import Recipe, Scoring
from .score.inputs import Evidence, codes
from .store.manifest import DatasetRecord

if TYPE_CHECKING:
    from .prepare.stage import Prepared

_CELLS = pa.schema(dict.fromkeys(("cell", "label", "batch"), pa.string()))


@dataclass(frozen=True)
class PrepareOrder:
    datasets: list[DatasetRecord]
    """They share their counts and recipe, and differ at most in their cell columns."""
    stamp: list[int]
    obsm: list[str]
    keep_all_counts: bool
    suites: set[str]
    scoring: Scoring


def prepare_file(
    order: PrepareOrder,
) -> tuple["Prepared", dict[str | None, Evidence], dict[str, pa.Table], dict[str, Any]]:
    """The matrices, the evidence by batch column, the cell tables by key, and a summary."""
    from scsweep.cohort.readers.h5ad import read_cells, read_counts, read_embeddings

    from .prepare.stage import prepare
    from .score.evidence import gather_evidence

    first = order.datasets[0]
    assert first.modality is not None
    path, recipe = Path(first.path), Recipe(**first.recipe)
    raw = read_counts(path, first.modality, first.layer)
    cells = {
        d.cells_key: read_cells(path, _cell_table(d), label=d.label_key, batch=d.batch_key) for d in order.datasets
    }
    stored = read_embeddings(path, order.obsm)
    if file_stamp(path)[:2] != order.stamp[:2]:
        raise DatasetError(f"{path.name} is not the file that the sweep planned with: it changed. Run again.")
    with pinned():
        prepared = prepare(raw, first.modality, recipe)
        cells = {key: frame.iloc[prepared.cells] for key, frame in cells.items()}
        batches = {d.batches: codes(cells[d.cells_key]["batch"]) for d in order.datasets}
        evidence = {
            column: gather_evidence(raw, prepared, values, recipe, order.scoring, order.suites)
            for column, values in batches.items()
        }
    tables = {key: pa.Table.from_pandas(frame, _CELLS, preserve_index=False) for key, frame in cells.items()}
    sizes = (*raw.matrix.shape, *prepared.counts.shape)
    summary = dict(zip(("cells_read", "features_read", "cells", "features"), sizes, strict=True))
    prepared = replace(prepared, stored=stored, raw=raw if order.keep_all_counts else None)
    return prepared, evidence, tables, summary | {"counts_from": raw.location}


def _cell_table(dataset: DatasetRecord) -> CellTable | None:
    if dataset.cell_table is None:
        return None
    table = CellTable.read(Path(dataset.cell_table))
    if any(column not in table.columns or table.digest(column) != was for column, was in dataset.table_digests.items()):
        raise DatasetError(f"{table.name} is not the table that the sweep planned with: it changed. Run again.")
    return table
