"""What the counts say about a dataset's cells, for the scores that check an embedding against them."""

from collections.abc import Collection

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from scsweep.cohort.counts import Counts
from scsweep.tasks.prepare.kernels import submatrix
from scsweep.tasks.prepare.recipe import Recipe, Scoring
from scsweep.tasks.prepare.stage import Prepared, normalised

from .inputs import MISSING, Evidence, Reference, members
from .neighbours import nearest, row_blocks
from .registry import Undefined
from .sampling import probe_rows
from .suites.geometry.metrics import RNX_SIZES

_HELD_OUT = 1000
_REFERENCE_GENES = 2000
_MIN_BATCH = 101
_OVERDISPERSION = 100


def gather_evidence(
    raw: Counts,
    prepared: Prepared,
    batches: np.ndarray | None,
    recipe: Recipe,
    settings: Scoring,
    suites: Collection[str],
) -> Evidence:
    """Only what those suites read."""
    rows, evidence = probe_rows(len(prepared.cells), settings), Evidence()
    batches = np.zeros(len(rows), int) if batches is None else batches[rows]
    if "held_out" in suites:
        evidence = evidence._replace(held_out=_held_out(raw, prepared, rows, batches, recipe))
    if "geometry" in suites and prepared.modality != "rna":
        evidence = evidence._replace(references=Undefined("it is defined on genes"))
    elif "geometry" in suites:
        evidence = evidence._replace(references=_references(raw.matrix[prepared.cells[rows]], raw.technical, batches))
    return evidence


def _held_out(
    raw: Counts, prepared: Prepared, rows: np.ndarray, batches: np.ndarray, recipe: Recipe
) -> np.ndarray | Undefined:
    """The most widely detected unselected features, free of depth and batch, and standardised."""
    detected = prepared.unselected_detected
    columns = np.sort(np.argsort(-detected, kind="stable")[:_HELD_OUT])
    columns = columns[detected[columns] > 0]
    counts, rarity = submatrix(raw.matrix, prepared.cells[rows], columns), len(prepared.cells) / detected[columns]
    values = normalised(counts, prepared.depth[rows], prepared.modality, recipe, rarity).toarray()
    depth = np.log(np.maximum(prepared.depth[rows], 1))
    covariates = np.column_stack([depth - depth.mean(), (depth - depth.mean()) ** 2])
    # Centring both sides within each batch regresses the batch out, without a column for each.
    for cells in members(batches):
        values[cells] -= values[cells].mean(axis=0, dtype=np.float64)
        covariates[cells] -= covariates[cells].mean(axis=0)
    basis, singular, _ = np.linalg.svd(covariates, full_matrices=False)
    basis = basis[:, singular > 1e-8].astype(np.float32)
    values -= basis @ (basis.T @ values)
    spread = values.std(axis=0, dtype=np.float64).astype(np.float32)
    if not (varies := spread > 1e-4).any():
        return Undefined("no unselected feature varies beyond depth and batch")
    return np.ascontiguousarray(values[:, varies] / spread[varies])


def _references(counts: sparse.csr_matrix, technical: np.ndarray, batches: np.ndarray) -> list[Reference] | Undefined:
    """Each large batch's neighbours by the Pearson residuals of the genes that vary most in all of them."""
    detected = np.bincount(counts.indices, minlength=counts.shape[1])
    candidates = np.flatnonzero(~technical & (detected >= 10))
    if len(candidates) < _REFERENCE_GENES:
        return Undefined(f"it needs {_REFERENCE_GENES} genes that are seen in 10 cells")
    groups = [cells for cells in members(batches) if len(cells) >= _MIN_BATCH and batches[cells[0]] != MISSING]
    if not groups:
        return Undefined(f"no batch has {_MIN_BATCH} cells")
    totals, counts = counts @ np.ones(counts.shape[1]), counts[:, candidates]
    percentiles = []
    for cells in groups:
        own = counts[cells].tocsc()
        blocks = row_blocks(len(candidates), len(cells))
        variances = [_residuals(own[:, genes], totals[cells]).var(axis=0, dtype=np.float64) for genes in blocks]
        percentiles.append(rankdata(np.concatenate(variances)))
    order = np.lexsort((-detected[candidates], -np.mean(percentiles, axis=0), -np.median(percentiles, axis=0)))
    counts = counts[:, order[:_REFERENCE_GENES]]
    return [
        Reference(cells, nearest(_residuals(counts[cells], totals[cells]), max(RNX_SIZES)).indices) for cells in groups
    ]


def _residuals(counts: sparse.spmatrix, totals: np.ndarray) -> np.ndarray:
    residuals = counts.toarray(order="C")
    shares = residuals.sum(axis=0, dtype=np.float64) / max(totals.sum(), 1)
    expected = np.multiply.outer(totals.astype(np.float32), shares.astype(np.float32))
    residuals -= expected
    expected *= 1 + expected / _OVERDISPERSION
    residuals /= np.sqrt(np.maximum(expected, np.finfo(np.float32).tiny, out=expected), out=expected)
    return np.clip(residuals, -(len(totals) ** 0.5), len(totals) ** 0.5, out=residuals)
