"""t-SNE's exact gradient, which on a few thousand cells is faster than the usual approximations."""

import numpy as np

from scsweep.util.compiling import cached_njit


@cached_njit(nogil=True, fastmath=True, error_model="numpy")
def tsne_gradient(x: np.ndarray, y: np.ndarray, indptr: np.ndarray, indices: np.ndarray, p: np.ndarray) -> np.ndarray:
    """A quarter of the KL divergence's gradient at the points (x, y), for affinities `p` in compressed rows."""
    n = len(x)
    one, zero = np.float32(1), np.float32(0)
    push_x, push_y = np.zeros(n, np.float32), np.zeros(n, np.float32)
    normaliser = np.float64(0)
    for i in range(n):
        xi, yi = x[i], y[i]
        sum_q = sum_x = sum_y = zero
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
