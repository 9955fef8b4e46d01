"""How well a 2-D map keeps an embedding's distances and neighbours."""

import numpy as np

from scsweep.tasks.score.declaration import Undefined, Values
from scsweep.tasks.score.pairwise import Pairwise


def projection_metrics(embedding: Pairwise, flat: Pairwise) -> Values:
    n = len(embedding.points)
    sizes = np.arange(1, n - 1)
    shared = np.cumsum(_joining_counts(embedding.order, flat.order))[:-1]
    quality = shared / (sizes * n)
    k_max = int(np.argmax(quality - sizes / (n - 1))) + 1

    x, y = embedding.pair_ranks, flat.pair_ranks
    spread = np.sqrt((x @ x) * (y @ y))
    parts: Values = {
        "distance_correlation": x @ y / spread if spread else Undefined("all distances between cells are equal"),
        "q_local": quality[:k_max].mean(),
        "q_global": quality[k_max:].mean() if k_max < n - 2 else Undefined("no neighbourhood exceeds k_max"),
    }
    missing = [part for part in parts.values() if isinstance(part, Undefined)]
    numbers = [part for part in parts.values() if not isinstance(part, Undefined)]
    overall = missing[0] if missing else sum(numbers) / len(numbers)
    return {**parts, "k_max": k_max, "overall": overall}


def _joining_counts(order: np.ndarray, other_order: np.ndarray) -> np.ndarray:
    """How many (cell, neighbour) pairs are first shared at each neighbourhood size: the larger of two ranks."""
    n, width = order.shape
    positions = np.arange(width)
    counts = np.zeros(width, np.int64)
    rank = np.empty(n, np.int64)
    for neighbours, other_neighbours in zip(order, other_order, strict=True):
        rank[neighbours] = positions
        counts += np.bincount(np.maximum(positions, rank[other_neighbours]), minlength=width)
    return counts
