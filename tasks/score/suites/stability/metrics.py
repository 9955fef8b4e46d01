"""How much an embedding's Leiden clusters depend on Leiden's own seed."""

from itertools import combinations

import numpy as np
from sklearn.metrics import adjusted_rand_score

from scsweep.tasks.score.declaration import Undefined, Values, undefined
from scsweep.tasks.score.fuzzy_graph import fuzzy_graph
from scsweep.tasks.score.inputs import ScoreInput, SuiteResult
from scsweep.tasks.score.sampling import scored_sample
from scsweep.tasks.score.settings import Scoring
from scsweep.tasks.score.suites.paper.compactness import leiden

from . import STABILITY

_REPEATS = 5


def stability_metrics(inputs: ScoreInput, settings: Scoring) -> SuiteResult:
    sample = scored_sample(inputs.embedding, settings)
    if isinstance(sample, Undefined):
        return SuiteResult(undefined(STABILITY.metrics, sample.reason))
    rows, geometry = sample
    graph = fuzzy_graph(*geometry.neighbours(settings.map_neighbors - 1))
    seeds = range(settings.scoring_seed, settings.scoring_seed + _REPEATS)
    clusters = {f"leiden_{seed}": leiden(graph, settings.resolution, seed) for seed in seeds}
    agreement = [adjusted_rand_score(*pair) for pair in combinations(clusters.values(), 2)]
    values: Values = {"leiden_ari_median": np.median(agreement), "leiden_ari_min": min(agreement)}
    return SuiteResult(values, per_cell={"row": rows} | clusters)
