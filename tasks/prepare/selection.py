"""Which features methods are given: the most variable, overall or within batches, or those that the user names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from scsweep.cohort.counts import Counts
from scsweep.errors import DatasetError

from .filters import MIN_CELLS
from .kernels import Moments, Values, moments
from .recipe import Recipe
from .variable_features import (
    by_batches_selecting,
    by_median_rank,
    most_variable,
    seurat_dispersion,
    seurat_v3_variance,
)

_MIN_FEATURES = 5
_MAX_SELECTED_SHARE = 0.8
_NAMES_SHOWN = 10


@dataclass
class Selector:
    raw: Counts
    recipe: Recipe
    cells: np.ndarray
    kept: np.ndarray
    """Columns of the file that passed the filter."""
    of_counts: Moments
    lognorm_values: Values
    notes: list[str] = field(default_factory=list)
    """What the selection left out, for the user."""

    def select(self, modality: str, batches: np.ndarray | None) -> np.ndarray:
        """Columns of the file, in order. `batches` has a code for each of the file's cells."""
        assert self.recipe.n_features is not None
        most = int(_MAX_SELECTED_SHARE * len(self.kept))
        if most < _MIN_FEATURES:
            raise DatasetError(
                f"Only {len(self.kept)} features are seen in at least {self.recipe.min_cells} cells. Lower min_cells."
            )
        if self.recipe.selected_genes is not None:
            return self._named(self.recipe.selected_genes, most)
        n = min(self.recipe.n_features, most)
        if modality == "atac":
            variance = moments(self.raw.matrix, self.cells, self.lognorm_values).variance
            return most_variable(self.kept, variance[self.kept], n)
        if self.recipe.features_by_batch and batches is not None:
            variability = self._variability_in_batches(batches[self.cells])
            if variability:
                order_of = by_median_rank if self.recipe.selection == "seurat_v3" else by_batches_selecting
                return self.kept[np.sort(order_of(np.array(variability), n)[:n])]
        return most_variable(self.kept, self._variability(self.cells, self.of_counts), n)

    def _variability(self, cells: np.ndarray, of_counts: Moments) -> np.ndarray:
        """Of each kept gene among these cells. A dispersion is NaN where none of them has the gene."""
        if self.recipe.selection == "seurat_v3":
            return seurat_v3_variance(self.raw.matrix, cells, self.kept, of_counts)
        _, mean, variance = moments(self.raw.matrix, cells, self.lognorm_values._replace(log1p=False))
        is_detected = of_counts.detected[self.kept] > 0
        genes = self.kept[is_detected]
        dispersion = np.full(len(self.kept), np.nan)
        dispersion[is_detected] = seurat_dispersion(mean[genes], variance[genes])
        return dispersion

    def _variability_in_batches(self, batches: np.ndarray) -> list[np.ndarray]:
        """A row for each batch in which genes can be ranked. Cells without a batch count as one more."""
        codes = np.unique(batches)
        if len(codes) < 2:
            return []
        rows = []
        left_out: Counter[str] = Counter()
        for code in codes:
            cells = self.cells[batches == code]
            if len(cells) < MIN_CELLS:
                left_out[f"with fewer than {MIN_CELLS} cells"] += 1
                continue
            try:
                rows.append(self._variability(cells, moments(self.raw.matrix, cells)))
            except DatasetError:
                left_out["whose mean-variance trend cannot be fitted"] += 1
        if left_out:
            which = " and ".join(f"{count} {reason}" for reason, count in left_out.items())
            where = f"within {len(rows)} of {len(codes)} batches" if rows else "over all cells"
            self.notes.append(f"genes were chosen {where}, since its batches include {which}")
        return rows

    def _named(self, names: Sequence[str], most: int) -> np.ndarray:
        spellings = self.raw.feature_table().assign(name=self.raw.features)
        is_named = spellings.isin(names).any(axis=1).to_numpy()
        selected = self.kept[is_named[self.kept]]
        in_file = set(spellings[is_named].to_numpy().ravel())
        in_selected = set(spellings.iloc[selected].to_numpy().ravel())
        left_out = {
            "not in the file": [name for name in names if name not in in_file],
            f"seen in fewer than {self.recipe.min_cells} cells": [
                name for name in names if name in in_file and name not in in_selected
            ],
        }
        self.notes += [
            f"{len(missing):,} of {len(names):,} selected_genes are {reason}: {_abridged(missing)}"
            for reason, missing in left_out.items()
            if missing
        ]
        if len(selected) < _MIN_FEATURES:
            raise DatasetError(
                f"Only {len(selected)} of selected_genes can be used, and a sweep needs {_MIN_FEATURES}. "
                + "".join(f"{note}. " for note in self.notes)
                + "Give the file's own names, symbols or Ensembl ids, in its letter case."
            )
        if len(selected) > most:
            raise DatasetError(
                f"selected_genes names {len(selected):,} of the {len(self.kept):,} genes that pass the filter. "
                f"Name at most {most:,}: methods are scored on the others."
            )
        return selected


def _abridged(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
