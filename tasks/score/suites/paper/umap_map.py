"""UMAP's layout (McInnes et al. 2018): the objective, start and schedule of umap-learn's seeded default."""

import warnings
from functools import cache

import numba
import numpy as np
from scipy import sparse
from scipy.optimize import curve_fit
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist
from sklearn.manifold import spectral_embedding

from scsweep.util.compiling import cached_njit

_EPOCHS = 500
_NEGATIVES = 5
_MAX_FORCE = 4
_EDGES_PER_BLOCK = 64
# Forces are tabulated by the leading bits of the squared distance as a float32: steps of 0.8% at most.
_DROPPED_BITS = 16


def umap_map(points: np.ndarray, graph: sparse.csr_matrix, min_dist: float, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    # An edge too weak to be drawn in any epoch is dropped.
    graph = sparse.csr_matrix(graph.multiply(graph >= graph.max() / _EPOCHS), dtype=np.float64)
    start = _spectral_start(points, graph, rng)
    start = start * 10 / np.abs(start).max() + rng.normal(0, 1e-4, start.shape)
    layout = np.ascontiguousarray(10 * (start - start.min(axis=0)) / np.ptp(start, axis=0), dtype=np.float32)
    edges = graph.tocoo()
    # Shuffled, so that neighbouring updates touch different cells and the processor overlaps them.
    order = rng.permutation(edges.nnz)
    ends = np.column_stack([edges.row, edges.col]).astype(np.uint32)[order]
    rates = (edges.data / edges.data.max())[order]
    _optimise(layout, ends, rates, *_force_tables(min_dist), rng.integers(2**63, dtype=np.uint64))
    return layout


def _spectral_start(points: np.ndarray, graph: sparse.csr_matrix, rng: np.random.Generator) -> np.ndarray:
    """Each connected component's Laplacian eigenmap, placed so that components do not overlap."""
    count, component = connected_components(graph, directed=False)
    if count == 1:
        return _eigenmap(graph, rng)
    members = [np.flatnonzero(component == label) for label in range(count)]
    if count <= 4:
        axes = np.eye(2)[: (count + 1) // 2]
        centres = np.vstack([axes, -axes])[:count]
    else:
        centroids = np.array([points[cells].mean(axis=0) for cells in members])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Distant components have no affinity, which is expected.
            affinity = np.exp(-cdist(centroids, centroids, "sqeuclidean"))
            centres = spectral_embedding(affinity, n_components=2, random_state=int(rng.integers(2**31)))
    gaps = cdist(centres, centres)
    start = np.empty((len(points), 2))
    for cells, centre, gap in zip(members, centres, gaps, strict=True):
        local = _eigenmap(graph[cells][:, cells], rng)
        start[cells] = centre + local / np.abs(local).max() * gap[gap > 0].min() / 2
    return start


def _eigenmap(graph: sparse.csr_matrix, rng: np.random.Generator) -> np.ndarray:
    n = graph.shape[0]
    if n < 4:
        return rng.uniform(-1, 1, (n, 2))
    scale = sparse.diags(1 / np.sqrt(graph @ np.ones(n)))
    normalised = scale @ graph @ scale
    if n < 200:
        vectors = np.linalg.eigh(normalised.toarray())[1]
    else:
        vectors = eigsh(normalised, 3, which="LA", v0=rng.normal(size=n), ncv=max(20, int(n**0.5)), tol=1e-4)[1]
    # The last eigenvector only reflects the cells' degrees.
    return vectors[:, [-2, -3]]


@cache
def _force_tables(min_dist: float) -> tuple[np.ndarray, np.ndarray]:
    """Attraction and repulsion per unit of displacement, for the curve 1 / (1 + a d^2b)."""
    distance = np.linspace(0, 3, 300)
    target = np.exp(-np.maximum(distance - min_dist, 0))
    (a, b), _ = curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), distance, target)
    finite = np.arange(np.float32(np.inf).view(np.uint32) >> _DROPPED_BITS, dtype=np.uint32)
    # Each entry is computed at the middle of the range of squared distances that it serves.
    middles = (finite << _DROPPED_BITS) | (1 << (_DROPPED_BITS - 1))
    squared = middles.view(np.float32).astype(np.float64)
    similarity = 1 / (1 + a * squared**b)
    attraction = -2 * a * b * squared ** (b - 1) * similarity
    repulsion = 2 * b * similarity / (0.001 + squared)
    return attraction.astype(np.float32), repulsion.astype(np.float32)


@numba.njit(inline="always", fastmath=True)
def _force(layout: np.ndarray, i: int, j: int, table: np.ndarray, step: np.float32) -> tuple[np.floating, np.floating]:
    dx, dy = layout[i, 0] - layout[j, 0], layout[i, 1] - layout[j, 1]
    squared = np.float32(dx * dx + dy * dy)
    strength = table[np.uint32(squared.view(np.uint32) >> _DROPPED_BITS)]
    limit = np.float32(_MAX_FORCE)
    return step * min(max(strength * dx, -limit), limit), step * min(max(strength * dy, -limit), limit)


@cached_njit(nogil=True, fastmath=True)
def _optimise(
    layout: np.ndarray,
    ends: np.ndarray,
    rates: np.ndarray,
    attraction: np.ndarray,
    repulsion: np.ndarray,
    state: np.uint64,
) -> None:
    n = np.uint64(len(layout))
    due = np.empty(len(rates) + 1, np.uint32)
    for epoch in range(1, _EPOCHS):
        step = np.float32(1 - (epoch - 1) / _EPOCHS)
        # An edge is drawn in a share of the epochs equal to its weight.
        n_due = 0
        for edge in range(len(rates)):
            due[n_due] = edge
            n_due += int(epoch * rates[edge]) - int((epoch - 1) * rates[edge])
        for first in range(0, n_due, _EDGES_PER_BLOCK):
            block = due[first : min(first + _EDGES_PER_BLOCK, n_due)]
            for edge in block:
                i, j = ends[edge, 0], ends[edge, 1]
                dx, dy = _force(layout, i, j, attraction, step)
                layout[i, 0] += dx
                layout[i, 1] += dy
                layout[j, 0] -= dx
                layout[j, 1] -= dy
            for _ in range(_NEGATIVES):
                for edge in block:
                    # Knuth's 64-bit linear congruential generator; its high bits pick a cell.
                    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                    i = ends[edge, 0]
                    other = ((state >> np.uint64(32)) * n) >> np.uint64(32)
                    dx, dy = _force(layout, i, other, repulsion, step)
                    layout[i, 0] += dx
                    layout[i, 1] += dy
