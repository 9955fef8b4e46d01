"""Cell graphs: symmetric, sparse, with self-loops, and all of the same mean degree.

Each alternative orders its candidate edges and keeps as many as the default graph has.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from .neighbour_search import nearest_neighbours

_MIN_JACCARD = 1 / 15
_WIDEST_SEARCH = 32
"""In multiples of n_neighbors."""
_DEGREE_TOLERANCE = 0.1
_EDGES_PER_BLOCK = 100_000


def knn_graph(points: np.ndarray, n_neighbors: int) -> sparse.csr_matrix:
    """The union of each cell's Euclidean neighbours, binary, with self-loops."""
    _, indices = nearest_neighbours(points, min(n_neighbors, len(points) - 1))
    directed = _neighbourhoods(indices, bool)
    graph = (directed + directed.T).astype(np.float32)
    graph.sort_indices()
    return graph


def _neighbourhoods(indices: np.ndarray, dtype: type) -> sparse.csr_matrix:
    """Row i has a 1 for cell i and for each of its neighbours."""
    n = len(indices)
    members = np.column_stack([np.arange(n), indices])
    starts = np.arange(n + 1) * members.shape[1]
    return sparse.csr_matrix((np.ones(members.size, dtype), members.ravel(), starts))


def cell_graph(kind: str, points: np.ndarray, n_neighbors: int) -> sparse.csr_matrix:
    default = knn_graph(points, n_neighbors)
    if kind == "knn":
        return default
    n = len(points)
    k = min(n_neighbors, n - 1)
    wanted = (default.nnz - n) // 2
    alternative = _ALTERNATIVES[kind]
    width = int(np.ceil(alternative.first_width * k))
    widest = min(_WIDEST_SEARCH * k, n - 1)
    searched = normalize(points) if kind == "cosine" else points
    while True:
        distances, indices = nearest_neighbours(searched, min(width, widest))
        edges = alternative.candidates(_Neighbours(indices, distances), k)
        if len(edges.low) >= wanted or width >= widest:
            break
        width = int(np.ceil(width * alternative.growth))
    if len(edges.low) < (1 - _DEGREE_TOLERANCE) * wanted:
        raise ValueError(
            f"The {kind} graph has only {len(edges.low) / wanted:.0%} of the kNN graph's edges among "
            f"{widest} neighbours, so the two cannot be compared on this dataset."
        )
    best = np.lexsort((edges.distance, edges.cost))[:wanted]
    weights = np.ones(len(best)) if edges.weight is None else edges.weight[best]
    upper = sparse.csr_matrix((weights, (edges.low[best], edges.high[best])), shape=(n, n))
    graph = sparse.csr_matrix(upper + upper.T + sparse.identity(n), dtype=np.float32)
    graph.sort_indices()
    return graph


def graph_notes(graph: sparse.csr_matrix) -> dict[str, float]:
    degrees = np.diff(graph.indptr) - 1
    return {"graph_mean_degree": float(degrees.mean()), "graph_isolated_share": float((degrees == 0).mean())}


@dataclass(frozen=True)
class _Edges:
    """Undirected candidates. Those of lowest cost are kept; distance breaks ties."""

    low: np.ndarray
    high: np.ndarray
    distance: np.ndarray
    cost: np.ndarray
    weight: np.ndarray | None = None


@dataclass(frozen=True)
class _Neighbours:
    indices: np.ndarray
    distances: np.ndarray

    def pairs(self, *, mutual: bool = False) -> _Edges:
        """Pairs where either cell lists the other, or both do. The cost is the least k at which they would."""
        n = len(self.indices)
        # Rank-major, so that a stable sort puts the nearer of a pair's two listings first.
        cell = np.arange(n)
        other = self.indices.T
        codes = (np.minimum(cell, other) * n + np.maximum(cell, other)).ravel()
        order = np.argsort(codes, kind="stable")
        second_listing = np.diff(codes[order], prepend=-1) == 0
        chosen = order[second_listing] if mutual else order[~second_listing]
        low, high = np.divmod(codes[chosen], n)
        rank, lister = np.divmod(chosen, n)
        return _Edges(low, high, distance=self.distances[lister, rank], cost=rank)


def _union(neighbours: _Neighbours, k: int) -> _Edges:
    return neighbours.pairs()


def _mutual(neighbours: _Neighbours, k: int) -> _Edges:
    return neighbours.pairs(mutual=True)


def _shared(neighbours: _Neighbours, k: int) -> _Edges:
    """Weighted by the Jaccard overlap of the two neighbourhoods, each with its own cell."""
    edges = neighbours.pairs()
    sets = _neighbourhoods(neighbours.indices, np.float32)
    sets.sort_indices()
    set_size = neighbours.indices.shape[1] + 1
    common = np.empty(len(edges.low), int)
    for start in range(0, len(common), _EDGES_PER_BLOCK):
        block = slice(start, start + _EDGES_PER_BLOCK)
        common[block] = sets[edges.low[block]].multiply(sets[edges.high[block]]).getnnz(axis=1)
    jaccard = common / (2 * set_size - common)
    keep = jaccard >= _MIN_JACCARD
    return _Edges(edges.low[keep], edges.high[keep], edges.distance[keep], cost=-jaccard[keep], weight=jaccard[keep])


def _gaussian(neighbours: _Neighbours, k: int) -> _Edges:
    """Each cell's bandwidth is the distance to its k-th neighbour; one for all would isolate most cells."""
    edges = neighbours.pairs()
    bandwidth = neighbours.distances[:, k - 1]
    scale = bandwidth[edges.low] * bandwidth[edges.high]
    # A bandwidth of 0 keeps a cell's duplicates and nothing else.
    without_scale = np.where(edges.distance > 0, np.inf, 0)
    exponent = np.divide(edges.distance**2, scale, out=without_scale, where=scale > 0)
    return _Edges(edges.low, edges.high, edges.distance, cost=exponent, weight=np.exp(-exponent))


@dataclass(frozen=True)
class _Alternative:
    candidates: Callable[[_Neighbours, int], _Edges]
    first_width: float
    """Neighbours in the first search, in multiples of k."""
    growth: float
    """The factor by which the search widens while there are too few candidates."""


_ALTERNATIVES = {
    "cosine": _Alternative(_union, first_width=2, growth=2),
    # It starts above k so that it differs from the default in its edges, not only in its weights.
    "snn": _Alternative(_shared, first_width=1.2, growth=1.2),
    "mutual": _Alternative(_mutual, first_width=4, growth=2),
    "gaussian": _Alternative(_gaussian, first_width=3, growth=2),
}
