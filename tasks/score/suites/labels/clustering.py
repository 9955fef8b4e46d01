"""How well clustering an embedding recovers the labels."""

import igraph
import numpy as np
from scipy import sparse
from sklearn import metrics

from scsweep.tasks.score.declaration import Values
from scsweep.tasks.score.fuzzy_graph import fuzzy_graph
from scsweep.tasks.score.neighbours import Neighbours

from .igraph_compat import seeded_as_in_scanpy

_RESOLUTIONS = [step / 10 for step in range(1, 31)]
_IF_TOO_FEW = [3.5, 4.0, 4.5, 5.0, 5.5, 6.0]


def scan_leiden(neighbours: Neighbours, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """The clusters nearest in number to the labels (ties: higher NMI, lower resolution), and their resolution."""
    graph, weights = leiden_graph(neighbours)
    n_labels = _n_levels(labels)

    clusterings = {resolution: leiden(graph, weights, resolution) for resolution in _RESOLUTIONS}
    for resolution in _IF_TOO_FEW:
        if max(map(_n_levels, clusterings.values())) >= n_labels:
            break
        clusterings[resolution] = leiden(graph, weights, resolution)

    def nmi(resolution: float) -> float:
        # Rounded, so that the numbering of equal clusterings cannot decide.
        return round(metrics.normalized_mutual_info_score(labels, clusterings[resolution]), 12)

    gaps = {resolution: abs(_n_levels(clusters) - n_labels) for resolution, clusters in clusterings.items()}
    closest = [resolution for resolution, gap in gaps.items() if gap == min(gaps.values())]
    best = max(closest, key=nmi)
    return clusterings[best], best


def _n_levels(codes: np.ndarray) -> int:
    return int(codes.max()) + 1


def leiden_graph(neighbours: Neighbours) -> tuple[igraph.Graph, list[float]]:
    """scanpy's graph of 15 neighbours, and its edges' weights."""
    edges = sparse.triu(fuzzy_graph(*neighbours.first(14))).tocoo()
    # scanpy lists each edge twice. Once at twice the weight gives the same clusters sooner.
    graph = igraph.Graph(len(neighbours.indices), zip(edges.row.tolist(), edges.col.tolist(), strict=True))
    return graph, (2 * edges.data).tolist()


def leiden(graph: igraph.Graph, weights: list[float], resolution: float) -> np.ndarray:
    with seeded_as_in_scanpy():
        return np.array(graph.community_leiden("modularity", weights, resolution, n_iterations=2).membership)


def cluster_agreement(labels: np.ndarray, clusters: np.ndarray) -> Values:
    # The V-measure is the mutual information, normalised by the mean of the two entropies.
    homogeneity, completeness, v_measure = metrics.homogeneity_completeness_v_measure(labels, clusters)
    return {
        "ari": metrics.adjusted_rand_score(labels, clusters),
        "nmi": v_measure,
        "hom": homogeneity,
        "com": completeness,
        "fmi": metrics.fowlkes_mallows_score(labels, clusters),
    }
