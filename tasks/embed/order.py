"""The order in which methods get their cells.

Files are often sorted by cell type, so a cell's position would give its label away.
"""

import numpy as np

from scsweep.util.blocks import take_rows

# Not 0, whose permutation breaks the ties between neighbours when embeddings are scored.
_SEED = 20_250_101


def shuffled_rows(n_cells: int) -> np.ndarray:
    """The same for every method and seed."""
    return np.random.default_rng(_SEED).permutation(n_cells)


def in_file_order(embedding: np.ndarray) -> np.ndarray:
    """Undo `shuffled_rows`."""
    return take_rows(embedding, np.argsort(shuffled_rows(len(embedding))))
