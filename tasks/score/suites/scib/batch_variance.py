"""Principal component regression (Büttner et al. 2019): the share of an embedding's variance between batches."""

import numpy as np

from scsweep.cohort.columns import BATCH
from scsweep.tasks.score.declaration import Undefined
from scsweep.tasks.score.inputs import Columns, CountsInput, SampledEmbedding, members
from scsweep.tasks.score.settings import Scoring
from scsweep.tasks.score.suites.labels.metrics import rows_read
from scsweep.tasks.score.suites.score.parts import ONE_BATCH, count_levels


def of_components(counts: CountsInput, settings: Scoring) -> float | Undefined:
    return batch_variance(counts.prepared.pcs, counts.columns, settings)


def batch_variance(embedding: np.ndarray | SampledEmbedding, columns: Columns, settings: Scoring) -> float | Undefined:
    """Each component's R², weighted by its variance, sums to this in any rotation. So no components are computed."""
    if BATCH not in columns:
        return Undefined("there are no batches")
    rows = rows_read(len(embedding), columns, settings)
    batches = columns[BATCH].codes[rows]
    if count_levels(batches) < 2:
        return ONE_BATCH
    points = embedding[rows].astype(np.float64)
    if (points == points[0]).all():
        return Undefined("every scored cell is at the same point")
    points -= points.mean(axis=0)
    points /= np.abs(points).max()
    between = sum(len(cells) * (points[cells].mean(axis=0) ** 2).sum() for cells in members(batches))
    return float(between / (points**2).sum())
