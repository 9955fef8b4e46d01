"""Exact Euclidean neighbours, in memory that is linear in cells."""

from collections.abc import Iterator
from typing import NamedTuple

import numba
import numpy as np

_BLOCK_ENTRIES = 2**22


class Neighbours(NamedTuple):
    """Row i lists cell i's nearest others, nearest first. A cell's duplicates count, and it does not."""

    indices: np.ndarray
    distances: np.ndarray

    def first(self, k: int) -> "Neighbours":
        return Neighbours(self.indices[:, :k], self.distances[:, :k])


def row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    step = max(1, _BLOCK_ENTRIES // width)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def tie_order(n: int) -> np.ndarray:
    """Files are often sorted by type or batch, so ties broken by position would leak both."""
    return np.random.default_rng(0).permutation(n)


def nearest(points: np.ndarray, k: int) -> Neighbours:
    """A float32 matrix product shortlists, with room for its rounding; exact distances then decide."""
    n, d = points.shape
    k = min(k, n - 1)
    centred = (points - np.median(points[:: max(1, n // 256)], axis=0)).astype(np.float32, copy=False)
    norms = np.einsum("ij,ij->i", centred, centred, dtype=np.float64)
    slack = 2 * (d + 8) * np.finfo(np.float32).eps * norms + np.finfo(np.float32).tiny
    upper_norms, ties = (norms + slack).astype(np.float32), tie_order(n)
    found = Neighbours(np.empty((n, k), np.int32), np.empty((n, k)))
    for rows in row_blocks(n, n):
        # Squared distances at their highest, less the row's own norm, which changes no order.
        upper = (-2 * centred[rows]) @ centred.T
        upper += upper_norms
        limits = np.partition(upper, k, axis=1)[:, k] + 2 * slack[rows]
        _refine(points, rows.start, upper, limits, 2 * slack, ties, *found)
    return found


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _refine(
    points: np.ndarray,
    start: int,
    upper: np.ndarray,
    limits: np.ndarray,
    margins: np.ndarray,
    ties: np.ndarray,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    k = indices.shape[1]
    for row in range(len(upper)):
        cell, count = start + row, 0
        chosen, squares, bounds, limit = indices[cell], distances[cell], upper[row], limits[row]
        for other in range(len(points)):
            if bounds[other] - margins[other] > limit or other == cell:
                continue
            square = 0.0
            for axis in range(points.shape[1]):
                square += (np.float64(points[cell, axis]) - points[other, axis]) ** 2
            place = count
            while place and (
                square < squares[place - 1] or (square == squares[place - 1] and ties[other] < ties[chosen[place - 1]])
            ):
                if place < k:
                    chosen[place], squares[place] = chosen[place - 1], squares[place - 1]
                place -= 1
            if place < k:
                chosen[place], squares[place] = other, square
                count = min(count + 1, k)
        for place in range(k):
            squares[place] = np.sqrt(squares[place])
