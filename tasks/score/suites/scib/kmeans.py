"""k-means as scib-metrics runs it: to convergence, from one greedy k-means++ start at seed 0."""

import math
import warnings

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from .jax_compat import SEED_0, split, uniform_choice, weighted_choice


def kmeans_clusters(points: np.ndarray, n_clusters: int) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Of fewer distinct points than clusters, which scores low.
        return KMeans(n_clusters, init=points[_start(points, n_clusters)], n_init=1, tol=0).fit_predict(points)


def _start(points: np.ndarray, n_clusters: int) -> list[int]:
    """Each centre is the best of a few cells, drawn by their squared distance from the centres so far."""
    key, draw = split(split(SEED_0, 1)[0])
    centres = [uniform_choice(draw, len(points))]
    (squares,) = cdist(points[centres], points, "sqeuclidean")
    while len(centres) < n_clusters:
        key, draw = split(key)
        candidates = weighted_choice(draw, squares, 2 + int(math.log(n_clusters)))
        with_each = np.minimum(squares, cdist(points[candidates], points, "sqeuclidean"))
        best = with_each.sum(axis=1).argmin()
        centres.append(int(candidates[best]))
        squares = with_each[best]
    return centres
