"""The squared error of sigmoid(z zᵀ) against a graph's adjacency, without the cells × cells matrix."""

import numpy as np
from numpy import ndarray as Array

from .compiled import exp, kernel

_CELLS_PER_BLOCK = 64


def adjacency_error_backward(
    starts: Array, sources: Array, to_z: Array, z: Array, _: Array, gradient: Array
) -> tuple[Array]:
    return (to_z * gradient,)


@kernel
def adjacency_error(starts: Array, sources: Array, to_z: Array, z: Array) -> Array:
    """Also adds the gradient to `to_z`. The matrix is symmetric, so each block of rows begins at the diagonal."""
    one = np.float32(1)
    total = 0.0
    for first in range(0, len(z), _CELLS_PER_BLOCK):
        own = z[first : first + _CELLS_PER_BLOCK]
        later = z[first:]
        slopes = own @ later.T  # The logits, each of which is then replaced by its gradient.
        target = np.zeros(len(later), np.float32)
        # A pair outside the diagonal block also stands for its mirror image.
        counted = np.full(len(later), one + one)
        counted[: len(own)] = 1
        for row in range(len(own)):
            for edge in range(starts[first + row], starts[first + row + 1]):
                if sources[edge] >= first:
                    target[sources[edge] - first] = 1
            row_total = np.float32(0)
            for other in range(len(later)):
                sigmoid = one / (one + exp(-slopes[row, other]))
                error = sigmoid - target[other]
                row_total += counted[other] * error * error
                slopes[row, other] = (counted[other] + counted[other]) * error * sigmoid * (one - sigmoid)
                target[other] = 0
            total += float(row_total)
        for part in (slopes @ later, slopes.T @ own):
            flat = to_z[first:].reshape(-1)
            added = part.reshape(-1)
            for place in range(len(added)):
                flat[place] += added[place]
    return np.full(1, total, np.float32)
