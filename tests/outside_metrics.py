"""Running scib-metrics on the neighbours that scsweep uses."""

import numpy as np
from scib_metrics.nearest_neighbors import NeighborsResults
from sklearn.neighbors import NearestNeighbors


def exact_neighbours(z, n_neighbors):
    """Each cell comes first among its own."""
    distances, indices = NearestNeighbors().fit(z).kneighbors(n_neighbors=min(n_neighbors, len(z)) - 1)
    return NeighborsResults(np.column_stack([range(len(z)), indices]), np.pad(distances, ((0, 0), (1, 0))))
