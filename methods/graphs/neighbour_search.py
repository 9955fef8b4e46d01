"""Nearest neighbours for cell graphs: exact for small datasets, and of a measured recall for large ones."""

from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

from scsweep.util.compiling import cached_njit

EXACT_UP_TO = 30_000
RECALL = 0.98
_SAMPLE = 1000
_POINTS_PER_LIST = 256
_PROBES_PER_PASS = 2**23
_QUERIES_PER_PRODUCT = 512


def nearest_neighbours(points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices of each point's `k` nearest others, nearest first."""
    if len(points) <= EXACT_UP_TO:
        return NearestNeighbors().fit(points).kneighbors(n_neighbors=k)
    return _by_lists(points, k)


def _by_lists(points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """An inverted-file search. Each point is in the list of its nearest k-means centre.

    A point searches the lists of its nearest centres: as many of them as give `RECALL` on a sample.
    """
    n = len(points)
    rng = np.random.default_rng(0)
    points = (points - points.mean(axis=0, dtype=np.float64)).astype(np.float32)
    centres = _centres(points, max(1, n // _POINTS_PER_LIST), rng)
    lists = _nearest_centres(points, centres, 1)[:, 0]
    order = np.argsort(lists, kind="stable")
    points, lists = points[order], lists[order]
    starts = np.searchsorted(lists, np.arange(len(centres) + 1))
    n_probes = _probes_needed(points, centres, lists, k, rng)

    squares = np.full((n, k), np.inf, np.float32)
    found = np.full((n, k), -1, np.int32)
    step = max(1, _PROBES_PER_PASS // n_probes)
    for first in range(0, n, step):
        probes = _nearest_centres(points[first : first + step], centres, n_probes).ravel()
        asking = first + np.argsort(probes, kind="stable") // n_probes
        by_list = np.split(asking, np.cumsum(np.bincount(probes, minlength=len(centres)))[:-1])
        for queries, start, end in zip(by_list, starts[:-1], starts[1:], strict=True):
            _search(points, queries, start, end, squares, found)
    # An outlier's lists may hold fewer than k points, so it searches them all.
    short = np.flatnonzero(found[:, -1] < 0)
    squares[short] = np.inf
    _search(points, short, 0, n, squares, found)

    back = np.argsort(order)
    return np.sqrt(np.maximum(squares, 0))[back], order[found][back]


def _centres(points: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    from sklearn.cluster import KMeans

    sample = points[rng.choice(len(points), min(len(points), 64 * n), replace=False)]
    return KMeans(n, init="random", n_init=1, max_iter=8, random_state=0).fit(sample).cluster_centers_


def _centre_scores(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Squared distances, less each point's own norm."""
    scores = points @ (-2 * centres.T)
    scores += (centres**2).sum(axis=1)
    return scores


def _nearest_centres(points: np.ndarray, centres: np.ndarray, n: int) -> np.ndarray:
    """Each point's `n` nearest centres, unordered, in the smallest integer type so that sorting them is fast."""
    nearest = np.empty((len(points), n), np.min_scalar_type(len(centres)))
    for start in range(0, len(points), _QUERIES_PER_PRODUCT):
        rows = slice(start, start + _QUERIES_PER_PRODUCT)
        scores = _centre_scores(points[rows], centres)
        nearest[rows] = scores.argmin(axis=1)[:, None] if n == 1 else scores.argpartition(n - 1, axis=1)[:, :n]
    return nearest


def _probes_needed(points: np.ndarray, centres: np.ndarray, lists: np.ndarray, k: int, rng: np.random.Generator) -> int:
    sample = np.sort(rng.choice(len(points), min(len(points), _SAMPLE), replace=False))
    squares = np.full((len(points), k), np.inf, np.float32)
    found = np.empty((len(points), k), np.int32)
    _search(points, sample, 0, len(points), squares, found)
    centre_ranks = _centre_scores(points[sample], centres).argsort(axis=1).argsort(axis=1)
    ranks_of_true_neighbours = np.take_along_axis(centre_ranks, lists[found[sample]], axis=1)
    return int(np.quantile(ranks_of_true_neighbours, RECALL, method="higher")) + 1


def _search(points: np.ndarray, queries: np.ndarray, start: int, end: int, squares: Any, found: Any) -> None:
    """Update each query's nearest points so far, `found` at `squares`, with the points from `start` to `end`."""
    if not len(queries):
        return
    for first in range(start, end, 2 * _POINTS_PER_LIST):
        candidates = points[first : min(end, first + 2 * _POINTS_PER_LIST)]
        norms = (candidates**2).sum(axis=1)
        doubled = -2 * candidates.T
        for at in range(0, len(queries), _QUERIES_PER_PRODUCT):
            rows = queries[at : at + _QUERIES_PER_PRODUCT]
            asking = points.take(rows, axis=0)
            _keep_nearest(asking @ doubled, asking, rows, norms, first, squares, found)


@cached_njit(nogil=True, fastmath={"reassoc"})
def _keep_nearest(products: Any, asking: Any, queries: Any, norms: Any, first: int, squares: Any, found: Any) -> None:
    last = squares.shape[1] - 1
    for row, query in enumerate(queries):
        own = np.float32(0)
        for axis in range(asking.shape[1]):
            own += asking[row, axis] * asking[row, axis]
        limit = squares[query, last] - own
        # Most lists hold nothing nearer. This count vectorises, so it skips them quickly.
        nearer = np.int32(0)
        for other in range(len(norms)):
            nearer = np.int32(nearer + np.int32(products[row, other] + norms[other] < limit))
        if not nearer:
            continue
        for other in range(len(norms)):
            if products[row, other] + norms[other] < limit and first + other != query:
                place = last
                square = products[row, other] + norms[other] + own
                while place and square < squares[query, place - 1]:
                    squares[query, place] = squares[query, place - 1]
                    found[query, place] = found[query, place - 1]
                    place -= 1
                squares[query, place] = square
                found[query, place] = first + other
                limit = squares[query, last] - own
