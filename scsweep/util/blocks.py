"""Working on an array that is too large to copy, a block of rows at a time."""

import tempfile
from collections.abc import Iterator

import numpy as np

from .cache import cache_folder, make_in_cache

BLOCK_BYTES = 2**26


def is_large(n_bytes: int) -> bool:
    return n_bytes > BLOCK_BYTES


def row_blocks(array: np.ndarray) -> Iterator[slice]:
    row_bytes = array.itemsize * array.shape[1]
    step = max(1, BLOCK_BYTES // row_bytes)
    for start in range(0, len(array), step):
        yield slice(start, start + step)


def take_rows(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``array[rows]``, where `rows` is a permutation. A large result is mapped from a file, so it takes no memory."""
    if array.ndim != 2 or not is_large(array.nbytes):
        return array[rows]
    # Not in the temporary folder, which is often held in memory. The file has no name, so nothing can leave it behind.
    with tempfile.TemporaryFile(dir=make_in_cache(cache_folder() / "jobs")) as file:
        for block in row_blocks(array):
            array[rows[block]].tofile(file)
        return np.asarray(np.memmap(file, array.dtype, "r", shape=array.shape))
