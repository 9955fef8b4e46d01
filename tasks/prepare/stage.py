"""Stage 1: from raw counts to the matrices that every method shares."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from scsweep.cohort.counts import Counts
from scsweep.methods.contract import Data, Input

from .components import components
from .filters import kept_cells
from .kernels import Values, moments, row_sums, submatrix, transformed, z_scores
from .recipe import Recipe
from .selection import Selector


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
    notes: tuple[str, ...] = ()
    """What the selection of features left out, for the user."""

    @classmethod
    def without_counts(cls, n_cells: int) -> Prepared:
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


def prepare(raw: Counts, modality: str, recipe: Recipe, batches: np.ndarray | None = None) -> Prepared:
    """Filter, normalise, select features and reduce. `recipe` is resolved for the modality.

    `batches` has a code for each of the file's cells, and is read only under `features_by_batch`.
    """
    matrix = raw.matrix
    cells = kept_cells(raw, modality, recipe)
    of_counts = moments(matrix, cells)
    detected = np.where(of_counts.detected >= recipe.min_cells, of_counts.detected, 0)
    kept = np.flatnonzero(detected)

    depth = row_sums(matrix, detected > 0, binary=modality == "atac")
    rarity = len(cells) / np.maximum(detected, 1)
    lognorm_values = _lognorm_values(depth, rarity, modality, recipe)
    selector = Selector(raw, recipe, cells, kept, of_counts, lognorm_values)
    selected = selector.select(modality, batches)

    counts = submatrix(matrix, cells, selected)
    lognorm = normalised(counts, depth[cells], modality, recipe, rarity[selected])
    unselected_detected = detected.copy()
    unselected_detected[selected] = 0
    return Prepared(
        modality=modality,
        cells=cells,
        unselected_detected=unselected_detected,
        features=raw.features[selected],
        counts=counts,
        lognorm=lognorm,
        pcs=np.ascontiguousarray(_reduced(lognorm, modality, recipe)),
        depth=depth[cells],
        clip=recipe.clip,
        n_cells_read=matrix.shape[0],
        notes=tuple(selector.notes),
    )


def _reduced(lognorm: sparse.csr_matrix, modality: str, recipe: Recipe) -> np.ndarray:
    if modality == "rna":
        # The background is the same in every cell, so centring would remove it anyway.
        shifted, _background = z_scores(lognorm, recipe.clip)
        return components(shifted, recipe.n_pcs, centre=True)
    # The first LSI component follows sequencing depth.
    return components(lognorm, recipe.n_pcs + 1, centre=False)[:, 1:]


def normalised(
    counts: sparse.csr_matrix, depth: np.ndarray, modality: str, recipe: Recipe, rarity: np.ndarray
) -> sparse.csr_matrix:
    """`lognorm` of any cells and features. A feature's `rarity` is 1 over the share of kept cells that have it."""
    return transformed(counts, _lognorm_values(depth, rarity, modality, recipe))


def _lognorm_values(depth: np.ndarray, rarity: np.ndarray, modality: str, recipe: Recipe) -> Values:
    by_row = np.divide(recipe.target_sum, depth, out=np.zeros(len(depth)), where=depth > 0)
    by_column = rarity if modality == "atac" else np.ones(len(rarity))
    return Values(by_row, by_column, np.full(len(rarity), np.inf), binary=modality == "atac", log1p=True)
