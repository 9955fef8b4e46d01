"""The groups of cells that are left out in turn. They depend on the dataset alone, so all methods share them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scsweep.cohort.columns import DONOR
from scsweep.tasks.score.inputs import MISSING, Columns, codes_of, dense_codes
from scsweep.tasks.score.settings import Scoring

_CELL_GROUPS = 20
_FEWEST_DONORS = 3
_MOST_DONOR_GROUPS = 40

Groups = dict[str, np.ndarray]
"""Each cell's group, under ``cells`` and, where there are enough, ``donors``."""


class Replicated[Value](NamedTuple):
    whole: Value
    replicates: dict[str, list[Value]]
    """With each group left out, under the keys of `Groups`."""


def jackknife_groups(columns: Columns, rows: np.ndarray, settings: Scoring) -> Groups:
    # A stream of its own, so that the groups are unrelated to the samples and to the order of ties.
    rng = np.random.default_rng([settings.scoring_seed, 1])
    groups = {"cells": rng.permutation(len(rows)) % _CELL_GROUPS}
    donors = codes_of(columns, DONOR)
    if donors is None:
        return groups
    known = donors[rows] != MISSING
    n_donors = len(np.unique(donors[rows][known]))
    if n_donors < _FEWEST_DONORS:
        return groups
    n_groups = min(n_donors, _MOST_DONOR_GROUPS)
    group_of_donor = rng.permutation(n_donors) % n_groups
    # Cells of no known donor are dealt among the groups.
    groups["donors"] = rng.integers(n_groups, size=len(rows))
    groups["donors"][known] = group_of_donor[dense_codes(donors[rows][known])]
    return groups


def replicate[Value](statistic: Callable[[np.ndarray], Value], groups: Groups) -> Replicated[Value]:
    """`statistic` takes a mask of the cells that are kept."""
    whole = statistic(np.ones(len(groups["cells"]), bool))
    sizes = {kind: _CELL_GROUPS if kind == "cells" else group.max() + 1 for kind, group in groups.items()}
    replicates = {kind: [statistic(groups[kind] != left_out) for left_out in range(n)] for kind, n in sizes.items()}
    return Replicated(whole, replicates)
