"""Stage 1: from raw counts to the matrices that every method shares."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, svds

from ..cohort.counts import Counts
from ..cohort.dataset import DatasetError
from ..methods.contract import Data, Input
from .settings import Recipe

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

    def all_counts(self) -> sparse.csr_matrix:
        assert self.raw is not None
        return self.raw.matrix[self.cells]

    def data(self, form: Input, batches: np.ndarray | None = None) -> Data:
        """A copy that a method is free to change."""
        features = self.features
        if form == "all_counts":
            assert self.raw is not None
            matrix, features = self.all_counts(), self.raw.features
        elif form == "scaled":
            shifted, background = _scaled(self.lognorm, self.clip)
            matrix = shifted.astype(np.float32).toarray()
            matrix += background.astype(np.float32)
        else:
            matrix = getattr(self, form).copy()
        batches = None if batches is None else batches.copy()
        return Data(matrix, self.pcs.copy(), self.modality, features.copy(), batches, self.depth.copy())


def prepare(raw: Counts, modality: str, recipe: Recipe) -> Prepared:
    """Filter, normalise, select features and reduce. `recipe` is resolved for the modality."""
    assert recipe.n_features is not None
    cells = kept_cells(raw, modality, recipe)
    counts = raw.matrix[cells]
    detected = np.bincount(counts.indices, minlength=counts.shape[1])
    kept = np.flatnonzero(detected >= recipe.min_cells)
    n_selected = min(recipe.n_features, int(_MAX_SELECTED_SHARE * len(kept)))
    if n_selected < 5:
        raise DatasetError(f"Only {len(kept)} features are seen in at least {recipe.min_cells} cells. Lower min_cells.")
    counts = counts[:, kept]
    depth = _totals(counts if modality == "rna" else counts.sign())
    lognorm = normalised(counts, depth, modality, recipe)
    if modality == "atac":
        variability = _moments(lognorm)[1]
    else:
        variability = _seurat_v3_variance(counts) if recipe.selection == "seurat_v3" else _seurat_dispersion(lognorm)
    selected = np.sort(np.argsort(-variability, kind="stable")[:n_selected])
    counts, lognorm = counts[:, selected], lognorm[:, selected]
    if modality == "rna":
        pcs = _components(_scaled(lognorm, recipe.clip)[0], recipe.n_pcs, centre=True)
    else:
        # The first LSI component follows sequencing depth.
        pcs = _components(lognorm.astype(np.float64), recipe.n_pcs + 1, centre=False)[:, 1:]
    pcs = np.ascontiguousarray(pcs - pcs.mean(axis=0), dtype=np.float32)
    features, n_read = raw.features[kept[selected]], raw.matrix.shape[0]
    detected[detected < recipe.min_cells] = detected[kept[selected]] = 0
    return Prepared(modality, cells, detected, features, counts, lognorm, pcs, depth, recipe.clip, n_read)


def normalised(counts: sparse.csr_matrix, depth: np.ndarray, modality: str, recipe: Recipe) -> sparse.csr_matrix:
    """`lognorm` of any features of all the kept cells."""
    values = (counts.data if modality == "rna" else 1) / np.repeat(depth, np.diff(counts.indptr))
    values *= recipe.target_sum
    if modality == "atac":
        values *= counts.shape[0] / np.bincount(counts.indices)[counts.indices]
    return _with_values(counts, np.log1p(values, out=values).astype(np.float32))


def cell_filters(raw: Counts, modality: str, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """Which cells have enough features, and which few enough mitochondrial counts."""
    assert recipe.min_features is not None
    share = raw.matrix @ raw.mitochondrial.astype(np.float64)
    healthy = 100 * share <= 100 * recipe.max_mito * _totals(raw.matrix)
    return np.diff(raw.matrix.indptr) >= recipe.min_features, healthy | (modality != "rna")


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


def _totals(matrix: sparse.csr_matrix) -> np.ndarray:
    return matrix @ np.ones(matrix.shape[1])


def _with_values(matrix: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def _column_sums(matrix: sparse.csr_matrix, values: np.ndarray) -> np.ndarray:
    return np.bincount(matrix.indices, weights=values, minlength=matrix.shape[1])


def _moments(matrix: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    """Mean and unbiased variance of each feature."""
    n = matrix.shape[0]
    mean = _column_sums(matrix, matrix.data) / n
    return mean, _squared_deviations(matrix, matrix.data, mean) / (n - 1)


def _squared_deviations(matrix: sparse.csr_matrix, values: np.ndarray, mean: np.ndarray) -> np.ndarray:
    zeros = matrix.shape[0] - np.bincount(matrix.indices, minlength=matrix.shape[1])
    return _column_sums(matrix, (values - mean[matrix.indices]) ** 2) + zeros * mean**2


def _seurat_v3_variance(counts: sparse.csr_matrix) -> np.ndarray:
    """Variance of each gene's counts, standardised by the mean-variance trend and capped at √n."""
    from skmisc.loess import loess

    n = counts.shape[0]
    mean, variance = _moments(counts)
    varies = variance > 0
    # On too few distinct means, loess is singular and can crash the process.
    if len(np.unique(mean[varies])) < 10:
        raise DatasetError("Too few genes vary between cells to select any. Check that this is a full matrix.")
    trend = loess(np.log10(mean[varies]), np.log10(variance[varies]), span=0.3, degree=2)
    try:
        trend.fit()
    except ValueError as error:
        raise DatasetError(
            f"The genes' mean-variance trend cannot be fitted ({error}): too many have the same few counts. "
            "Raise min_cells."
        ) from None
    expected = np.ones(len(mean))
    expected[varies] = 10**trend.outputs.fitted_values
    capped = np.minimum(counts.data, (mean + np.sqrt(n * expected))[counts.indices])
    return _squared_deviations(counts, capped, mean) / ((n - 1) * expected)


def _seurat_dispersion(lognorm: sparse.csr_matrix) -> np.ndarray:
    """Each gene's log variance-to-mean ratio, as a z-score among the genes in its bin of mean expression."""
    mean, variance = _moments(lognorm.astype(np.float64).expm1())
    dispersion = pd.Series(np.log(np.where(variance > 0, variance / mean, np.nan)))
    bins = dispersion.groupby(pd.cut(np.log1p(mean), 20, labels=False))
    # A gene that is alone in its bin scores 1.
    scores = ((dispersion - bins.transform("mean")) / bins.transform("std")).mask(bins.transform("count") == 1, 1)
    return scores.where(dispersion.notna()).fillna(-np.inf).to_numpy()


def _scaled(lognorm: sparse.csr_matrix, clip: float) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Clipped z-scores as a sparse matrix plus one row to add to all, so that no dense copy is needed."""
    mean, variance = _moments(lognorm)
    spread = np.where(variance > 0, np.sqrt(variance), 1)
    background = np.clip(-mean / spread, -clip, clip)
    columns = lognorm.indices
    values = np.clip((lognorm.data - mean[columns]) / spread[columns], -clip, clip) - background[columns]
    return _with_values(lognorm, values), background


def _components(matrix: sparse.csr_matrix, n: int, *, centre: bool) -> np.ndarray:
    """Cell scores on the leading singular vectors, each signed so that its largest loading is positive."""
    mean = np.asarray(matrix.mean(axis=0)).ravel() if centre else np.zeros(matrix.shape[1])
    transposed = matrix.T

    def forward(v: np.ndarray) -> Any:
        return matrix @ v - mean @ v

    def backward(u: np.ndarray) -> Any:
        return transposed @ u - np.multiply.outer(mean, u.sum(axis=0))

    operator = LinearOperator(matrix.shape, forward, backward, forward, np.float64, backward)
    start = np.random.default_rng(0).standard_normal(min(matrix.shape))
    u, singular, vt = svds(operator, k=min(n, min(matrix.shape) - 1), v0=start, tol=1e-4)
    signs = np.sign(vt[np.arange(len(vt)), np.abs(vt).argmax(axis=1)])
    return (u * singular * signs)[:, np.argsort(-singular)]
