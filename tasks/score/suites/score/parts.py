"""What the two scores have in common: biology, mixing, and how they combine."""

from typing import NamedTuple

import numpy as np

from scsweep.cohort.columns import BATCH
from scsweep.tasks.score.declaration import Undefined
from scsweep.tasks.score.inputs import MISSING, Columns, codes_of, dense_codes

from .jackknife import Replicated

NEIGHBOURS = 15
LEAST_EXPECTED_MIXING = 0.01
"""Of pairs of cells, the share that must differ in batch. Below it, a few stray cells would decide the mixing."""
ONE_BATCH = Undefined("there is one batch")


class Parts(NamedTuple):
    biology: float
    mixing: float | Undefined

    def score(self, mixing_weight: float) -> float:
        """Mixing only scales what biology earned."""
        if isinstance(self.mixing, Undefined):
            return self.biology
        return self.biology * (1 - mixing_weight + mixing_weight * self.mixing)


COLLAPSED = Parts(0.0, Undefined("every scored cell is at the same point"))
"""An embedding that tells no cells apart has lost all biology, which is a result and not a gap."""


def replicate_scores(parts: Replicated[Parts], mixing_weight: float) -> dict[str, list[float]]:
    """Where either the whole or a replicate has no mixing, the replicate takes the whole's."""

    def score(replicate: Parts) -> float:
        if isinstance(replicate.mixing, Undefined) or isinstance(parts.whole.mixing, Undefined):
            return Parts(replicate.biology, parts.whole.mixing).score(mixing_weight)
        return replicate.score(mixing_weight)

    return {kind: [float(score(each)) for each in replicates] for kind, replicates in parts.replicates.items()}


def count_levels(codes: np.ndarray | None) -> int:
    return 0 if codes is None else len(np.unique(codes[codes != MISSING]))


def batches_of(columns: Columns, rows: np.ndarray) -> np.ndarray:
    """Numbered from 0. Where there are several batches, the cells of no known batch make one more."""
    batches = codes_of(columns, BATCH)
    if batches is None or count_levels(batches[rows]) < 2:
        return np.zeros(len(rows), np.intp)
    return dense_codes(batches[rows])


def share_of_like_pairs(classes: np.ndarray) -> float:
    """The chance that two different cells are of one class."""
    sizes = np.bincount(classes)
    n = len(classes)
    return float(sizes @ (sizes - 1)) / (n * (n - 1)) if n > 1 else 1.0
