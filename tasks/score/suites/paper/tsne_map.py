"""The t-SNE map: openTSNE's affinities and optimiser, with an exact gradient."""

import numpy as np
from openTSNE import TSNE, initialization
from openTSNE.affinity import PerplexityBasedNN
from openTSNE.nearest_neighbors import PrecomputedNeighbors

from scsweep.tasks.score.pairwise import Pairwise

from .opentsne_compat import exact_gradient


def tsne_map(geometry: Pairwise, perplexity: float, seed: int) -> np.ndarray:
    n, d = geometry.points.shape
    perplexity = min(perplexity, (n - 1) / 3)
    indices, distances = geometry.neighbours(int(3 * perplexity))
    # openTSNE's search for bandwidths has absolute tolerances, so it needs distances near 1.
    distances /= distances.mean() or 1
    affinities = PerplexityBasedNN(perplexity=perplexity, knn_index=PrecomputedNeighbors(indices, distances))
    at_least_2d = np.pad(geometry.points, ((0, 0), (0, max(0, 2 - d))))
    start = initialization.pca(at_least_2d, random_state=seed)
    tsne = TSNE(negative_gradient_method=exact_gradient, random_state=seed)
    return np.array(tsne.fit(affinities=affinities, initialization=start))
