"""scFoundry's 13 label and batch metrics, on one sample and one neighbour search."""

import numpy as np

from scsweep.cohort.columns import BATCH, LABEL
from scsweep.tasks.score.declaration import Undefined, Values, undefined
from scsweep.tasks.score.inputs import MISSING, Columns, ScoreInput, SuiteResult, codes_of, dense_codes
from scsweep.tasks.score.sampling import searched, stratified_rows
from scsweep.tasks.score.settings import Scoring

from . import BIOLOGY, MIXING
from .clustering import cluster_agreement, scan_leiden
from .conservation import graph_connectivity, knn_accuracy, label_silhouette
from .kbet import kbet
from .lisi import cilisi, neighbour_weights, scaled_lisi
from .mixing import bras


def label_metrics(inputs: ScoreInput, settings: Scoring) -> SuiteResult:
    labels, batches = _with_two_levels(inputs.labels), _with_two_levels(inputs.batches)
    no_labels = "there are no labels" if inputs.labels is None else "all labelled cells have one label"
    no_batches = "there are no batches" if inputs.batches is None else "all scored cells are in one batch"
    values = undefined((*BIOLOGY, *MIXING), no_labels) | (undefined(MIXING, no_batches) if batches is None else {})
    if labels is None and batches is None:
        return SuiteResult(values)

    rows, notes = _scored_rows(labels, batches, settings)
    sample = searched(inputs, rows)
    if isinstance(sample, Undefined):
        few = f"under 10 cells have a label of at least {settings.min_label_cells} cells, and a batch"
        return SuiteResult(undefined((*BIOLOGY, *MIXING), few if len(rows) < 10 else sample.reason), notes=notes)
    if labels is not None and (labels := _with_two_levels(dense_codes(labels[rows]))) is None:
        values |= undefined((*BIOLOGY, *MIXING), f"only one label has {settings.min_label_cells} scored cells")
    if batches is not None:
        batches = _with_two_levels(dense_codes(batches[rows]))

    per_cell, weights = {"row": rows}, neighbour_weights(sample.neighbours, 30)
    if labels is not None:
        clusters, notes["resolution"] = scan_leiden(sample.neighbours, labels)
        per_cell["cluster"] = clusters.astype(np.int32)
        values |= cluster_agreement(labels, clusters) | {
            "label_asw": label_silhouette(sample.points, labels),
            "knn_accuracy": knn_accuracy(sample, labels),
            "clisi": 1 - float(np.median(scaled_lisi(sample.neighbours, weights, labels))),
            "graph_connectivity": graph_connectivity(sample.neighbours, labels),
        }
    if batches is None:
        return SuiteResult(values | undefined(MIXING, no_batches), per_cell, notes)
    values["ilisi"] = float(np.median(scaled_lisi(sample.neighbours, weights, batches)))
    if labels is not None:
        within_labels: Values = {
            "kbet": kbet(sample.neighbours, labels, batches),
            "bras": bras(sample.points, labels, batches),
            "cilisi": cilisi(sample.points, labels, batches),
        }
        values |= within_labels
    return SuiteResult(values, per_cell, notes)


def _with_two_levels(values: np.ndarray | None) -> np.ndarray | None:
    return values if values is not None and len(np.unique(values[values != MISSING])) > 1 else None


def _scored_rows(
    labels: np.ndarray | None, batches: np.ndarray | None, settings: Scoring
) -> tuple[np.ndarray, dict[str, float]]:
    columns = {name: values for name, values in (("label", labels), ("batch", batches)) if values is not None}
    notes: dict[str, float] = {f"n_without_{name}": int((values == MISSING).sum()) for name, values in columns.items()}
    rows = np.flatnonzero(np.all([values != MISSING for values in columns.values()], axis=0))
    rows = stratified_rows(rows, list(columns.values()), settings)
    if labels is not None:
        rare = np.bincount(labels[rows])[labels[rows]] < settings.min_label_cells
        notes["n_in_rare_labels"], rows = int(rare.sum()), rows[~rare]
    return rows, notes | {"n_scored": len(rows)}


def rows_read(n_cells: int, columns: Columns, settings: Scoring) -> np.ndarray:
    labels = _with_two_levels(codes_of(columns, LABEL))
    batches = _with_two_levels(codes_of(columns, BATCH))
    if labels is None and batches is None:
        return np.arange(0)
    return _scored_rows(labels, batches, settings)[0]
