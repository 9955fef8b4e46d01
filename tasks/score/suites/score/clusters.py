"""Clusters that stand in for cell types. They come from the held-out features, so no candidate's input defines them."""

from typing import NamedTuple

import numpy as np

from scsweep.tasks.prepare.stage import Prepared
from scsweep.tasks.score.inputs import Column, members
from scsweep.tasks.score.neighbours import nearest
from scsweep.tasks.score.suites.labels.clustering import leiden, leiden_graph

from .parts import NEIGHBOURS
from .profiles import Profiles

# Finer clusters of these features split types along noise and along batches.
_RESOLUTION = 0.5
_MARKERS = 3


class Clusters(NamedTuple):
    column: Column
    """Of the probed cells, numbered from the largest cluster down."""
    markers: list[str]
    """For each cluster, the selected features that are most raised in it."""


def shared_clusters(profiles: Profiles, prepared: Prepared, rows: np.ndarray) -> Clusters | None:
    """None where the cells form one cluster."""
    found = leiden(*leiden_graph(nearest(profiles.values.astype(np.float64), NEIGHBOURS)), _RESOLUTION)
    sizes = np.bincount(found)
    if len(sizes) < 2:
        return None
    codes = np.argsort(np.argsort(-sizes, kind="stable"))[found]
    names = np.array([f"cluster {number}" for number in range(1, len(sizes) + 1)], object)
    return Clusters(Column(codes.astype(np.int32), names), _markers(prepared, rows, codes))


def _markers(prepared: Prepared, rows: np.ndarray, codes: np.ndarray) -> list[str]:
    sums = np.array([np.asarray(prepared.lognorm[rows[cells]].sum(axis=0)).ravel() for cells in members(codes)])
    sizes = np.bincount(codes)[:, None]
    raised = sums / sizes - (sums.sum(axis=0) - sums) / (len(rows) - sizes)
    return [", ".join(prepared.features[np.argsort(-row, kind="stable")[:_MARKERS]]) for row in raised]
