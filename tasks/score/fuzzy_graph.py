"""UMAP's weighted neighbour graph (McInnes et al. 2018), which Leiden and the UMAP layout share."""

import numpy as np
from scipy import sparse


def fuzzy_graph(indices: np.ndarray, distances: np.ndarray) -> sparse.csr_matrix:
    """From each cell's nearest others: one fewer than scanpy's `n_neighbors`, which counts the cell itself."""
    n = len(indices)
    k = indices.shape[1] + 1
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    excess = np.maximum(distances - nearest[:, None], 0)
    bandwidth = np.maximum(_bandwidths(excess, np.log2(k)), 1e-3 * distances.sum(axis=1) / k)
    weights = np.exp(-excess / bandwidth[:, None]).astype(np.float32)
    directed = sparse.csr_matrix((weights.ravel(), indices.ravel(), np.arange(n + 1) * (k - 1)), shape=(n, n))
    graph = sparse.csr_matrix(directed + directed.T - directed.multiply(directed.T))
    graph.eliminate_zeros()
    graph.sort_indices()
    return graph


def _bandwidths(excess: np.ndarray, total: float) -> np.ndarray:
    """Bisect, for all cells at once, until each cell's weights sum to `total`."""
    low, high = np.zeros(len(excess)), np.full(len(excess), np.inf)
    guess = np.ones(len(excess))
    for _ in range(64):
        error = np.exp(-excess / guess[:, None]).sum(axis=1) - total
        unsettled = np.abs(error) >= 1e-5
        if not unsettled.any():
            break
        high = np.where(error > 0, guess, high)
        low = np.where(error > 0, low, guess)
        next_guess = np.where(np.isinf(high), 2 * guess, (low + high) / 2)
        guess = np.where(unsettled, next_guess, guess)
    return guess
