"""Leading singular vectors of a sparse matrix, to convergence, by the block Lanczos method."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse

from scsweep.util.compiling import cached_njit
from scsweep.util.numba_compat import LANES, add_scaled

from .kernels import arrays, moments

_TOLERANCE = 1e-6
"""Of each residual, relative to its eigenvalue."""
_ROWS_PER_SUM = 2048
_SUMS = 4
_FIRST_CHECK = 3
"""The size of the basis at the first test of convergence, in multiples of the vectors wanted."""


def components(matrix: sparse.csr_matrix, n: int, *, centre: bool) -> np.ndarray:
    """Cell scores on the leading singular vectors, each signed so that its largest loading is positive."""
    n = min(n, min(matrix.shape) - 1)
    width = matrix.shape[1]
    rows = arrays(matrix)
    # Padded with empty columns, so that a whole number of blocks spans the space.
    padded_width = math.ceil(width / LANES) * LANES
    mean = np.zeros(padded_width)
    if centre:
        mean[:width] = moments(matrix).mean

    def gram(block: np.ndarray) -> np.ndarray:
        return _gram_product(*rows, np.ascontiguousarray(block.T), (block @ mean).astype(np.float32)).T

    loadings = _leading_eigenvectors(gram, padded_width, n)[:, :width]
    largest = loadings[np.arange(len(loadings)), np.abs(loadings).argmax(axis=1)]
    loadings *= np.sign(largest)[:, None]
    scores = matrix @ loadings.T
    scores -= scores.mean(axis=0, dtype=np.float64).astype(np.float32)
    return scores


def _leading_eigenvectors(product: Callable[[np.ndarray], np.ndarray], size: int, n: int) -> np.ndarray:
    """As rows. The basis grows by `LANES` vectors at a time, which cost `product` little more than one does."""
    rng = np.random.default_rng(0)
    most = min(size, LANES * max(500, n))
    basis = np.empty((most, size), np.float32)
    projected = np.zeros((most, most))  # The matrix in that basis. Only its lower triangle is filled.
    block = _orthonormal(rng.standard_normal((LANES, size), np.float32))
    next_check = _FIRST_CHECK * n
    for end in range(LANES, most + 1, LANES):
        newest = slice(end - LANES, end)
        basis[newest] = block
        known = basis[:end]
        image = product(block).astype(np.float32)
        overlap = image @ known.T
        projected[newest, :end] = overlap
        image -= overlap @ known
        if end >= next_check or end == most:
            values, vectors = linalg.eigh(projected[:end, :end], subset_by_index=(end - n, end - 1))
            if end == size or _converged(values, vectors[newest], image):
                return vectors[:, ::-1].T.astype(np.float32) @ known
            next_check = end + end // 12
        # A matrix of low rank runs out of new directions. Random ones then continue the basis.
        exhausted = np.linalg.norm(image, axis=1) <= 1e-6 * np.abs(overlap).max()
        image[exhausted] = rng.standard_normal((exhausted.sum(), size))
        block = _orthonormal_to(known, image)
    raise FloatingPointError(f"The leading {n} components did not converge in {most} vectors.")


def _converged(values: np.ndarray, newest_weights: np.ndarray, remainder: np.ndarray) -> bool:
    """An eigenvector's residual is its weights on the newest block, times that block's image outside the basis."""
    squares = ((remainder @ remainder.T) @ newest_weights * newest_weights).sum(axis=0)
    # An eigenvalue near 0 cannot reach a relative tolerance in float32.
    scales = np.maximum(values, 1e-4 * values[-1])
    return bool((np.sqrt(np.abs(squares)) <= _TOLERANCE * scales).all())


def _orthonormal_to(basis: np.ndarray, block: np.ndarray) -> np.ndarray:
    while True:
        block = _orthonormal(block)
        overlap = block @ basis.T
        if not np.abs(overlap).max() > 1e-6:
            return block
        block = block - overlap @ basis


def _orthonormal(block: np.ndarray) -> np.ndarray:
    return linalg.qr(block.T, mode="economic")[0].T


@cached_njit(nogil=True)
def _gram_product(starts: Any, columns: Any, data: Any, block: Any, mean_score: Any) -> np.ndarray:
    """Aᵀ(A·block − mean_score), reading each row of A once."""
    # In numba's own memory, no row of the copy straddles two cache lines.
    block = block.copy()
    # Rows are summed in float32 for speed, and moved into float64 before the rounding error grows.
    partial = np.zeros_like(block)
    total = np.zeros(block.shape)
    # Several sums, so that one addition need not wait for the last.
    sums = np.empty((_SUMS, LANES), np.float32)
    n_rows = len(starts) - 1
    for row in range(n_rows):
        sums[:] = 0
        for entry in range(starts[row], starts[row + 1]):
            which_sum = np.int64(entry % np.uint64(_SUMS))
            add_scaled(sums, LANES * which_sum, data[entry], block, LANES * columns[entry])
        add_scaled(sums, 0, -1, mean_score, 0)
        for other in range(1, _SUMS):
            add_scaled(sums, 0, 1, sums, LANES * other)
        for entry in range(starts[row], starts[row + 1]):
            add_scaled(partial, LANES * columns[entry], data[entry], sums, 0)
        if (row + 1) % _ROWS_PER_SUM == 0 or row + 1 == n_rows:
            total += partial
            partial[:] = 0
    return total
