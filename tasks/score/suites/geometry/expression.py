"""Each cell's neighbours in expression space, which `rnx` compares an embedding's with."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from scsweep.cohort.columns import BATCH
from scsweep.tasks.score.declaration import Undefined
from scsweep.tasks.score.inputs import MISSING, CountsInput, members
from scsweep.tasks.score.neighbours import nearest, row_blocks
from scsweep.tasks.score.sampling import probe_rows
from scsweep.tasks.score.settings import Scoring

from . import RNX_SIZES

_REFERENCE_GENES = 2000
_MIN_BATCH = 101
_OVERDISPERSION = 100


class BatchNeighbours(NamedTuple):
    cells: np.ndarray
    """One batch, as positions in the probes' sample."""
    neighbours: np.ndarray
    """Positions in `cells`."""


def expression_neighbours(counts: CountsInput, settings: Scoring) -> list[BatchNeighbours] | Undefined:
    prepared = counts.prepared
    if prepared.modality != "rna":
        return Undefined("it is defined on genes")
    rows = probe_rows(len(prepared.cells), settings)
    batches = counts.columns[BATCH].codes[rows] if BATCH in counts.columns else np.zeros(len(rows), int)
    return _by_batch(counts.raw.matrix[prepared.cells[rows]], counts.raw.technical, batches)


def _by_batch(
    counts: sparse.csr_matrix, technical: np.ndarray, batches: np.ndarray
) -> list[BatchNeighbours] | Undefined:
    """Each large batch's neighbours by the Pearson residuals of the genes that vary most in all of them."""
    detected = np.bincount(counts.indices, minlength=counts.shape[1])
    candidates = np.flatnonzero(~technical & (detected >= 10))
    if len(candidates) < _REFERENCE_GENES:
        return Undefined(f"it needs {_REFERENCE_GENES} genes that are seen in 10 cells")
    groups = [cells for cells in members(batches) if len(cells) >= _MIN_BATCH and batches[cells[0]] != MISSING]
    if not groups:
        return Undefined(f"no batch has {_MIN_BATCH} cells")
    totals = counts @ np.ones(counts.shape[1])
    counts = counts[:, candidates]
    percentiles = []
    for cells in groups:
        own = counts[cells].tocsc()
        blocks = row_blocks(len(candidates), len(cells))
        variances = [_residuals(own[:, genes], totals[cells]).var(axis=0, dtype=np.float64) for genes in blocks]
        percentiles.append(rankdata(np.concatenate(variances)))
    # By the median rank over batches, then the mean rank, then the cells that have the gene.
    order = np.lexsort((-detected[candidates], -np.mean(percentiles, axis=0), -np.median(percentiles, axis=0)))
    counts = counts[:, order[:_REFERENCE_GENES]]
    return [
        BatchNeighbours(cells, nearest(_residuals(counts[cells], totals[cells]), max(RNX_SIZES)).indices)
        for cells in groups
    ]


def _residuals(counts: sparse.spmatrix, totals: np.ndarray) -> np.ndarray:
    """Clipped Pearson residuals of a negative binomial, computed in place to save memory."""
    residuals = counts.toarray(order="C")
    shares = residuals.sum(axis=0, dtype=np.float64) / max(totals.sum(), 1)
    expected = np.multiply.outer(totals.astype(np.float32), shares.astype(np.float32))
    residuals -= expected
    variance = expected
    variance *= 1 + expected / _OVERDISPERSION
    np.maximum(variance, np.finfo(np.float32).tiny, out=variance)
    residuals /= np.sqrt(variance, out=variance)
    limit = len(totals) ** 0.5
    return np.clip(residuals, -limit, limit, out=residuals)
