"""The features that no method was given, in the form that the held-out scores read."""

import numpy as np

from scsweep.cohort.columns import BATCH
from scsweep.tasks.prepare.kernels import submatrix
from scsweep.tasks.prepare.stage import Prepared, normalised
from scsweep.tasks.score.declaration import Undefined
from scsweep.tasks.score.inputs import CountsInput, members
from scsweep.tasks.score.sampling import probe_rows
from scsweep.tasks.score.settings import Scoring

_MOST_FEATURES = 1000


def held_out_columns(prepared: Prepared, most: int = _MOST_FEATURES) -> np.ndarray:
    """The file's most widely detected features among those that were not selected."""
    detected = prepared.unselected_detected
    columns = np.sort(np.argsort(-detected, kind="stable")[:most])
    return columns[detected[columns] > 0]


def held_out_features(counts: CountsInput, settings: Scoring) -> np.ndarray | Undefined:
    """The sampled cells × the most widely detected unselected features, free of depth and batch, and standardised."""
    prepared = counts.prepared
    rows = probe_rows(len(prepared.cells), settings)
    batches = counts.columns[BATCH].codes[rows] if BATCH in counts.columns else np.zeros(len(rows), int)

    columns = held_out_columns(prepared)
    chosen = submatrix(counts.raw.matrix, prepared.cells[rows], columns)
    rarity = len(prepared.cells) / prepared.unselected_detected[columns]
    values = normalised(chosen, prepared.depth[rows], prepared.modality, counts.recipe, rarity).toarray()

    _regress_out(values, prepared.depth[rows], batches)
    spread = values.std(axis=0, dtype=np.float64).astype(np.float32)
    varies = spread > 1e-4
    if not varies.any():
        return Undefined("no unselected feature varies beyond depth and batch")
    return np.ascontiguousarray(values[:, varies] / spread[varies])


def _regress_out(values: np.ndarray, depth: np.ndarray, batches: np.ndarray) -> None:
    """Remove the batch, log depth and its square from each column, in place."""
    log_depth = np.log(np.maximum(depth, 1))
    log_depth -= log_depth.mean()
    covariates = np.column_stack([log_depth, log_depth**2])
    # Centring both sides within each batch regresses the batch out, without a column for each.
    for cells in members(batches):
        values[cells] -= values[cells].mean(axis=0, dtype=np.float64)
        covariates[cells] -= covariates[cells].mean(axis=0)
    basis, singular, _ = np.linalg.svd(covariates, full_matrices=False)
    basis = basis[:, singular > 1e-8].astype(np.float32)
    values -= basis @ (basis.T @ values)
