"""What becomes of each cell type, shared cluster and condition in one embedding."""

from typing import Any, NamedTuple

import numpy as np

from scsweep.cohort.columns import KEEP, LABEL
from scsweep.tasks.score.declaration import Undefined
from scsweep.tasks.score.inputs import MISSING, Column, ScoreInput, dense_codes, members
from scsweep.tasks.score.sampling import probe_rows, searched
from scsweep.tasks.score.settings import Scoring

from . import CLUSTER, CONDITION, TYPE
from .by_labels import entropy_explained, mixing_by_label
from .clusters import Clusters
from .jackknife import jackknife_groups, replicate
from .parts import batches_of
from .recall import Votes, vote

_CONFUSIONS_KEPT = 5
_DECIMALS = 5

Classes = dict[str, Any]
"""The stored form of one kind of class. Each list has an entry for each class, and all text is under ``names``."""


class Breakdown(NamedTuple):
    classes: dict[str, Classes]
    """By kind."""
    condition_kept: float | Undefined
    notes: dict[str, float]


def breakdown(
    inputs: ScoreInput, labelled: np.ndarray | Undefined, clusters: Clusters | None, settings: Scoring
) -> Breakdown:
    """`labelled` are the rows of `label_score`. Without them, `clusters` take the types' place."""
    probes = probe_rows(len(inputs.embedding), settings)
    classes = {}
    probed_types = None
    if not isinstance(labelled, Undefined):
        labels = inputs.columns[LABEL]
        classes[TYPE] = _described(inputs, labelled, _sampled(labels, labelled, 1), settings)
        probed_types = labels.codes[probes], np.unique(labels.codes[labelled])
    elif clusters:
        classes[CLUSTER] = _described(inputs, probes, clusters.column, settings)
        classes[CLUSTER]["names"]["markers"] = clusters.markers
        probed_types = clusters.column.codes, np.arange(len(clusters.markers))

    conditions = _conditions(inputs, probes, settings)
    if isinstance(conditions, Undefined):
        return Breakdown(classes, conditions, {})
    votes = vote(_neighbours(inputs, probes), conditions.codes)
    if probed_types:
        codes, scored = probed_types
        (types,) = classes.values()
        types["condition_kept"] = _stored([_kept(votes.among(codes == code), settings) for code in scored])
    classes[CONDITION] = _described(inputs, probes, conditions, settings)
    stated = conditions.codes != MISSING
    explained = entropy_explained(conditions.codes[stated], batches_of(inputs.columns, probes[stated]))
    notes = {"n_with_condition": int(stated.sum()), "batch_determines_condition": explained}
    return Breakdown(classes, _kept(votes, settings), notes)


def _conditions(inputs: ScoreInput, rows: np.ndarray, settings: Scoring) -> Column | Undefined:
    if KEEP not in inputs.columns:
        return Undefined("no condition is named (--keep-key), or its column is empty")
    conditions = _sampled(inputs.columns[KEEP], rows, settings.min_label_cells)
    if len(conditions.levels) < 2:
        return Undefined(f"fewer than two conditions have {settings.min_label_cells} cells")
    return conditions


def _sampled(column: Column, rows: np.ndarray, fewest_cells: int) -> Column:
    """The column of those rows, with only the levels that have so many cells in them."""
    codes = column.codes[rows]
    is_common = np.bincount(codes[codes != MISSING], minlength=len(column.levels)) >= fewest_cells
    known = (codes != MISSING) & is_common[codes]
    renumbered = np.full(len(rows), MISSING)
    renumbered[known] = dense_codes(codes[known])
    return Column(renumbered, column.levels[is_common])


def _neighbours(inputs: ScoreInput, rows: np.ndarray) -> np.ndarray:
    """The score's own search. Where all cells are at one point, none has neighbours."""
    sample = searched(inputs, rows)
    return np.empty((len(rows), 0), np.int32) if isinstance(sample, Undefined) else sample.neighbours.indices


def _described(inputs: ScoreInput, rows: np.ndarray, column: Column, settings: Scoring) -> Classes:
    neighbours = _neighbours(inputs, rows)
    n_classes = len(column.levels)
    groups = {"cells": jackknife_groups({}, rows, settings)["cells"]}
    recalls = replicate(lambda kept: vote(neighbours, column.codes, kept).recalls(n_classes), groups)
    replicates = np.array(recalls.replicates["cells"])
    replicates = np.where(np.isnan(replicates), recalls.whole, replicates)
    voted = vote(neighbours, column.codes).voted
    batches = batches_of(inputs.columns, rows)
    cells_by_class = members(column.codes)[-n_classes:]
    return {
        "names": {"classes": [str(level) for level in column.levels]},
        "n_cells": [len(cells) for cells in cells_by_class],
        "recall": recalls.whole.tolist(),
        "replicates": replicates.T.round(_DECIMALS).tolist(),
        "confusions": [_confusions(voted[cells], own) for own, cells in enumerate(cells_by_class)],
        "mixing": _stored(mixing_by_label(neighbours, column.codes, batches)),
        "in_one_batch": _stored(
            [np.bincount(batches[cells]).max() / len(cells) if batches.any() else np.nan for cells in cells_by_class]
        ),
    }


def _confusions(voted: np.ndarray, own: int) -> list[list[int]]:
    """The other classes that most of a class's cells are given, each with the number of cells."""
    others, counts = np.unique(voted[(voted != own) & (voted != MISSING)], return_counts=True)
    return np.column_stack([others, counts])[np.argsort(-counts, kind="stable")[:_CONFUSIONS_KEPT]].tolist()


def _kept(votes: Votes, settings: Scoring) -> float | Undefined:
    """The conditions' mean recall, on a scale from chance to 1."""
    sizes = np.bincount(votes.classes[votes.classes != MISSING])
    recalls = votes.recalls(len(sizes))[sizes >= settings.min_label_cells]
    if len(recalls) < 2:
        return Undefined("the cells are of one condition")
    chance = 1 / len(recalls)
    return max(float(recalls.mean() - chance) / (1 - chance), 0.0)


def _stored(values: list[Any]) -> list[float | None]:
    return [None if isinstance(value, Undefined) or np.isnan(value) else float(value) for value in values]
