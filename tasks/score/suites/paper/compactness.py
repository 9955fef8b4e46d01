"""How tight and separate an embedding's own clusters are."""

import igraph
import leidenalg
import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score, silhouette_score

from scsweep.tasks.score.declaration import Undefined, Values, undefined
from scsweep.tasks.score.pairwise import Pairwise
from scsweep.tasks.score.settings import Scoring

from . import COMPACTNESS


def cluster(geometry: Pairwise, graph: sparse.csr_matrix, settings: Scoring) -> np.ndarray:
    if settings.clustering == "kmeans":
        k = min(settings.n_clusters, len(np.unique(geometry.points, axis=0)))
        return KMeans(k, n_init=10, random_state=settings.scoring_seed).fit_predict(geometry.points)
    return leiden(graph, settings.resolution, settings.scoring_seed)


def leiden(graph: sparse.csr_matrix, resolution: float, seed: int) -> np.ndarray:
    edges = graph.tocoo()
    # Directed, with every edge both ways, and run to convergence: what scanpy's leidenalg flavour does.
    partition = leidenalg.find_partition(
        igraph.Graph(graph.shape[0], np.column_stack([edges.row, edges.col]).tolist(), directed=True),
        leidenalg.RBConfigurationVertexPartition,
        weights=edges.data.tolist(),
        resolution_parameter=resolution,
        n_iterations=-1,
        seed=seed,
    )
    return np.array(partition.membership)


def compactness_metrics(geometry: Pairwise, clusters: np.ndarray) -> Values:
    _, first, members = np.unique(clusters, return_index=True, return_inverse=True)
    if not 1 < len(first) < len(clusters):
        return undefined(COMPACTNESS, f"the {len(clusters)} cells form {len(first)} cluster(s)")
    # scikit-learn treats distances under 1e-8 as zero and loses precision far from the origin.
    points = geometry.points - geometry.points.mean(axis=0)
    points /= np.abs(points).max()
    collapsed = (points == points[first][members]).all()
    infinite = Undefined("each cluster is one point, so the index is infinite")
    return {
        "asw": silhouette_score(geometry.distances, clusters, metric="precomputed"),
        "dav": davies_bouldin_score(points, clusters),
        "cal": infinite if collapsed else calinski_harabasz_score(points, clusters),
    }
