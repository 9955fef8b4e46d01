"""Exact Euclidean neighbours, in memory that is linear in cells."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scsweep.util.compiling import cached_njit

_BLOCK_ENTRIES = 2**22


class Neighbours(NamedTuple):
    """Row i lists cell i's nearest others, nearest first. A cell is not its own neighbour, but its duplicates are."""

    indices: np.ndarray
    distances: np.ndarray

    def first(self, k: int) -> Neighbours:
        return Neighbours(self.indices[:, :k], self.distances[:, :k])


def row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    step = max(1, _BLOCK_ENTRIES // width)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def tie_order(n: int) -> np.ndarray:
    """Each cell's rank in a tie. It is random, because files are often sorted by type or batch."""
    return np.random.default_rng(0).permutation(n)


def nearest(points: np.ndarray, k: int) -> Neighbours:
    """Candidates come from a float32 matrix product, allowing for its rounding error. Exact distances rank them."""
    n, d = points.shape
    k = min(k, n - 1)
    centre = np.median(points[:: max(1, n // 256)], axis=0)
    centred = (points - centre).astype(np.float32, copy=False)
    norms = np.einsum("ij,ij->i", centred, centred, dtype=np.float64)
    # The rounding error of a squared distance is at most the sum of its two cells' slack.
    slack = 2 * (d + 8) * np.finfo(np.float32).eps * norms + np.finfo(np.float32).tiny
    upper_norms = (norms + slack).astype(np.float32)
    ties = tie_order(n)
    found = Neighbours(np.empty((n, k), np.int32), np.empty((n, k)))
    for rows in row_blocks(n, n):
        # Upper bounds of the squared distances, less the row's own norm, which changes no order.
        upper = (-2 * centred[rows]) @ centred.T
        upper += upper_norms
        limits = np.partition(upper, k, axis=1)[:, k] + 2 * slack[rows]
        _refine(points, rows.start, upper, limits, 2 * slack, ties, *found)
    return found


@cached_njit(nogil=True, fastmath={"reassoc"})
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
    """Fill a block's rows of `indices` and `distances`, by an insertion sort of the cells that may be near enough."""
    k = indices.shape[1]
    for row in range(len(upper)):
        cell = start + row
        chosen = indices[cell]
        squares = distances[cell]
        bounds = upper[row]
        limit = limits[row]
        count = 0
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
                    chosen[place] = chosen[place - 1]
                    squares[place] = squares[place - 1]
                place -= 1
            if place < k:
                chosen[place] = other
                squares[place] = square
                count = min(count + 1, k)
        for place in range(k):
            squares[place] = np.sqrt(squares[place])
