"""The samples of cells that are scored. None depends on the embedding, so all methods of a dataset share them."""

from typing import NamedTuple

import numpy as np

from .declaration import Undefined
from .inputs import Columns, SampledEmbedding, ScoreInput
from .neighbours import Neighbours, nearest
from .pairwise import Pairwise
from .settings import Scoring

MIN_CELLS = 10
WIDEST_SEARCH = 89
"""Three times LISI's perplexity, less the cell itself."""


class Sample(NamedTuple):
    points: np.ndarray
    neighbours: Neighbours


def uniform_rows(n: int, most: int, settings: Scoring) -> np.ndarray:
    return np.sort(np.random.default_rng(settings.scoring_seed).choice(n, min(n, most), replace=False))


def probe_rows(n: int, settings: Scoring) -> np.ndarray:
    return uniform_rows(n, settings.max_probe_cells, settings)


def rows_probed(n_cells: int, columns: Columns, settings: Scoring) -> np.ndarray:
    """The `rows` of a suite that reads `probe_rows`."""
    return probe_rows(n_cells, settings)


def rows_scored(n_cells: int, columns: Columns, settings: Scoring) -> np.ndarray:
    """The `rows` of a suite that reads `scored_sample`."""
    return uniform_rows(n_cells, settings.max_cells, settings)


def stratified_rows(rows: np.ndarray, strata: list[np.ndarray], settings: Scoring) -> np.ndarray:
    """Evenly spaced through the shuffled strata, which gives each its share to within one cell."""
    most = settings.max_label_cells
    if len(rows) <= most:
        return rows
    shuffle = np.random.default_rng(settings.scoring_seed).permutation(len(rows))
    order = np.lexsort([shuffle, *(stratum[rows] for stratum in reversed(strata))])
    evenly_spaced = np.arange(most) * len(rows) // most
    return np.sort(rows[order[evenly_spaced]])


def scored_sample(
    embedding: np.ndarray | SampledEmbedding, settings: Scoring
) -> tuple[np.ndarray, Pairwise] | Undefined:
    """The rows that the quadratic metrics read, and all their distances."""
    rows = uniform_rows(len(embedding), settings.max_cells, settings)
    points = _points(embedding, rows)
    return points if isinstance(points, Undefined) else (rows, Pairwise(points))


def searched(inputs: ScoreInput, rows: np.ndarray) -> Sample | Undefined:
    """Those cells and their neighbours among themselves. Suites that score the same cells search once."""
    key = rows.tobytes()
    if key not in inputs.searches:
        points = _points(inputs.embedding, rows)
        if isinstance(points, Undefined):
            return points
        inputs.searches[key] = Sample(points, nearest(points, WIDEST_SEARCH))
    return inputs.searches[key]


def _points(embedding: np.ndarray | SampledEmbedding, rows: np.ndarray) -> np.ndarray | Undefined:
    points = embedding[rows].astype(np.float64)
    if len(rows) < MIN_CELLS:
        return Undefined(f"these metrics need {MIN_CELLS} cells")
    if (points == points[0]).all():
        return Undefined("every scored cell is at the same point")
    # Extreme scales are brought near 1 by a power of two, which changes no ratio of distances.
    exponent = int(np.frexp(np.ptp(points, axis=0).max())[1])
    return np.ldexp(points, -exponent) if abs(exponent) > 20 else points
