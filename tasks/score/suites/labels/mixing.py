"""Batch mixing within labels: which labels can show it, and BRAS (Rautenstrauch and Ohler 2025)."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from scsweep.tasks.score.declaration import Undefined
from scsweep.tasks.score.inputs import dense_codes, members
from scsweep.tasks.score.sampling import MIN_CELLS

UNMIXABLE = Undefined(f"no label has {MIN_CELLS} cells and two batches")


def mixable_labels(
    labels: np.ndarray, batches: np.ndarray, min_cells: int = MIN_CELLS
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The cells of each label that spans batches, and their batches numbered from 0."""
    for cells in members(labels):
        own_batches = dense_codes(batches[cells])
        if len(cells) >= min_cells and own_batches.max() > 0:
            yield cells, own_batches


def class_totals(classes: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """Cells × classes: the total weight of each class around a cell. Both arguments are cells × neighbours."""
    cells = np.repeat(np.arange(len(classes)), classes.shape[1])
    return sparse.csr_array((weights.ravel(), (cells, classes.ravel())))


def bras(points: np.ndarray, labels: np.ndarray, batches: np.ndarray) -> float | Undefined:
    """A mean cosine distance is one product with a sum of unit vectors, so no pair is visited."""
    norms = np.linalg.norm(points, axis=1)
    pointing = norms > 1e-12  # A cell at the origin has no direction.
    if not pointing.any():
        return Undefined("every cell is at the origin")
    directions = points[pointing] / norms[pointing, None]
    scores = []
    for cells, batch in mixable_labels(labels[pointing], batches[pointing], min_cells=1):
        sizes = np.bincount(batch)
        if len(sizes) == len(cells):
            continue
        unit = directions[cells]
        sums = np.array([unit[part].sum(axis=0) for part in members(batch)])
        same = np.einsum("ij,ij->i", unit, sums[batch])  # The sum of cosines with the cell's own batch.
        size = sizes[batch]
        within = 1 - (same - 1) / np.maximum(size - 1, 1)
        between = 1 - (unit @ sums.sum(axis=0) - same) / (len(cells) - size)
        larger = np.maximum(within, between)
        # A silhouette of 0/0, or of a cell alone in its batch, counts as 0.
        defined = (size > 1) & (larger > 1e-10)
        silhouettes = np.abs(between - within)[defined] / larger[defined]
        scores.append(1 - silhouettes.sum() / len(cells))
    return float(np.mean(scores)) if scores else Undefined("no label has two batches and more cells than batches")
