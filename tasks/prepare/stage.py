"""Stage 1: from raw counts to the matrices that every method shares."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from scsweep.cohort.counts import Counts
from scsweep.errors import DatasetError
from scsweep.methods.contract import Data, Input

from .components import components
from .kernels import Moments, Values, moments, row_sums, submatrix, transformed, z_scores
from .recipe import Recipe

MIN_CELLS = 50
_MAX_SELECTED_SHARE = 0.8


@dataclass(frozen=True)
class Prepared:
    """Kept cells × selected features. Nothing here says which type a cell is."""

    modality: str
    cells: np.ndarray
    """Rows of the file that passed the filters."""
    unselected_detected: np.ndarray
    """For each column of the file, the cells in which it is seen; 0 if it was selected or filtered out."""
    features: np.ndarray
    counts: sparse.csr_matrix
    lognorm: sparse.csr_matrix
    pcs: np.ndarray
    depth: np.ndarray
    clip: float
    n_cells_read: int
    stored: dict[str, Any] = field(default_factory=dict)
    """Entries of the file's `obsm`, unfiltered. Only the method that each one stands for sees it."""
    raw: Counts | None = None
    """The whole file, where some method asks for ``all_counts``."""

    @classmethod
    def without_counts(cls, n_cells: int) -> "Prepared":
        """For cells of which only embeddings are known. It has no features, and so no components."""
        no_features = sparse.csr_matrix((n_cells, 0), dtype=np.float32)
        return cls(
            modality="",
            cells=np.arange(n_cells),
            unselected_detected=np.empty(0, int),
            features=np.empty(0, str),
            counts=no_features,
            lognorm=no_features,
            pcs=no_features.toarray(),
            depth=np.zeros(n_cells),
            clip=np.inf,
            n_cells_read=n_cells,
        )

    def all_counts(self, rows: np.ndarray) -> sparse.csr_matrix:
        assert self.raw is not None
        return self.raw.matrix[self.cells[rows]]

    def data(self, form: Input, batches: np.ndarray | None = None, rows: np.ndarray | None = None) -> Data:
        """A copy that a method is free to change, of the cells in the order of `rows`."""
        rows = np.arange(len(self.cells)) if rows is None else rows
        features = self.features
        if form == "all_counts":
            assert self.raw is not None
            matrix = self.all_counts(rows)
            features = self.raw.features
        elif form == "scaled":
            shifted, background = z_scores(self.lognorm, self.clip)
            matrix = shifted[rows].toarray()
            matrix += background.astype(np.float32)
        else:
            matrix = getattr(self, form)[rows]
        batches = None if batches is None else batches[rows]
        return Data(matrix, self.pcs[rows], self.modality, features.copy(), batches, self.depth[rows])


def prepare(raw: Counts, modality: str, recipe: Recipe) -> Prepared:
    """Filter, normalise, select features and reduce. `recipe` is resolved for the modality."""
    assert recipe.n_features is not None
    matrix, cells = raw.matrix, kept_cells(raw, modality, recipe)
    of_counts = moments(matrix, cells)
    detected = np.where(of_counts.detected >= recipe.min_cells, of_counts.detected, 0)
    kept = np.flatnonzero(detected)
    n_selected = min(recipe.n_features, int(_MAX_SELECTED_SHARE * len(kept)))
    if n_selected < 5:
        raise DatasetError(f"Only {len(kept)} features are seen in at least {recipe.min_cells} cells. Lower min_cells.")
    depth = row_sums(matrix, detected > 0, binary=modality == "atac")
    rarity = len(cells) / np.maximum(detected, 1)
    lognorm_values = _lognorm_values(depth, rarity, modality, recipe)
    if modality == "atac":
        variability = moments(matrix, cells, lognorm_values).variance[kept]
    elif recipe.selection == "seurat_v3":
        variability = _seurat_v3_variance(matrix, cells, kept, of_counts)
    else:
        _, mean, variance = moments(matrix, cells, lognorm_values._replace(log1p=False))
        variability = _seurat_dispersion(mean[kept], variance[kept])
    selected = kept[np.sort(np.argsort(-variability, kind="stable")[:n_selected])]
    counts, depth = submatrix(matrix, cells, selected), depth[cells]
    lognorm = normalised(counts, depth, modality, recipe, rarity[selected])
    if modality == "rna":
        pcs = components(z_scores(lognorm, recipe.clip)[0], recipe.n_pcs, centre=True)
    else:
        # The first LSI component follows sequencing depth.
        pcs = components(lognorm, recipe.n_pcs + 1, centre=False)[:, 1:]
    features, pcs, detected[selected] = raw.features[selected], np.ascontiguousarray(pcs), 0
    return Prepared(modality, cells, detected, features, counts, lognorm, pcs, depth, recipe.clip, matrix.shape[0])


def normalised(
    counts: sparse.csr_matrix, depth: np.ndarray, modality: str, recipe: Recipe, rarity: np.ndarray
) -> sparse.csr_matrix:
    """`lognorm` of any cells and features. `rarity` is the kept cells over those that have each feature."""
    return transformed(counts, _lognorm_values(depth, rarity, modality, recipe))


def _lognorm_values(depth: np.ndarray, rarity: np.ndarray, modality: str, recipe: Recipe) -> Values:
    by_row = np.divide(recipe.target_sum, depth, out=np.zeros(len(depth)), where=depth > 0)
    by_column = rarity if modality == "atac" else np.ones(len(rarity))
    return Values(by_row, by_column, np.full(len(rarity), np.inf), binary=modality == "atac", log1p=True)


def cell_filters(raw: Counts, modality: str, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """Which cells have enough features, and which few enough mitochondrial counts."""
    assert recipe.min_features is not None
    rich = np.diff(raw.matrix.indptr) >= recipe.min_features
    if modality != "rna" or not raw.mitochondrial.any():
        return rich, np.ones_like(rich)
    share, total = (row_sums(raw.matrix, genes) for genes in (raw.mitochondrial, np.ones_like(raw.mitochondrial)))
    return rich, 100 * share <= 100 * recipe.max_mito * total


def kept_cells(raw: Counts, modality: str, recipe: Recipe) -> np.ndarray:
    n_cells, (rich, healthy) = raw.matrix.shape[0], cell_filters(raw, modality, recipe)
    if n_cells < MIN_CELLS:
        raise DatasetError(f"The file has {n_cells} cells, and a sweep needs {MIN_CELLS}. Use a larger dataset.")
    if rich.sum() < MIN_CELLS:
        raise DatasetError(
            f"Only {rich.sum()} of {n_cells} cells have at least {recipe.min_features} detected features "
            f"(the median is {np.median(np.diff(raw.matrix.indptr)):.0f}), and a sweep needs {MIN_CELLS}. "
            "Lower min_features."
        )
    if (rich & healthy).sum() < MIN_CELLS:
        raise DatasetError(
            f"Only {(rich & healthy).sum()} of {n_cells} cells also have at most {recipe.max_mito:.0%} mitochondrial "
            f"counts, and a sweep needs {MIN_CELLS}. Raise max_mito."
        )
    return np.flatnonzero(rich & healthy)


def _seurat_v3_variance(matrix: sparse.csr_matrix, cells: np.ndarray, genes: np.ndarray, plain: Moments) -> np.ndarray:
    """Variance of each gene's counts, standardised by the mean-variance trend and capped at √n."""
    from skmisc.loess import loess

    n, mean, variance = len(cells), plain.mean[genes], plain.variance[genes]
    varies = variance > 0
    # On too few distinct means, loess is singular and can crash the process.
    if len(np.unique(mean[varies])) < 10:
        raise DatasetError("Too few genes vary between cells to select any. Check that this is a full matrix.")
    trend = loess(np.log10(mean[varies]), np.log10(variance[varies]), span=0.3, degree=2)
    try:
        trend.fit()
    except ValueError:
        raise DatasetError(
            "The genes' mean-variance trend cannot be fitted: too many have the same few counts. Raise min_cells."
        ) from None
    expected = np.ones(len(mean))
    expected[varies] = 10**trend.outputs.fitted_values
    values = Values.plain(matrix)
    values.caps[genes] = mean + np.sqrt(n * expected)
    capped = moments(matrix, cells, values)
    # The deviations are from the mean before capping.
    return (capped.variance[genes] + n / (n - 1) * (capped.mean[genes] - mean) ** 2) / expected


def _seurat_dispersion(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Each gene's log variance-to-mean ratio, as a z-score among the genes in its bin of mean expression."""
    dispersion = pd.Series(np.log(np.where(variance > 0, variance / mean, np.nan)))
    bins = dispersion.groupby(pd.cut(np.log1p(mean), 20, labels=False))
    # A gene that is alone in its bin scores 1.
    scores = ((dispersion - bins.transform("mean")) / bins.transform("std")).mask(bins.transform("count") == 1, 1)
    return scores.where(dispersion.notna()).fillna(-np.inf).to_numpy()
