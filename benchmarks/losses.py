"""How often the answer names a type that its leader is no worse on, and how often it finds one that is.

    python -m benchmarks.losses [TRIALS]

Cells are simulated. Each method sees the same cells through noise of its own, so that all are equally good.
"""

import sys
from typing import NamedTuple

import numpy as np

from scsweep.analysis.stats.classes import Classes, clear_losses
from scsweep.tasks.score.inputs import ScoreInput, encode_columns
from scsweep.tasks.score.settings import Scoring
from scsweep.tasks.score.suites.score import TYPE
from scsweep.tasks.score.suites.score.breakdown import breakdown

_DIMENSIONS = 8


class Design(NamedTuple):
    sizes: tuple[int, ...]
    """Of the types."""
    n_methods: int
    n_seeds: int = 1
    seed_noise: float = 0.0
    """How far each seed moves each type."""
    merged: float = 0.0
    """How far the first method moves the last type towards the first."""


NO_LOSS = {
    "2 types, 2 methods": Design((100, 100), 2),
    "2 types of 1,000 cells, 2 methods": Design((1000, 1000), 2),
    "types of 5 to 200 cells, 2 methods": Design((200, 100, 50, 20, 10, 5), 2),
    "types of 5 to 200 cells, 6 methods": Design((200, 100, 50, 20, 10, 5), 6),
    "3 seeds that differ, 2 methods": Design((200, 100, 50), 2, 3, 0.3),
    "1 seed of methods whose seeds differ": Design((200, 100, 50), 2, 1, 0.3),
}
WITH_LOSS = {f"a type of {n} cells is merged, 3 methods": Design((200, 100, n), 3, merged=1) for n in (10, 20, 50)}


def simulated_classes(design: Design, rng: np.random.Generator) -> Classes:
    labels = np.repeat(np.arange(len(design.sizes)), design.sizes)
    # Types that overlap have recalls far from 0 and 1, where there is most noise.
    centres = (4 if design.merged else 2) * np.eye(_DIMENSIONS)[: len(design.sizes)]
    cells = centres[labels] + 0.7 * rng.normal(size=(len(labels), _DIMENSIONS))
    columns = encode_columns({"label": labels})

    def run(method: int) -> dict:
        shifts = design.seed_noise * rng.normal(size=centres.shape)
        if method == 0:
            shifts[-1] += design.merged * (centres[0] - centres[-1])
        embedding = cells + shifts[labels] + 0.7 * rng.normal(size=cells.shape)
        return breakdown(ScoreInput(embedding, columns), np.arange(len(labels)), None, Scoring()).classes[TYPE]

    seeds = {str(method): [run(method) for _ in range(design.n_seeds)] for method in range(design.n_methods)}
    return Classes("simulated", TYPE, seeds, frozenset())


def rate_of_naming(design: Design, trials: int) -> float:
    """Without a loss, of any type for any one method. With one, of the merged type for the method that merges it."""
    rng = np.random.default_rng(0)
    named = []
    for _ in range(trials):
        classes = simulated_classes(design, rng)
        if design.merged:
            named.append(any(loss.position == len(design.sizes) - 1 for loss in clear_losses([classes], "0")))
        else:
            named += [bool(clear_losses([classes], method)) for method in classes.seeds]
    return float(np.mean(named))


if __name__ == "__main__":
    n_trials = int(sys.argv[1]) if sys.argv[1:] else 200
    for name, design in (NO_LOSS | WITH_LOSS).items():
        print(f"{name}: {rate_of_naming(design, n_trials):.1%}", flush=True)
