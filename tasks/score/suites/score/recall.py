"""How well each class of cells, such as a type or a condition, is told from the others by its neighbours' vote."""

from typing import NamedTuple

import numpy as np

from scsweep.tasks.score.inputs import MISSING
from scsweep.util.compiling import cached_njit

from .parts import NEIGHBOURS


class Votes(NamedTuple):
    classes: np.ndarray
    """Each cell's class, or `MISSING`."""
    voted: np.ndarray
    """The class that its neighbours give it, or `MISSING` where it has no class or no voter."""

    def recalls(self, n_classes: int) -> np.ndarray:
        """NaN for a class without cells."""
        known = self.classes != MISSING
        sizes = np.bincount(self.classes[known], minlength=n_classes)
        hits = np.bincount(self.classes[known & (self.voted == self.classes)], minlength=n_classes)
        return hits / np.where(sizes > 0, sizes, np.nan)

    def among(self, cells: np.ndarray) -> Votes:
        return Votes(self.classes[cells], self.voted[cells])


def vote(neighbours: np.ndarray, classes: np.ndarray, kept: np.ndarray | None = None) -> Votes:
    """Cells that are not `kept` neither vote nor are voted on."""
    classes = (classes if kept is None else np.where(kept, classes, MISSING)).astype(np.int64)
    # A class of under 16 cells could not fill its cells' 15 nearest, however well it lay apart.
    reach = np.clip(np.bincount(classes[classes != MISSING]) - 1, 1, NEIGHBOURS)
    return Votes(classes, _majorities(neighbours, classes, reach))


@cached_njit(nogil=True)
def _majorities(neighbours: np.ndarray, classes: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """A tie goes to the class that reached that count first, from the nearest cell out, so no name is favoured."""
    voted = np.full(len(classes), MISSING)
    counts = np.zeros(len(reach), np.int64)
    for cell in range(len(classes)):
        if classes[cell] == MISSING:
            continue
        seen = 0
        most = 0
        for other in neighbours[cell]:
            if seen == reach[classes[cell]]:
                break
            if classes[other] != MISSING:
                seen += 1
                counts[classes[other]] += 1
                if counts[classes[other]] > most:
                    most = counts[classes[other]]
                    voted[cell] = classes[other]
        counts[:] = 0
    return voted
