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
    n = len(points)
    members = np.column_stack([np.arange(n), nearest_neighbours(points, min(n_neighbors, n - 1))[1]])
    directed = sparse.csr_matrix((np.ones(members.size, bool), members.ravel(), np.arange(n + 1) * members.shape[1]))
    graph = (directed + directed.T).astype(np.float32)
    graph.sort_indices()
    return graph


def cell_graph(kind: str, points: np.ndarray, n_neighbors: int) -> sparse.csr_matrix:
    default = knn_graph(points, n_neighbors)
    if kind == "knn":
        return default
    n, k = len(points), min(n_neighbors, len(points) - 1)
    wanted = (default.nnz - n) // 2
    candidates, first_width, growth = _ALTERNATIVES[kind]
    width, widest = int(np.ceil(first_width * k)), min(_WIDEST_SEARCH * k, n - 1)
    searched = normalize(points) if kind == "cosine" else points
    while True:
        distances, indices = nearest_neighbours(searched, min(width, widest))
        edges = candidates(_Neighbours(indices, distances), k)
        if len(edges.low) >= wanted or width >= widest:
            break
        width = int(np.ceil(width * growth))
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
        other, cell = self.indices.T, np.arange(n)
        codes = (np.minimum(cell, other) * n + np.maximum(cell, other)).ravel()
        order = np.argsort(codes, kind="stable")
        repeated = np.diff(codes[order], prepend=-1) == 0
        chosen = order[repeated == mutual]
        low, high = np.divmod(codes[chosen], n)
        return _Edges(low, high, self.distances[chosen % n, chosen // n], chosen // n)


def _union(neighbours: _Neighbours, k: int) -> _Edges:
    return neighbours.pairs()


def _mutual(neighbours: _Neighbours, k: int) -> _Edges:
    return neighbours.pairs(mutual=True)


def _shared(neighbours: _Neighbours, k: int) -> _Edges:
    """Weighted by the Jaccard overlap of the two neighbourhoods, each with its own cell."""
    edges, n = neighbours.pairs(), len(neighbours.indices)
    members = np.column_stack([np.arange(n), neighbours.indices])
    size = members.shape[1]
    sets = sparse.csr_matrix((np.ones(members.size, np.float32), members.ravel(), np.arange(n + 1) * size))
    sets.sort_indices()
    blocks = (slice(start, start + _EDGES_PER_BLOCK) for start in range(0, len(edges.low), _EDGES_PER_BLOCK))
    common = np.concatenate([sets[edges.low[b]].multiply(sets[edges.high[b]]).getnnz(axis=1) for b in blocks])
    jaccard = common / (2 * size - common)
    keep = jaccard >= _MIN_JACCARD
    return _Edges(edges.low[keep], edges.high[keep], edges.distance[keep], -jaccard[keep], jaccard[keep])


def _gaussian(neighbours: _Neighbours, k: int) -> _Edges:
    """Each cell's bandwidth is the distance to its k-th neighbour; one for all would isolate most cells."""
    edges, bandwidth = neighbours.pairs(), neighbours.distances[:, k - 1]
    scale = bandwidth[edges.low] * bandwidth[edges.high]
    exponent = np.divide(edges.distance**2, scale, out=np.where(edges.distance > 0, np.inf, 0), where=scale > 0)
    return _Edges(edges.low, edges.high, edges.distance, exponent, np.exp(-exponent))


# Candidates, the first search's width in multiples of k, and its growth while candidates are too few.
# SNN starts above k so that it differs from the default in its edges, not only in its weights.
_ALTERNATIVES: dict[str, tuple[Callable[[_Neighbours, int], _Edges], float, float]] = {
    "cosine": (_union, 2, 2),
    "snn": (_shared, 1.2, 1.2),
    "mutual": (_mutual, 4, 2),
    "gaussian": (_gaussian, 3, 2),
}
