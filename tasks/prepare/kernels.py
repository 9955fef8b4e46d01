"""Passes over a count matrix that hold nothing but their result."""

from typing import Any, NamedTuple

import numba
import numpy as np
from scipy import sparse

_pass = numba.njit(cache=True, nogil=True, error_model="numpy")


class Values(NamedTuple):
    """An entry counts as its value (or 1 if `binary`) × its row's and column's factors, capped, and then logged."""

    by_row: np.ndarray
    by_column: np.ndarray
    caps: np.ndarray
    binary: bool = False
    log1p: bool = False

    @classmethod
    def plain(cls, matrix: sparse.csr_matrix) -> "Values":
        return cls(np.ones(matrix.shape[0]), np.ones(matrix.shape[1]), np.full(matrix.shape[1], np.inf))


class Moments(NamedTuple):
    """Of each column."""

    detected: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    """Unbiased."""


def arrays(matrix: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unsigned, so that no loop checks for a negative index."""
    return matrix.indptr.astype(np.uint64), matrix.indices.view(f"u{matrix.indices.itemsize}"), matrix.data


def with_values(matrix: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def row_sums(matrix: sparse.csr_matrix, columns: np.ndarray, *, binary: bool = False) -> np.ndarray:
    """Over the columns of a mask."""
    return _row_sums(*arrays(matrix), columns.astype(np.float32), binary)


def detections(matrix: sparse.csr_matrix, rows: np.ndarray) -> np.ndarray:
    """For each column, how many of these rows have it."""
    return _column_sums(*arrays(matrix), rows, *Values.plain(matrix))[:, 0].astype(int)


def moments(matrix: sparse.csr_matrix, rows: np.ndarray | None = None, values: Values | None = None) -> Moments:
    rows = np.arange(matrix.shape[0]) if rows is None else rows
    detected, sums, squares = _column_sums(*arrays(matrix), rows, *(values or Values.plain(matrix))).T
    mean = sums / len(rows)
    deviations = squares - sums * mean
    # What is left of a constant column is rounding.
    return Moments(detected.astype(int), mean, np.where(deviations > 1e-11 * squares, deviations, 0) / (len(rows) - 1))


def submatrix(matrix: sparse.csr_matrix, rows: np.ndarray, columns: np.ndarray) -> sparse.csr_matrix:
    """``matrix[rows][:, columns]`` for ascending columns, without the copy in between."""
    places = np.full(matrix.shape[1], -1, np.int32)
    places[columns] = np.arange(len(columns))
    starts = np.append(0, row_sums(matrix, places >= 0, binary=True)[rows].astype(int).cumsum())
    # One spare entry takes the writes that are not kept.
    data, indices = np.empty(starts[-1] + 1, np.float32), np.empty(starts[-1] + 1, np.int32)
    _take(*arrays(matrix), rows, places, indices, data)
    return sparse.csr_matrix((data[:-1], indices[:-1], starts), (len(rows), len(columns)))


def transformed(matrix: sparse.csr_matrix, values: Values) -> sparse.csr_matrix:
    return with_values(matrix, _transformed(*arrays(matrix), *values))


def z_scores(matrix: sparse.csr_matrix, clip: float) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Clipped, as a sparse matrix plus one row to add to all, so that no dense copy is needed."""
    _, mean, variance = moments(matrix)
    spread = np.where(variance > 0, np.sqrt(variance), 1)
    background = np.clip(-mean / spread, -clip, clip)
    return with_values(matrix, _z_scores(*arrays(matrix)[1:], mean, spread, background, clip)), background


@_pass
def _row_sums(starts: Any, columns: Any, data: Any, weights: Any, binary: bool) -> np.ndarray:
    sums = np.zeros(len(starts) - 1)
    for row in range(len(sums)):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += weights[columns[entry]] * (np.float32(1) if binary else data[entry])
        sums[row] = total
    return sums


@_pass
def _take(starts: Any, columns: Any, data: Any, rows: Any, places: Any, to_columns: Any, to_data: Any) -> None:
    n = np.uint64(0)
    for row in rows:
        for entry in range(starts[row], starts[row + 1]):
            # Writing every entry is faster than a branch that cannot be predicted.
            place = places[columns[entry]]
            to_columns[n], to_data[n] = place, data[entry]
            n += np.uint64(place >= 0)


@_pass
def _value(stored: float, factor: float, cap: float, binary: bool, log1p: bool) -> float:
    value = min(factor if binary else factor * stored, cap)
    # The library's log1p is several times slower, and matters only near 0.
    return (np.log(1 + value) if value > 1e-4 else np.log1p(value)) if log1p else value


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


@_pass
def _z_scores(columns: Any, data: Any, mean: Any, spread: Any, background: Any, clip: float) -> np.ndarray:
    out = np.empty(len(data), np.float32)
    for entry, column in enumerate(columns):
        out[entry] = min(max((data[entry] - mean[column]) / spread[column], -clip), clip) - background[column]
    return out
