"""scFoundry's 13 label and batch metrics, on one sample and one neighbour search."""

import numpy as np

from scsweep.cohort.columns import BATCH, LABEL
from scsweep.tasks.score.declaration import Undefined, Values, undefined
from scsweep.tasks.score.inputs import MISSING, Columns, ScoreInput, SuiteResult, codes_of, dense_codes
from scsweep.tasks.score.sampling import MIN_CELLS, Sample, searched, stratified_rows
from scsweep.tasks.score.settings import Scoring

from . import BIOLOGY, MIXING
from .clustering import cluster_agreement, scan_leiden
from .conservation import graph_connectivity, knn_accuracy, label_silhouette
from .kbet import kbet
from .lisi import cilisi, neighbour_weights, scaled_lisi
from .mixing import bras

_ALL = (*BIOLOGY, *MIXING)
_PERPLEXITY = 30


def label_metrics(inputs: ScoreInput, settings: Scoring) -> SuiteResult:
    labels = _with_two_levels(inputs.labels)
    batches = _with_two_levels(inputs.batches)
    no_labels = "there are no labels" if inputs.labels is None else "all labelled cells have one label"
    no_batches = "there are no batches" if inputs.batches is None else "all scored cells are in one batch"
    # Each metric starts with the reason to skip it, which its value replaces if it can be computed.
    values = undefined(_ALL, no_labels)
    if labels is None and batches is None:
        return SuiteResult(values | undefined(MIXING, no_batches))

    rows, notes = _scored_rows(labels, batches, settings)
    sample = searched(inputs, rows)
    if isinstance(sample, Undefined):
        too_few = f"under {MIN_CELLS} cells have a label of at least {settings.min_label_cells} cells, and a batch"
        return SuiteResult(undefined(_ALL, too_few if len(rows) < MIN_CELLS else sample.reason), notes=notes)
    if labels is not None:
        labels = _with_two_levels(dense_codes(labels[rows]))
        if labels is None:
            values = undefined(_ALL, f"only one label has {settings.min_label_cells} scored cells")
    if batches is not None:
        batches = _with_two_levels(dense_codes(batches[rows]))

    per_cell = {"row": rows}
    weights = neighbour_weights(sample.neighbours, _PERPLEXITY)
    if labels is not None:
        clusters, resolution = scan_leiden(sample.neighbours, labels)
        notes["resolution"] = resolution
        per_cell["cluster"] = clusters.astype(np.int32)
        values |= cluster_agreement(labels, clusters)
        values |= _conservation(sample, weights, labels)
    if batches is None:
        values |= undefined(MIXING, no_batches)
    else:
        values |= _mixing(sample, weights, labels, batches)
    return SuiteResult(values, per_cell, notes)


def _conservation(sample: Sample, weights: np.ndarray, labels: np.ndarray) -> Values:
    return {
        "label_asw": label_silhouette(sample.points, labels),
        "knn_accuracy": knn_accuracy(sample, labels),
        "clisi": 1 - float(np.median(scaled_lisi(sample.neighbours, weights, labels))),
        "graph_connectivity": graph_connectivity(sample.neighbours, labels),
    }


def _mixing(sample: Sample, weights: np.ndarray, labels: np.ndarray | None, batches: np.ndarray) -> Values:
    values: Values = {"ilisi": float(np.median(scaled_lisi(sample.neighbours, weights, batches)))}
    if labels is not None:
        values["kbet"] = kbet(sample.neighbours, labels, batches)
        values["bras"] = bras(sample.points, labels, batches)
        values["cilisi"] = cilisi(sample.points, labels, batches)
    return values


def _with_two_levels(values: np.ndarray | None) -> np.ndarray | None:
    if values is None or len(np.unique(values[values != MISSING])) < 2:
        return None
    return values


def _scored_rows(
    labels: np.ndarray | None, batches: np.ndarray | None, settings: Scoring
) -> tuple[np.ndarray, dict[str, float]]:
    columns = {name: values for name, values in (("label", labels), ("batch", batches)) if values is not None}
    notes: dict[str, float] = {f"n_without_{name}": int((values == MISSING).sum()) for name, values in columns.items()}
    rows = np.flatnonzero(np.all([values != MISSING for values in columns.values()], axis=0))
    rows = stratified_rows(rows, list(columns.values()), settings)
    if labels is not None:
        rare = np.bincount(labels[rows])[labels[rows]] < settings.min_label_cells
        notes["n_in_rare_labels"] = int(rare.sum())
        rows = rows[~rare]
    return rows, notes | {"n_scored": len(rows)}


def rows_read(n_cells: int, columns: Columns, settings: Scoring) -> np.ndarray:
    labels = _with_two_levels(codes_of(columns, LABEL))
    batches = _with_two_levels(codes_of(columns, BATCH))
    if labels is None and batches is None:
        return np.arange(0)
    return _scored_rows(labels, batches, settings)[0]
