"""The 20 metrics of the scCCVGBen paper, on one sample and one ranking of its distances."""

import numpy as np

from scsweep.tasks.score.declaration import Undefined, undefined
from scsweep.tasks.score.fuzzy_graph import fuzzy_graph
from scsweep.tasks.score.inputs import ScoreInput, SuiteResult
from scsweep.tasks.score.pairwise import Pairwise
from scsweep.tasks.score.sampling import scored_sample
from scsweep.tasks.score.settings import Scoring

from . import PAPER
from .compactness import cluster, compactness_metrics
from .intrinsic import intrinsic_metrics
from .projection import projection_metrics
from .tsne_map import tsne_map
from .umap_map import umap_map


def paper_metrics(inputs: ScoreInput, settings: Scoring) -> SuiteResult:
    sample = scored_sample(inputs.embedding, settings)
    if isinstance(sample, Undefined):
        return SuiteResult(undefined(PAPER.metrics, sample.reason))
    rows, geometry = sample
    graph = fuzzy_graph(*geometry.neighbours(settings.map_neighbors - 1))
    clusters = cluster(geometry, graph, settings)
    values = compactness_metrics(geometry, clusters)
    per_cell = {"row": rows, "cluster": clusters.astype(np.int32)}
    maps = {
        "umap": umap_map(geometry.points, graph, settings.min_dist, settings.scoring_seed),
        "tsne": tsne_map(geometry, settings.perplexity, settings.scoring_seed).astype(np.float32),
    }
    for name, flat in maps.items():
        values |= {f"{name}_{key}": value for key, value in projection_metrics(geometry, Pairwise(flat)).items()}
        per_cell |= {f"{name}_1": flat[:, 0], f"{name}_2": flat[:, 1]}
    return SuiteResult(values | intrinsic_metrics(inputs.embedding[rows].astype(np.float64)), per_cell)
