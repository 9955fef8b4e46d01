"""Checking that what a method returned is an embedding."""

from typing import Any

import numpy as np
from scipy import sparse

from scsweep.errors import EmbeddingError
from scsweep.util.blocks import row_blocks


def varying_embedding(result: Any, n_cells: int) -> np.ndarray:
    embedding = checked_embedding(result, n_cells)
    if all((embedding[block] == embedding[0]).all() for block in row_blocks(embedding)):
        raise EmbeddingError("The embedding is constant: every cell is at the same point.")
    return embedding


def checked_embedding(result: Any, n_cells: int | None = None) -> np.ndarray:
    """`result` as a finite cells × dimensions array, float32 if it was and float64 otherwise."""
    array = as_matrix(result, n_cells)
    n_finite = sum(int(np.isfinite(array[block]).all(axis=1).sum()) for block in row_blocks(array))
    if n_bad := len(array) - n_finite:
        raise EmbeddingError(f"The embedding has NaN or infinite values in {n_bad} of {len(array)} cells.")
    return array


def as_matrix(result: Any, n_cells: int | None) -> np.ndarray:
    if sparse.issparse(result):
        result = result.toarray()
    elif hasattr(result, "detach"):
        result = result.detach().cpu().numpy()
    try:
        array = np.asarray(result)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise EmbeddingError(f"The embedding must be an array of real numbers, not {_kind(result)}.")
    if array.ndim != 2 or 0 in array.shape or n_cells not in (None, len(array)):
        raise EmbeddingError(
            f"The embedding has shape {array.shape}; it must be ({n_cells or 'cells'}, dimensions), a row per cell."
        )
    return np.ascontiguousarray(array, dtype=np.float32 if array.dtype == np.float32 else np.float64)


def _kind(value: Any) -> str:
    return f"an array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
