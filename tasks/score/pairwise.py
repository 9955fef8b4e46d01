"""All distances within a sample of cells, ranked once for every metric that needs them."""

from functools import cached_property

import numpy as np
from scipy.spatial.distance import pdist, squareform

from scsweep.util.compiling import cached_njit


def _sort_keys(distances: np.ndarray) -> tuple[np.ndarray, int]:
    """Distances with their position along the last axis in the low bits, and that bit count.

    Non-negative floats order as their bit patterns do, so one vectorised integer sort replaces a
    stable argsort and breaks ties by position. The bits given up are the least significant: at 3,000
    cells, neighbours count as tied within a relative 5e-13, and pairs within 2e-9.
    """
    length = distances.shape[-1]
    bits = length.bit_length()
    keys = distances.view(np.int64) & -(1 << bits)
    keys |= np.arange(length)
    return keys, bits


class Pairwise:
    """Distances and their ranks. Memory is quadratic in cells, so this is for samples only."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = np.ascontiguousarray(points, dtype=np.float64)
        self._pairs = pdist(self.points)
        self.distances: np.ndarray = squareform(self._pairs)

    @cached_property
    def order(self) -> np.ndarray:
        """Row i lists the other cells from nearest to farthest, ties by index."""
        keys, bits = _sort_keys(self.distances)
        np.fill_diagonal(keys, -1)  # A cell is excluded by index: its duplicates are neighbours.
        keys.sort(axis=1)
        keys &= (1 << bits) - 1
        return keys[:, 1:].astype(np.int32)

    def neighbours(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Indices of, and distances to, each cell's nearest k others."""
        indices = np.ascontiguousarray(self.order[:, :k])
        return indices, np.take_along_axis(self.distances, indices, axis=1)

    @cached_property
    def pair_ranks(self) -> np.ndarray:
        """Centred rank of each pair's distance; tied pairs share their mean rank."""
        keys, bits = _sort_keys(self._pairs)
        keys.sort()
        return _mean_ranks(keys, bits)


@cached_njit(nogil=True)
def _mean_ranks(keys: np.ndarray, bits: int) -> np.ndarray:
    ranks = np.empty(len(keys))
    mask = (1 << bits) - 1
    start = 0
    for stop in range(1, len(keys) + 1):
        if stop == len(keys) or keys[stop] >> bits != keys[start] >> bits:
            for tied in range(start, stop):
                ranks[keys[tied] & mask] = (start + stop - len(keys)) / 2
            start = stop
    return ranks
