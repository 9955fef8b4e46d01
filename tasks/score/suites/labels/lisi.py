"""The local inverse Simpson index (Korsunsky et al. 2019): how many classes a neighbourhood effectively holds."""

import numpy as np

from scsweep.tasks.score.declaration import Undefined
from scsweep.tasks.score.neighbours import Neighbours, nearest

from .mixing import UNMIXABLE, class_totals, mixable_labels


def neighbour_weights(neighbours: Neighbours, perplexity: float) -> np.ndarray:
    """Weights exp(−β distance) that sum to 1, with each cell's β set to give that perplexity."""
    # Measured from the nearest neighbour, which changes no weight and prevents underflow.
    excess = neighbours.distances - neighbours.distances[:, :1]
    weights = np.empty_like(excess)
    # A bisection for all cells at once. A cell leaves these arrays when it has converged.
    unsettled = np.arange(len(excess))
    beta = np.ones(len(excess))
    low, high = np.zeros(len(excess)), np.full(len(excess), np.inf)
    for _ in range(51):
        kernel = np.exp(-beta[:, None] * excess)
        total = kernel.sum(axis=1)
        error = np.log(total / perplexity) + beta * np.einsum("ij,ij->i", kernel, excess) / total
        weights[unsettled] = kernel / total[:, None]
        low = np.where(error > 0, beta, low)
        high = np.where(error > 0, high, beta)
        beta = np.where(np.isinf(high), 2 * beta, (low + high) / 2)
        going = np.abs(error) >= 1e-5
        if not going.all():
            unsettled, excess, beta, low, high = (part[going] for part in (unsettled, excess, beta, low, high))
    return weights


def scaled_lisi(neighbours: Neighbours, weights: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each cell, from 0 with one class around it to 1 with all of them in equal parts."""
    simpson = class_totals(classes[neighbours.indices], weights).power(2).sum(axis=1)
    return np.clip((1 / simpson - 1) / classes.max(), 0, 1)


def cilisi(points: np.ndarray, labels: np.ndarray, batches: np.ndarray) -> float | Undefined:
    scores = []
    for cells, own_batches in mixable_labels(labels, batches):
        perplexity = min(30, len(cells) - 1)
        # The protocol counts the cell itself among its neighbours.
        neighbours = nearest(points[cells], min(3 * perplexity, len(cells) - 1) - 1)
        scores.append(scaled_lisi(neighbours, neighbour_weights(neighbours, perplexity), own_batches))
    return float(np.concatenate(scores).mean()) if scores else UNMIXABLE
