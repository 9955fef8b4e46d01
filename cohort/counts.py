"""Telling counts from what has been made of them. Every value is checked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from . import features

_ENTRIES_PER_BLOCK = 2**24


@dataclass(frozen=True)
class Counts:
    matrix: sparse.csr_matrix
    """Cells × features of one modality, float32."""
    features: np.ndarray
    mitochondrial: np.ndarray
    """A mask over features."""
    location: str
    technical: np.ndarray
    """A mask of the mitochondrial and ribosomal genes and the spike-ins."""
    var: pd.DataFrame | None = None

    @classmethod
    def of_modality(cls, matrix: sparse.csr_matrix, var: pd.DataFrame, modality: str, location: str) -> "Counts":
        keep = features.of_modality(var, modality)
        if not keep.all():
            matrix, var = matrix[:, keep], var[keep]
        names = var.index.to_numpy(dtype=str)
        return cls(matrix, names, features.mitochondrial(var), location, features.technical(var), var)

    def feature_table(self) -> pd.DataFrame:
        """Each feature's `symbol` and `ensembl_id`, blank where the file has no ids, and nothing else of its var."""
        var = pd.DataFrame(index=self.features) if self.var is None else self.var
        ids = features.gene_ids(var)
        columns = {"symbol": features.symbols(var).to_numpy(), "ensembl_id": "" if ids is None else ids.to_numpy()}
        return pd.DataFrame(columns, index=self.features, dtype=object)


class NotCounts(Exception):
    """Its text completes "the matrix ..."."""


def as_counts(stored: Any, *, rounding: bool = False) -> sparse.csr_matrix:
    """A sparse matrix, or a dense one in memory or on disk, which is read in blocks."""
    if len(getattr(stored, "shape", ())) != 2:
        raise NotCounts("is not a matrix")
    if sparse.issparse(stored):
        matrix = _checked(stored, rounding)
    else:
        step = max(1, _ENTRIES_PER_BLOCK // max(stored.shape[1], 1))
        starts = range(0, max(stored.shape[0], 1), step)
        matrix = sparse.vstack(
            [_checked(np.asarray(stored[start : start + step]), rounding) for start in starts], "csr"
        )
    totals, whole = matrix @ np.ones(matrix.shape[1]), matrix.data == np.rint(matrix.data)
    # Downsampled counts also have equal totals, but many of them are 1.
    if (
        len(totals) >= 20
        and totals.std() < 0.02 * totals.mean()
        and (matrix.data == 1).mean() < 0.01
        and totals.mean() >= 1e3
    ):
        raise NotCounts(f"has about {totals.mean():.0f} in every cell (normalised?)")
    if not whole.all():
        if whole.mean() < 0.1 and matrix.data.max() < 25:
            raise NotCounts("has only small fractional values (log-normalised?)")
        np.rint(matrix.data, out=matrix.data)
        matrix.eliminate_zeros()
    return matrix


def _checked(block: Any, rounding: bool) -> sparse.csr_matrix:
    values = block.data if sparse.issparse(block) else block
    if values.dtype.kind not in "biuf":
        raise NotCounts("is not numeric")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise NotCounts("has missing or infinite values")
    if values.size and values.min() < 0:
        raise NotCounts(f"has negative values, such as {values.min():.4g} (scaled?)")
    if values.dtype.kind == "f" and not rounding and (fractional := values != np.rint(values)).any():
        raise NotCounts(f"has fractional values, such as {values[fractional][0]:.6g} (normalised?)")
    matrix = sparse.csr_matrix(block.astype(np.float32))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
