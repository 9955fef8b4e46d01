"""Working on an array that is too large to copy, a block of rows at a time."""

from collections.abc import Iterator

import numpy as np

BLOCK_BYTES = 2**26


def is_large(n_bytes: int) -> bool:
    return n_bytes > BLOCK_BYTES


def row_blocks(array: np.ndarray) -> Iterator[slice]:
    row_bytes = array.itemsize * array.shape[1]
    step = max(1, BLOCK_BYTES // row_bytes)
    for start in range(0, len(array), step):
        yield slice(start, start + step)
