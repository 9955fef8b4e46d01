"""How far cells agree with their nearest neighbours, and with the nearest tenth of all cells."""

from typing import NamedTuple

import numpy as np

from scsweep.tasks.score.neighbours import row_blocks
from scsweep.tasks.score.settings import Scoring
from scsweep.util.compiling import cached_njit

from .parts import NEIGHBOURS
from .profiles import Profiles

_WIDE_SHARE = 0.1
_SAMPLED_PAIRS = 4_000_000
_FEWEST_PARTNERS = 200


class Partners(NamedTuple):
    """Row i describes the cells that cell i is compared with."""

    cells: np.ndarray
    agreement: np.ndarray
    weight: np.ndarray
    """The number of cells that each stands for."""


class Agreement(NamedTuple):
    """Of cells with their neighbours."""

    mean: float
    share_across: float
    """The share of the neighbours that are from other batches."""
    mean_across: float
    """With those alone."""


def nearest_partners(neighbours: np.ndarray, profiles: Profiles | None) -> Partners:
    """Without profiles, every agreement is 0."""
    agreement = np.zeros(neighbours.shape, np.float32) if profiles is None else _agreements(neighbours, *profiles)
    return Partners(neighbours, agreement, np.ones(neighbours.shape, np.float32))


def sampled_partners(profiles: Profiles, settings: Scoring) -> Partners:
    """All other cells where they are few, and else a priority sample, whose weights keep sums unbiased.

    Where counts are sparse, the few pairs that share a feature hold the signal. This sample favours them.
    """
    values, leverage, batches = profiles
    n = len(values)
    width = min(n - 1, max(_SAMPLED_PAIRS // n, _FEWEST_PARTNERS))
    partners = Partners(*(np.empty((n, width), kind) for kind in (np.int32, np.float32, np.float32)))
    rng = np.random.default_rng([settings.scoring_seed, 3])
    for rows in row_blocks(n, n):
        agreement = values[rows] @ values.T
        agreement += (leverage[rows] @ leverage.T) * (batches[rows, None] == batches)
        importance = np.abs(agreement)
        importance += max(importance.mean(), 1e-12)
        np.fill_diagonal(importance[:, rows], 0)
        priority = importance / (1 - rng.random(importance.shape, np.float32))
        highest = np.argpartition(priority, -width - 1, axis=1)[:, -width - 1 :]
        threshold = np.take_along_axis(priority, highest[:, :1], axis=1)
        # Shuffled, since ties in distance are broken by position.
        chosen = rng.permuted(highest[:, 1:], axis=1)
        partners.cells[rows] = chosen
        partners.agreement[rows] = np.take_along_axis(agreement, chosen, axis=1)
        partners.weight[rows] = np.maximum(threshold / np.take_along_axis(importance, chosen, axis=1), 1)
    return partners


def by_distance(partners: Partners, points: np.ndarray) -> Partners:
    ordered = Partners(*map(np.empty_like, partners))
    for rows in row_blocks(len(points), 8 * partners.cells.shape[1]):
        order = _squared_distances(points[rows], points, partners.cells[rows]).argsort(axis=1)
        for source, target in zip(partners, ordered, strict=True):
            target[rows] = np.take_along_axis(source[rows], order, axis=1)
    return ordered


def local_agreement(partners: Partners, kept: np.ndarray, batches: np.ndarray) -> Agreement:
    return Agreement(*_average(*partners, kept, batches, float(NEIGHBOURS)))


def wide_agreement(partners: Partners, kept: np.ndarray, batches: np.ndarray) -> Agreement:
    return Agreement(*_average(*partners, kept, batches, max(_WIDE_SHARE * kept.sum(), float(NEIGHBOURS))))


@cached_njit(nogil=True)
def _average(
    cells: np.ndarray, agreement: np.ndarray, weight: np.ndarray, kept: np.ndarray, batches: np.ndarray, reach: float
) -> tuple[float, float, float]:
    """Over each kept cell's first kept partners, until they stand for `reach` cells."""
    total = n_pairs = total_across = n_across = 0.0
    for cell in np.flatnonzero(kept):
        seen = 0.0
        for place, other in enumerate(cells[cell]):
            if seen >= reach:
                break
            if not kept[other]:
                continue
            seen += weight[cell, place]
            total += weight[cell, place] * agreement[cell, place]
            if batches[cell] != batches[other]:
                n_across += weight[cell, place]
                total_across += weight[cell, place] * agreement[cell, place]
        n_pairs += seen
    return total / max(n_pairs, 1), n_across / max(n_pairs, 1), total_across / max(n_across, 1)


@cached_njit(nogil=True)
def _agreements(neighbours: np.ndarray, values: np.ndarray, leverage: np.ndarray, batches: np.ndarray) -> np.ndarray:
    found = np.empty(neighbours.shape, np.float32)
    for cell in range(len(neighbours)):
        for place, other in enumerate(neighbours[cell]):
            found[cell, place] = _product(values, cell, other)
            if batches[cell] == batches[other]:
                found[cell, place] += _product(leverage, cell, other)
    return found


@cached_njit(nogil=True, fastmath={"reassoc"})
def _product(matrix: np.ndarray, first: int, second: int) -> float:
    total = 0.0
    for column in range(matrix.shape[1]):
        total += matrix[first, column] * matrix[second, column]
    return total


@cached_njit(nogil=True, fastmath={"reassoc"})
def _squared_distances(origins: np.ndarray, points: np.ndarray, others: np.ndarray) -> np.ndarray:
    squares = np.empty(others.shape)
    for row in range(len(others)):
        for place, other in enumerate(others[row]):
            square = 0.0
            for axis in range(points.shape[1]):
                square += (origins[row, axis] - points[other, axis]) ** 2
            squares[row, place] = square
    return squares
