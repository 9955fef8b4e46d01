"""Each cell's held-out features, in a form in which the product of two cells' rows is their agreement."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.utils.extmath import randomized_svd

from scsweep.tasks.score.inputs import members

_OVERDISPERSION = 100
_LARGEST_RESIDUAL = 10
_CELLS_PER_DEPTH_PIECE = 100
_MOST_DEPTH_PIECES = 6
_COMPONENTS = 30


class Profiles(NamedTuple):
    values: np.ndarray
    """Cells × features, free of batch and depth."""
    leverage: np.ndarray
    """Taking out a batch's depth trend makes its unrelated cells disagree, by the product of their rows here."""
    batches: np.ndarray


def held_out_profiles(counts: np.ndarray, depth: np.ndarray, batches: np.ndarray) -> Profiles:
    """`counts` is float32, and is overwritten."""
    values = counts
    for cells in members(batches):
        values[cells] = _pearson_residuals(values[cells])
    spread = np.sqrt(np.einsum("ij,ij->j", values, values, dtype=np.float64) / len(values))
    # A feature that does not vary holds rounding errors alone, which must not be scaled up.
    values /= np.where(spread > 1e-3, spread, np.inf).astype(np.float32)
    # Extreme cells are shrunk. Scaling all to one length would blow up those that have hardly any counts.
    squares = np.einsum("ij,ij->i", values, values)
    values /= np.sqrt(squares + max(squares.mean(), 1))[:, None]
    return _without_depth_trend(values, depth, batches)


def denoised(profiles: Profiles, depth: np.ndarray) -> Profiles:
    """Each cell's direction in the profiles' leading components, which hold more of the types and less of the rest."""
    n_components = min(_COMPONENTS, *profiles.values.shape)
    left, singular, _ = randomized_svd(profiles.values, n_components, n_iter=5, random_state=0)
    # Halfway to whitening, so that the one or two largest contrasts do not decide alone.
    scores = left * np.sqrt(singular)
    lengths = np.linalg.norm(scores, axis=1, keepdims=True)
    # A cell with hardly any counts has no direction, and stays short.
    scores /= np.maximum(lengths, lengths.mean() / 2)
    return _without_depth_trend(np.ascontiguousarray(scores), depth, profiles.batches)


def _without_depth_trend(values: np.ndarray, depth: np.ndarray, batches: np.ndarray) -> Profiles:
    leverage = np.zeros((len(values), _MOST_DEPTH_PIECES + 1), np.float32)
    for cells in members(batches):
        basis = _depth_basis(depth[cells])
        residuals = values[cells]
        residuals -= basis @ (basis.T @ residuals)
        values[cells] = residuals
        left_by_fit = np.maximum(1 - (basis**2).sum(axis=1), 0.1)
        squares = np.einsum("ij,ij->i", residuals, residuals) / left_by_fit
        # The variance of cells of that depth. A cell's own is too uneven where counts are few.
        variance = np.maximum(basis @ (basis.T @ squares), 0)
        leverage[cells, : basis.shape[1]] = basis * np.sqrt(variance)[:, None]
    return Profiles(values, leverage, batches)


def _pearson_residuals(counts: np.ndarray) -> np.ndarray:
    """Against each cell's total over these features alone, so that nothing a method saw enters."""
    shares = counts.sum(axis=0, dtype=np.float64) / max(counts.sum(dtype=np.float64), 1)
    expected = np.multiply.outer(counts.sum(axis=1), shares.astype(np.float32))
    counts -= expected
    expected *= 1 + expected / _OVERDISPERSION
    counts /= np.sqrt(expected + 1e-6, out=expected)
    return np.clip(counts, -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL, out=counts)


def _depth_basis(depth: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span the piecewise linear functions of log depth, the constant among them."""
    log_depth = np.log1p(depth, dtype=np.float64)
    n_pieces = np.clip(len(depth) // _CELLS_PER_DEPTH_PIECE, 1, _MOST_DEPTH_PIECES)
    knots = np.unique(np.quantile(log_depth, np.linspace(0, 1, n_pieces + 1)))
    tents = np.column_stack([np.interp(log_depth, knots, heights) for heights in np.eye(len(knots))])
    return linalg.orth(tents).astype(np.float32)
