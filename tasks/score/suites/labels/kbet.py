"""kBET (Büttner et al. 2019) within each label, on diffusion neighbours."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh
from scipy.special import chdtrc

from scsweep.tasks.score.declaration import Undefined
from scsweep.tasks.score.fuzzy_graph import fuzzy_graph
from scsweep.tasks.score.inputs import dense_codes
from scsweep.tasks.score.neighbours import Neighbours, nearest

from .mixing import UNMIXABLE, class_totals, mixable_labels

_COMPONENTS = 100
_ALPHA = 0.05
_DENSE_BELOW = 700


def kbet(neighbours: Neighbours, labels: np.ndarray, batches: np.ndarray) -> float | Undefined:
    graph = fuzzy_graph(*neighbours.first(49))
    scores = [_acceptance(graph[cells][:, cells], batch) for cells, batch in mixable_labels(labels, batches)]
    return float(np.mean(scores)) if scores else UNMIXABLE


def _acceptance(graph: sparse.csr_matrix, batches: np.ndarray) -> float:
    mean_batch_size = len(batches) / (batches.max() + 1)
    k = int(np.clip(mean_batch_size // 4, 10, 70))
    count, component = connected_components(graph, directed=False)
    if count > 1:
        kept = np.bincount(component)[component] >= 3 * k
        graph = graph[kept][:, kept]
        batches = dense_codes(batches[kept])
        # A label counts as unmixed if it is in small pieces, or if its large pieces hold only one batch.
        if kept.mean() < 0.75 or batches.max() == 0:
            return 0.0
    around = np.column_stack([batches, batches[nearest(_diffusion_map(graph), k).indices]])
    expected = np.bincount(batches) / len(batches) * around.shape[1]
    observed = class_totals(around, np.ones(around.shape))
    # Σ (o − e)² / e = Σ o² / e − k, in which the absent batches play no part.
    statistic = observed.power(2) @ (1 / expected) - around.shape[1]
    p_values = chdtrc(len(expected) - 1, np.maximum(statistic, 0))
    return float((p_values >= _ALPHA).mean())


def _diffusion_map(graph: sparse.csr_matrix) -> np.ndarray:
    n = graph.shape[0]
    transitions = graph.astype(np.float64)
    for power in (-1, -0.5):  # First for the density of cells, then into a symmetric random walk.
        scale = sparse.diags((transitions @ np.ones(n)) ** power)
        transitions = scale @ transitions @ scale
    if n < _DENSE_BELOW:
        values, vectors = np.linalg.eigh(transitions.toarray())
    else:
        start = np.random.default_rng(0).standard_normal(n)
        values, vectors = eigsh(transitions, _COMPONENTS, v0=start, tol=1e-4)
    largest = np.argsort(-np.abs(values))[: min(_COMPONENTS, n - 1)]
    values, vectors = values[largest], vectors[:, largest]
    # The weight λ / (1 − λ) would be infinite for the stationary states, which get 1.
    weights = np.divide(values, 1 - values, out=np.ones(len(values)), where=values < 1 - 1e-7)
    return np.ascontiguousarray(vectors * weights)
