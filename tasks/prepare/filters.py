"""Which cells are kept."""

import numpy as np

from scsweep.cohort.counts import Counts
from scsweep.errors import DatasetError

from .kernels import row_sums
from .recipe import Recipe

MIN_CELLS = 50


def cell_filters(raw: Counts, modality: str, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """Which cells have enough features, and which few enough mitochondrial counts."""
    assert recipe.min_features is not None
    enough_features = np.diff(raw.matrix.indptr) >= recipe.min_features
    if modality != "rna" or not raw.mitochondrial.any():
        return enough_features, np.ones_like(enough_features)
    mitochondrial = row_sums(raw.matrix, raw.mitochondrial)
    total = row_sums(raw.matrix, np.ones_like(raw.mitochondrial))
    # In percent, so that a cell exactly at the limit is not lost to rounding.
    return enough_features, 100 * mitochondrial <= 100 * recipe.max_mito * total


def kept_cells(raw: Counts, modality: str, recipe: Recipe) -> np.ndarray:
    n_cells = raw.matrix.shape[0]
    if n_cells < MIN_CELLS:
        raise DatasetError(f"The file has {n_cells} cells, and a sweep needs {MIN_CELLS}. Use a larger dataset.")
    enough_features, low_mito = cell_filters(raw, modality, recipe)
    if enough_features.sum() < MIN_CELLS:
        raise DatasetError(
            f"Only {enough_features.sum()} of {n_cells} cells have at least {recipe.min_features} detected features "
            f"(the median is {np.median(np.diff(raw.matrix.indptr)):.0f}), and a sweep needs {MIN_CELLS}. "
            "Lower min_features."
        )
    kept = np.flatnonzero(enough_features & low_mito)
    if len(kept) < MIN_CELLS:
        raise DatasetError(
            f"Only {len(kept)} of {n_cells} cells also have at most {recipe.max_mito:.0%} mitochondrial "
            f"counts, and a sweep needs {MIN_CELLS}. Raise max_mito."
        )
    return kept
