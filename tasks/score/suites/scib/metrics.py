"""Isolated labels, the k-means scores and PCR comparison, on the cells of the labels suite."""

import numpy as np

from scsweep.tasks.score.declaration import Undefined, Values, undefined
from scsweep.tasks.score.inputs import ScoreInput, SuiteResult, dense_codes, members
from scsweep.tasks.score.sampling import searched
from scsweep.tasks.score.settings import Scoring
from scsweep.tasks.score.suites.labels.clustering import cluster_agreement
from scsweep.tasks.score.suites.labels.conservation import silhouette_widths
from scsweep.tasks.score.suites.labels.metrics import rows_read
from scsweep.tasks.score.suites.score.parts import batches_of, count_levels

from . import SCIB
from .batch_variance import batch_variance
from .kmeans import kmeans_clusters


def scib_metrics(inputs: ScoreInput, settings: Scoring) -> SuiteResult:
    return SuiteResult(_of_labels(inputs, settings) | {"pcr_comparison": _pcr_comparison(inputs, settings)})


def _of_labels(inputs: ScoreInput, settings: Scoring) -> Values:
    if inputs.labels is None:
        return undefined(SCIB.metrics, "there are no labels")
    rows = rows_read(len(inputs.embedding), inputs.columns, settings)
    n_labels = count_levels(inputs.labels[rows])
    if n_labels < 2:
        return undefined(SCIB.metrics, f"fewer than two labels have {settings.min_label_cells} scored cells")
    sample = searched(inputs, rows)
    if isinstance(sample, Undefined):
        return undefined(SCIB.metrics, sample.reason)
    labels = dense_codes(inputs.labels[rows])
    agreement = cluster_agreement(labels, kmeans_clusters(sample.points, n_labels))
    return {
        "isolated_labels": _isolated_labels(sample.points, labels, batches_of(inputs.columns, rows)),
        "kmeans_nmi": agreement["nmi"],
        "kmeans_ari": agreement["ari"],
    }


def _isolated_labels(points: np.ndarray, labels: np.ndarray, batches: np.ndarray) -> float | Undefined:
    widths = silhouette_widths(points, labels)
    if isinstance(widths, Undefined):
        return widths
    by_label = np.bincount(np.sort(labels), weights=widths) / np.bincount(labels)
    n_batches = np.array([count_levels(batches[cells]) for cells in members(labels)])
    return (by_label[n_batches == n_batches.min()].mean() + 1) / 2


def _pcr_comparison(inputs: ScoreInput, settings: Scoring) -> float | Undefined:
    after = batch_variance(inputs.embedding, inputs.columns, settings)
    before = inputs.from_counts
    if isinstance(after, Undefined):
        return after
    if isinstance(before, Undefined):
        return before
    if before < 1e-12:
        return Undefined("the batches do not differ before integration")
    return max(1 - after / before, 0.0)
