"""Where a sweep's cells lie among the rows of a file or an AnnData, which must be the rows that it read."""

import numpy as np
import pandas as pd

from scsweep.cohort.columns import BATCH
from scsweep.cohort.readers.content import counts_digests
from scsweep.cohort.readers.h5ad import H5adSource, made_unique, read_cells, read_obs
from scsweep.errors import DatasetError, UsageError
from scsweep.tasks.store.manifest import DatasetRecord

_FIX = "Use the data that the sweep read, and filter or sort it afterwards; or run the sweep on this data."


def kept_rows(source: H5adSource, dataset: str, record: DatasetRecord, kept: pd.DataFrame) -> np.ndarray:
    """The position of each cell of `kept`, which is the dataset's annotations.

    The names must match in order. Where the counts are still there, they must match too. Where they are not, as after
    normalising, the names must tell the cells apart, alone or with the batch.
    """
    if not record.n_cells:
        raise UsageError("A sweep from release 0.1.0 did not record how many cells it read. Run it again first.")
    names = read_obs(source).index
    start = f"{source.name} does not have the rows of '{dataset}':"
    if len(names) != record.n_cells:
        raise UsageError(f"{start} it has {len(names):,} cells, and the sweep read {record.n_cells:,}. {_FIX}")
    rows = made_unique(names).get_indexer(kept.index)
    if (rows < 0).any():
        raise UsageError(f"{start} it has no cell '{kept.index[rows < 0][0]}'. {_FIX}")
    if (np.diff(rows) < 0).any():
        raise UsageError(f"{start} its cells are in another order. {_FIX}")

    same_counts = _has_same_counts(source, record)
    if same_counts is False:
        raise UsageError(f"{start} its cells have the same names, but other counts. {_FIX}")
    if same_counts is None and not _are_told_apart(source, names, record, kept, rows):
        raise UsageError(
            f"{source.name} cannot be checked against '{dataset}': its cells' names repeat or are row numbers, and "
            "the counts that the sweep read are not in it. Keep them in layers['counts'], with all their genes."
        )
    return rows


def _has_same_counts(source: H5adSource, record: DatasetRecord) -> bool | None:
    """None where there are no counts of the same features to compare."""
    try:
        found = counts_digests(source, str(record.modality), record.layer)
    except DatasetError:
        return None
    if found.counts == record.counts_digest:
        return True
    return False if found.features == record.features_digest else None


def _are_told_apart(
    source: H5adSource, names: pd.Index, record: DatasetRecord, kept: pd.DataFrame, rows: np.ndarray
) -> bool:
    texts = list(map(str, names))
    if any(texts == list(map(str, range(first, first + len(texts)))) for first in (0, 1)):
        return False
    if names.is_unique:
        return True
    column = record.columns.get(BATCH)
    if column not in read_obs(source):
        return False
    batches = read_cells(source, batch=column)[BATCH].fillna("")
    repeats = pd.DataFrame({"name": texts, BATCH: batches}).duplicated().any()
    return not repeats and batches.iloc[rows].tolist() == kept[BATCH].fillna("").tolist()
