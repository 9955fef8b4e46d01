"""Checking that a matrix holds raw counts. Every value is checked."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from scsweep.errors import DatasetError

from . import features

_SPARSE_ENTRIES_PER_BLOCK = 2**20
# Larger, so that a compressed chunk is seldom unpacked for more than one block.
_DENSE_ENTRIES_PER_BLOCK = 2**24
_MOST_CELLS_PER_BLOCK = 2**14
_FEWEST_ROWS_COMPARED = 20
_FEWEST_COUNTS_COMPARED = 100
GENES_DETECTED_IN_BULK = 0.6
"""A bulk library has most of the genes that any has. A cell has a third of them or fewer."""


@dataclass(frozen=True)
class Counts:
    matrix: sparse.csr_matrix
    """Cells × features of one modality, float32."""
    features: np.ndarray
    mitochondrial: np.ndarray
    """A mask over features."""
    location: str
    technical: np.ndarray
    """A mask of the mitochondrial, ribosomal and other technical genes."""
    var: pd.DataFrame | None = None

    @classmethod
    def of_modality(cls, matrix: sparse.csr_matrix, var: pd.DataFrame, modality: str, location: str) -> Counts:
        keep = features.of_modality(var, modality)
        if not keep.all():
            matrix = matrix[:, keep]
            var = var[keep]
        names = var.index.to_numpy(dtype=str)
        if modality != "rna":
            none = np.zeros(len(var), bool)
            return cls(matrix, names, none, location, none, var)
        mitochondrial = features.mitochondrial(var)
        return cls(matrix, names, mitochondrial, location, mitochondrial | features.ribosomal_or_added(var), var)

    def feature_table(self) -> pd.DataFrame:
        """Each feature's `symbol` and `ensembl_id`, blank where the file has no ids, and nothing else of its var."""
        var = pd.DataFrame(index=self.features) if self.var is None else self.var
        ids = features.gene_ids(var)
        columns = {"symbol": features.symbols(var).to_numpy(), "ensembl_id": "" if ids is None else ids.to_numpy()}
        return pd.DataFrame(columns, index=self.features, dtype=object)


class NotCounts(Exception):
    """Its text completes "the matrix ..."."""


class NoCountMatrix(DatasetError):
    """A file is whole, but holds no raw counts of cells. Beside files that do, it is listed and left out."""


class _Tally:
    """What tells counts from normalised values, gathered block by block."""

    def __init__(self) -> None:
        self.totals: list[np.ndarray] = []
        self.entries = 0
        self.ones = 0
        self.whole = 0
        self.largest = 0.0

    def add(self, block: sparse.csr_matrix, *, all_whole: bool) -> None:
        self.totals.append(row_totals(block))
        self.entries += block.nnz
        self.ones += int(np.count_nonzero(block.data == 1))
        self.whole += block.nnz if all_whole else int(np.count_nonzero(block.data == np.rint(block.data)))
        self.largest = max(self.largest, block.data.max(initial=0))

    def require_counts(self) -> None:
        totals = np.concatenate([np.empty(0), *self.totals])
        alike = len(totals) >= 20 and totals.mean() >= 1e3 and totals.std() < 0.02 * totals.mean()
        # Downsampled counts also have equal totals, but many of them are 1.
        if alike and self.ones < 0.01 * self.entries:
            raise NotCounts(f"has about {totals.mean():.0f} in every cell (normalised?)")
        if self.whole < 0.1 * self.entries and self.largest < 25:
            raise NotCounts("has only small fractional values (log-normalised?)")


def row_totals(matrix: sparse.csr_matrix) -> np.ndarray:
    """In float64."""
    return matrix @ np.ones(matrix.shape[1])


def share_of_genes_detected(matrix: sparse.csr_matrix) -> np.ndarray:
    """For each row, of the genes that any row has."""
    return np.diff(matrix.indptr) / max(np.count_nonzero(np.bincount(matrix.indices)), 1)


def far_beyond_the_cells(matrix: sparse.csr_matrix) -> np.ndarray:
    """A mask of the rows with nearly every gene and ten times most rows' counts: bulk controls, or genes' lengths."""
    if matrix.shape[0] < _FEWEST_ROWS_COMPARED or matrix.shape[1] < features.LARGEST_PANEL:
        return np.zeros(matrix.shape[0], bool)
    totals = row_totals(matrix)
    usual = np.quantile(totals, 0.75)
    if usual < _FEWEST_COUNTS_COMPARED:  # Beside failed wells, any cell stands out.
        return np.zeros(matrix.shape[0], bool)
    return (share_of_genes_detected(matrix) >= 0.9) & (totals > 10 * usual)


def as_counts(stored: Any, *, rounding: bool = False) -> sparse.csr_matrix:
    """A sparse or dense matrix, in memory or on disk. It is read in blocks, so only the result is held whole."""
    if len(getattr(stored, "shape", ())) != 2:
        raise NotCounts("is not a matrix")
    if getattr(stored, "format", "csr") != "csr":
        stored = stored.tocsr()
    data = np.empty(getattr(stored, "nnz", 0), np.float32)
    indices = np.empty(len(data), np.int32)
    starts = np.zeros(stored.shape[0] + 1, np.int64)
    tally = _Tally()
    for first, rows in _row_blocks(stored):
        block = _checked(rows, rounding)
        tally.add(block, all_whole=not rounding)
        if rounding:
            np.rint(block.data, out=block.data)
            block.eliminate_zeros()
        begin = starts[first]
        end = begin + block.nnz
        starts[first : first + len(block.indptr)] = begin + block.indptr.astype(np.int64)
        if end > len(data):
            data.resize(end, refcheck=False)
            indices.resize(end, refcheck=False)
        data[begin:end] = block.data
        indices[begin:end] = block.indices
    tally.require_counts()
    return sparse.csr_matrix((data[: starts[-1]], indices[: starts[-1]], starts), shape=stored.shape)


class Checksum(NamedTuple):
    shape: tuple[int, int]
    value: str


def counts_checksum(stored: Any, *, rounding: bool = False, transposed: bool = False) -> Checksum:
    """Of a matrix that `as_counts` accepts, whatever its type and layout. Only a block is held at a time.

    Each cell is reduced to two sums of its counts' bits times pseudo-random weights, modulo 2⁶⁴. Sums can be taken in
    any order, so a matrix that is stored feature by feature (`transposed`) is read in one pass too.
    """
    if len(getattr(stored, "shape", ())) != 2:
        raise NotCounts("is not a matrix")
    if getattr(stored, "format", "csr") != "csr":
        stored = stored.tocsr()
    n_cells, n_features = map(int, reversed(stored.shape) if transposed else stored.shape)
    weights = np.frombuffer(hashlib.shake_128().digest(16 * n_features), "<u8").reshape(-1, 2)
    sums = np.zeros((n_cells, 2), "<u8")
    totals = np.zeros(n_cells)
    tally = _Tally()
    for first, rows in _row_blocks(stored):
        block = _checked(rows, rounding)
        tally.add(block, all_whole=not rounding)
        bits = sparse.csr_matrix(
            (block.data.view(np.uint32).astype(np.uint64), block.indices, block.indptr), rows.shape
        )
        own = slice(first, first + rows.shape[0])
        if transposed:
            sums += bits.T @ weights[own]
            totals += block.T @ np.ones(rows.shape[0])
        else:
            sums[own] = bits @ weights
    if transposed:
        tally.totals = [totals]
    tally.require_counts()
    return Checksum((n_cells, n_features), hashlib.sha256(sums.tobytes()).hexdigest())


def _row_blocks(stored: Any) -> Iterator[tuple[int, Any]]:
    """Each block's first row, and its rows. Blocks grow until they hold the usual number of entries."""
    first = 0
    step = 1
    while first < stored.shape[0]:
        rows = stored[first : first + step]
        yield first, rows
        first += step
        entries = _SPARSE_ENTRIES_PER_BLOCK if sparse.issparse(rows) else _DENSE_ENTRIES_PER_BLOCK
        step = int(np.clip(step * entries // max(rows.size, 1), 1, min(16 * step, _MOST_CELLS_PER_BLOCK)))


def _checked(block: Any, rounding: bool) -> sparse.csr_matrix:
    block = block if sparse.issparse(block) else np.asarray(block)
    if sparse.issparse(block) and block.nnz and not 0 <= block.indices.min() <= block.indices.max() < block.shape[1]:
        raise NotCounts("is damaged: it has entries beyond its features")
    values = block.data if sparse.issparse(block) else block
    if values.dtype.kind not in "biuf":
        raise NotCounts("is not numeric")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise NotCounts("has missing or infinite values")
    if values.size and values.min() < 0:
        raise NotCounts(f"has negative values, such as {values.min():.4g} (scaled?)")
    if values.dtype.kind == "f" and not rounding and (fractional := values != np.rint(values)).any():
        raise NotCounts(f"has fractional values, such as {values[fractional][0]:.6g} (normalised?)")
    if sparse.issparse(block):
        matrix = sparse.csr_matrix((values.astype(np.float32), block.indices, block.indptr), block.shape, copy=True)
    else:
        matrix = sparse.csr_matrix(block.astype(np.float32))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
