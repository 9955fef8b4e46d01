"""Telling counts from what has been made of them. Every value is checked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from . import features

_SPARSE_ENTRIES_PER_BLOCK = 2**20
# Larger, so that a compressed chunk is seldom unpacked for more than one block.
_DENSE_ENTRIES_PER_BLOCK = 2**24
_MOST_CELLS_PER_BLOCK = 2**14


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
        if modality != "rna":
            return cls(matrix, names, none := np.zeros(len(var), bool), location, none, var)
        mitochondrial = features.mitochondrial(var)
        return cls(matrix, names, mitochondrial, location, mitochondrial | features.ribosomal_or_added(var), var)

    def feature_table(self) -> pd.DataFrame:
        """Each feature's `symbol` and `ensembl_id`, blank where the file has no ids, and nothing else of its var."""
        var = pd.DataFrame(index=self.features) if self.var is None else self.var
        ids = features.gene_ids(var)
        columns = {"symbol": features.symbols(var).to_numpy(), "ensembl_id": "" if ids is None else ids.to_numpy()}
        return pd.DataFrame(columns, index=self.features, dtype=object)


class NotCounts(Exception):
    """Its text completes "the matrix ..."."""


def as_counts(stored: Any, *, rounding: bool = False) -> sparse.csr_matrix:
    """A sparse or dense matrix, in memory or on disk. It is read in blocks, so only the result is held whole."""
    if len(getattr(stored, "shape", ())) != 2:
        raise NotCounts("is not a matrix")
    if getattr(stored, "format", "csr") != "csr":
        stored = stored.tocsr()
    (n_cells, n_features), first, step = stored.shape, 0, 1
    data, indices = (np.empty(getattr(stored, "nnz", 0), kind) for kind in (np.float32, np.int32))
    starts = np.zeros(n_cells + 1, np.int64)
    totals, n_read, n_ones, n_whole, largest = np.empty(n_cells), 0, 0, 0, 0
    while first < n_cells:
        rows = stored[first : first + step]
        block, cells = _checked(rows, rounding), slice(first, first + step)
        totals[cells], largest = block @ np.ones(n_features), max(largest, block.data.max(initial=0))
        n_read, n_ones = n_read + block.nnz, n_ones + int(np.count_nonzero(block.data == 1))
        n_whole += int(np.count_nonzero(block.data == np.rint(block.data))) if rounding else block.nnz
        if rounding:
            np.rint(block.data, out=block.data)
            block.eliminate_zeros()
        starts[1:][cells] = starts[first] + block.indptr[1:].astype(np.int64)
        for whole, part in ((data, block.data), (indices, block.indices)):
            whole.resize(max(len(whole), starts[first] + len(part)), refcheck=False)
            whole[starts[first] :][: len(part)] = part
        first += step
        entries = _SPARSE_ENTRIES_PER_BLOCK if sparse.issparse(rows) else _DENSE_ENTRIES_PER_BLOCK
        step = int(np.clip(step * entries // max(rows.size, 1), 1, min(16 * step, _MOST_CELLS_PER_BLOCK)))
    # Downsampled counts also have equal totals, but many of them are 1.
    if n_cells >= 20 and totals.std() < 0.02 * totals.mean() and n_ones < 0.01 * n_read and totals.mean() >= 1e3:
        raise NotCounts(f"has about {totals.mean():.0f} in every cell (normalised?)")
    if n_whole < 0.1 * n_read and largest < 25:
        raise NotCounts("has only small fractional values (log-normalised?)")
    return sparse.csr_matrix((data[: starts[-1]], indices[: starts[-1]], starts), shape=(n_cells, n_features))


def _checked(block: Any, rounding: bool) -> sparse.csr_matrix:
    block = block if sparse.issparse(block) else np.asarray(block)
    if sparse.issparse(block) and block.nnz and not 0 <= block.indices.min() <= block.indices.max() < block.shape[1]:
        raise NotCounts("is damaged: it has entries beyond its features")
    values = block.data if sparse.issparse(block) else block
    if values.dtype.kind not in "biuf":
        raise NotCounts("is not numeric")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise NotCounts("has missing or infinite values")
    if values.size and values.min() < 0:
        raise NotCounts(f"has negative values, such as {values.min():.4g} (scaled?)")
    if values.dtype.kind == "f" and not rounding and (fractional := values != np.rint(values)).any():
        raise NotCounts(f"has fractional values, such as {values[fractional][0]:.6g} (normalised?)")
    if sparse.issparse(block):
        matrix = sparse.csr_matrix((values.astype(np.float32), block.indices, block.indptr), block.shape, copy=True)
    else:
        matrix = sparse.csr_matrix(block.astype(np.float32))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
