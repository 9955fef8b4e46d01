"""Leading singular vectors of a sparse matrix, to convergence, by the block Lanczos method."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from scipy import linalg, sparse

from scsweep.util.simd import LANES, add_scaled

from .kernels import arrays, moments

_TOLERANCE = 1e-6
"""Of each residual, relative to its eigenvalue."""
_ROWS_PER_SUM = 2048
_SUMS = 4
_FIRST_CHECK = 3
"""In multiples of the vectors wanted."""


def components(matrix: sparse.csr_matrix, n: int, *, centre: bool) -> np.ndarray:
    """Cell scores on the leading singular vectors, each signed so that its largest loading is positive."""
    width, rows = matrix.shape[1], arrays(matrix)
    mean = np.zeros(-(-width // LANES) * LANES)
    if centre:
        mean[:width] = moments(matrix).mean

    def gram(block: np.ndarray) -> np.ndarray:
        return _gram_product(*rows, np.ascontiguousarray(block.T), (block @ mean).astype(np.float32)).T

    loadings = _leading_eigenvectors(gram, len(mean), min(n, min(matrix.shape) - 1))[:, :width]
    loadings *= np.sign(loadings[np.arange(len(loadings)), np.abs(loadings).argmax(axis=1)])[:, None]
    scores = matrix @ loadings.T
    scores -= scores.mean(axis=0, dtype=np.float64).astype(np.float32)
    return scores


def _leading_eigenvectors(product: Callable[[np.ndarray], np.ndarray], size: int, n: int) -> np.ndarray:
    """As rows. A pass over the matrix takes eight vectors in little more time than one."""
    rng, most = np.random.default_rng(0), min(size, LANES * max(500, n))
    basis, projected = np.empty((most, size), np.float32), np.zeros((most, most))
    block = _orthonormal(rng.standard_normal((LANES, size), np.float32))
    check = _FIRST_CHECK * n
    for end in range(LANES, most + 1, LANES):
        newest, known = slice(end - LANES, end), basis[:end]
        basis[newest] = block
        image = product(block).astype(np.float32)
        projected[newest, :end] = overlap = image @ known.T
        image -= overlap @ known
        if end >= check or end == most:
            values, vectors = linalg.eigh(projected[:end, :end], subset_by_index=(end - n, end - 1))
            last = vectors[newest]
            residuals = np.sqrt(np.abs(((image @ image.T) @ last * last).sum(axis=0)))
            if end == size or (residuals <= _TOLERANCE * np.maximum(values, 1e-4 * values[-1])).all():
                return vectors[:, ::-1].T.astype(np.float32) @ known
            check = end + end // 12
        # Where the matrix has no directions left, any new ones serve.
        spent = np.linalg.norm(image, axis=1) <= 1e-6 * np.abs(projected[newest, :end]).max()
        image[spent] = rng.standard_normal((spent.sum(), size))
        block = _orthonormal(image)
        while np.abs(overlap := block @ known.T).max() > 1e-6:
            block = _orthonormal(block - overlap @ known)
    raise FloatingPointError(f"The leading {n} components did not converge in {most} vectors.")


def _orthonormal(block: np.ndarray) -> np.ndarray:
    return linalg.qr(block.T, mode="economic")[0].T


@numba.njit(cache=True, nogil=True)
def _gram_product(starts: Any, columns: Any, data: Any, block: Any, mean_score: Any) -> np.ndarray:
    """Aᵀ(A·block − mean_score), reading each row of A once."""
    # In numba's own memory, no row of the copy straddles two cache lines.
    block, partial, total = block.copy(), np.zeros_like(block), np.zeros(block.shape)
    # Several sums, so that one addition need not wait for the last.
    sums, n_rows = np.empty((_SUMS, LANES), np.float32), len(starts) - 1
    for row in range(n_rows):
        sums[:] = 0
        for entry in range(starts[row], starts[row + 1]):
            add_scaled(sums, LANES * np.int64(entry % np.uint64(_SUMS)), data[entry], block, LANES * columns[entry])
        add_scaled(sums, 0, -1, mean_score, 0)
        for other in range(1, _SUMS):
            add_scaled(sums, 0, 1, sums, LANES * other)
        for entry in range(starts[row], starts[row + 1]):
            add_scaled(partial, LANES * columns[entry], data[entry], sums, 0)
        if (row + 1) % _ROWS_PER_SUM == 0 or row + 1 == n_rows:
            total += partial
            partial[:] = 0
    return total
