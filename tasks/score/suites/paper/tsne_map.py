"""openTSNE, with an exact gradient that beats its approximations on a few thousand cells."""

from typing import Any

import numba
import numpy as np
from openTSNE import TSNE, initialization
from openTSNE.affinity import PerplexityBasedNN
from openTSNE.nearest_neighbors import PrecomputedNeighbors
from scipy.sparse import csr_matrix

from scsweep.tasks.score.pairwise import Pairwise


def tsne_map(geometry: Pairwise, perplexity: float, seed: int) -> np.ndarray:
    n, d = geometry.points.shape
    perplexity = min(perplexity, (n - 1) / 3)
    indices, distances = geometry.neighbours(int(3 * perplexity))
    # openTSNE's search for bandwidths has absolute tolerances, so it needs distances near 1.
    distances /= distances.mean() or 1
    affinities = PerplexityBasedNN(perplexity=perplexity, knn_index=PrecomputedNeighbors(indices, distances))
    start = initialization.pca(np.pad(geometry.points, ((0, 0), (0, max(0, 2 - d)))), random_state=seed)
    tsne = TSNE(negative_gradient_method=exact_gradient, random_state=seed)
    return np.array(tsne.fit(affinities=affinities, initialization=start))


def exact_gradient(embedding: np.ndarray, affinities: csr_matrix, **_: Any) -> tuple[float, np.ndarray]:
    """A quarter of the KL divergence's gradient, as openTSNE expects. The divergence is not computed."""
    x, y = np.array(embedding.T, dtype=np.float32, order="C")
    return np.nan, _gradient(x, y, affinities.indptr, affinities.indices, affinities.data)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _gradient(x: np.ndarray, y: np.ndarray, indptr: np.ndarray, indices: np.ndarray, p: np.ndarray) -> np.ndarray:
    n = len(x)
    one, zero = np.float32(1), np.float32(0)
    push_x, push_y = np.zeros(n, np.float32), np.zeros(n, np.float32)
    normaliser = np.float64(0)
    for i in range(n):
        xi, yi, sum_q, sum_x, sum_y = x[i], y[i], zero, zero, zero
        for j in range(i):  # Each pair once, in float32, so that the loop vectorises.
            dx, dy = xi - x[j], yi - y[j]
            q = one / (one + dx * dx + dy * dy)
            sum_q += q
            sum_x += q * q * dx
            sum_y += q * q * dy
            push_x[j] -= q * q * dx
            push_y[j] -= q * q * dy
        push_x[i], push_y[i] = sum_x, sum_y
        normaliser += 2 * sum_q
    gradient = np.empty((n, 2))
    for i in range(n):
        pull_x, pull_y = zero, zero
        # Unsigned indices spare the check for negative ones.
        for edge in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            other = np.uint32(indices[edge])
            dx, dy = x[i] - x[other], y[i] - y[other]
            pull = np.float32(p[edge]) / (one + dx * dx + dy * dy)
            pull_x += pull * dx
            pull_y += pull * dy
        gradient[i, 0] = pull_x - push_x[i] / normaliser
        gradient[i, 1] = pull_y - push_y[i] / normaliser
    return gradient
