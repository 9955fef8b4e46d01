"""Passes over a sparse count matrix that make no temporary copy of all of it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from scsweep.util.compiling import cached_njit

_ROWS_PER_BLOCK = 512
_ENTRIES_PER_BLOCK = 2**16
_pass = cached_njit(nogil=True, error_model="numpy")


class Values(NamedTuple):
    """An entry counts as its value (or 1 if `binary`) × its row's and column's factors, capped, and then logged."""

    by_row: np.ndarray
    by_column: np.ndarray
    caps: np.ndarray
    binary: bool = False
    log1p: bool = False

    @classmethod
    def plain(cls, matrix: sparse.csr_matrix) -> Values:
        return cls(np.ones(matrix.shape[0]), np.ones(matrix.shape[1]), np.full(matrix.shape[1], np.inf))


class Moments(NamedTuple):
    """Of each column."""

    detected: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    """Unbiased."""


def arrays(matrix: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its row starts, columns and values. The first two are unsigned, so that no loop checks for a negative index."""
    return matrix.indptr.astype(np.uint64), matrix.indices.view(f"u{matrix.indices.itemsize}"), matrix.data


def with_values(matrix: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def _blocks(matrix: sparse.csr_matrix, rows: np.ndarray) -> Iterator[sparse.csr_matrix]:
    for some_rows in np.array_split(rows, len(rows) // _ROWS_PER_BLOCK + 1):
        yield matrix[some_rows]


def row_sums(matrix: sparse.csr_matrix, columns: np.ndarray, *, binary: bool = False) -> np.ndarray:
    """Each row's sum over the columns where the mask `columns` is true; with `binary`, its number of entries there."""
    weights = columns.astype(np.float64)
    sums = []
    for block in _blocks(matrix, np.arange(matrix.shape[0])):
        summed = with_values(block, np.ones(block.nnz)) if binary else block
        sums.append(summed @ weights)
    return np.concatenate(sums)


def detections(matrix: sparse.csr_matrix, rows: np.ndarray) -> np.ndarray:
    """For each column, how many of these rows have it."""
    return _column_sums(*arrays(matrix), rows, *Values.plain(matrix))[:, 0].astype(int)


def moments(matrix: sparse.csr_matrix, rows: np.ndarray | None = None, values: Values | None = None) -> Moments:
    if rows is None:
        rows = np.arange(matrix.shape[0])
    if values is None:
        values = Values.plain(matrix)
    detected, sums, squares = _column_sums(*arrays(matrix), rows, *values).T
    mean = sums / len(rows)
    deviations = squares - sums * mean
    # For a constant column this difference is rounding error, not 0.
    deviations = np.where(deviations > 1e-11 * squares, deviations, 0)
    return Moments(detected.astype(int), mean, deviations / (len(rows) - 1))


def submatrix(matrix: sparse.csr_matrix, rows: np.ndarray, columns: np.ndarray) -> sparse.csr_matrix:
    """``matrix[rows][:, columns]``, without the copy in between."""
    return sparse.vstack([block[:, columns] for block in _blocks(matrix, rows)], format="csr")


def transformed(matrix: sparse.csr_matrix, values: Values) -> sparse.csr_matrix:
    return with_values(matrix, _transformed(*arrays(matrix), *values))


def z_scores(matrix: sparse.csr_matrix, clip: float) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Clipped z-scores without a dense copy: a sparse matrix, and the background to add to each of its rows."""
    _, mean, variance = moments(matrix)
    spread = np.where(variance > 0, np.sqrt(variance), 1)
    background = np.clip(-mean / spread, -clip, clip)
    shifted = np.empty(matrix.nnz, np.float32)
    for start in range(0, matrix.nnz, _ENTRIES_PER_BLOCK):
        block = slice(start, start + _ENTRIES_PER_BLOCK)
        columns = matrix.indices[block]
        scores = (matrix.data[block] - mean.take(columns)) / spread.take(columns)
        shifted[block] = np.clip(scores, -clip, clip) - background.take(columns)
    return with_values(matrix, shifted), background


@_pass
def _value(stored: float, factor: float, cap: float, binary: bool, log1p: bool) -> float:
    value = min(factor if binary else factor * stored, cap)
    if not log1p:
        return value
    # NumPy's log1p is several times slower, and matters only near 0.
    return np.log(1 + value) if value > 1e-4 else np.log1p(value)


@_pass
def _column_sums(
    starts: Any, columns: Any, data: Any, rows: Any, by_row: Any, by_column: Any, caps: Any, binary: bool, log1p: bool
) -> np.ndarray:
    sums = np.zeros((len(caps), 3))
    for row in rows:
        for entry in range(starts[row], starts[row + 1]):
            column = columns[entry]
            value = _value(data[entry], by_row[row] * by_column[column], caps[column], binary, log1p)
            sums[column, 0] += 1
            sums[column, 1] += value
            sums[column, 2] += value * value
    return sums


@_pass
def _transformed(
    starts: Any, columns: Any, data: Any, by_row: Any, by_column: Any, caps: Any, binary: bool, log1p: bool
) -> np.ndarray:
    out = np.empty(len(data), np.float32)
    for row in range(len(by_row)):
        for entry in range(starts[row], starts[row + 1]):
            column = columns[entry]
            out[entry] = _value(data[entry], by_row[row] * by_column[column], caps[column], binary, log1p)
    return out
