"""The score with labels: whether cells of one label lie together, and whether their batches mix."""

import numpy as np
from scipy import sparse
from scipy.stats import entropy

from scsweep.tasks.score.declaration import Undefined
from scsweep.tasks.score.inputs import MISSING, ScoreInput, dense_codes
from scsweep.tasks.score.pairwise import Pairwise
from scsweep.tasks.score.sampling import MIN_CELLS, probe_rows, searched
from scsweep.tasks.score.settings import Scoring
from scsweep.util.compiling import cached_njit

from .jackknife import Replicated, jackknife_groups, replicate
from .parts import COLLAPSED, LEAST_EXPECTED_MIXING, NEIGHBOURS, ONE_BATCH, Parts, batches_of, share_of_like_pairs

_MIXING_NEIGHBOURS = 30
_TYPE_WIDE_CELLS = 2000
_TYPE_WIDE_WEIGHT = 0.25


def labelled_rows(labels: np.ndarray | None, settings: Scoring) -> np.ndarray | Undefined:
    """A sample of the labelled cells, without the labels that are too rare in it."""
    if labels is None:
        return Undefined("there are no labels")
    rows = np.flatnonzero(labels != MISSING)
    rows = rows[probe_rows(len(rows), settings)]
    rows = rows[np.bincount(labels[rows])[labels[rows]] >= settings.min_label_cells]
    if len(np.unique(labels[rows])) < 2:
        return Undefined(f"fewer than two labels have {settings.min_label_cells} cells")
    if len(rows) < MIN_CELLS:
        return Undefined(f"it needs {MIN_CELLS} labelled cells")
    return rows


def label_parts(inputs: ScoreInput, rows: np.ndarray, settings: Scoring) -> Replicated[Parts]:
    assert inputs.labels is not None
    groups = jackknife_groups(inputs.columns, rows, settings)
    sample = searched(inputs, rows)
    if isinstance(sample, Undefined):
        return replicate(lambda _: COLLAPSED, groups)
    labels = dense_codes(inputs.labels[rows])
    batches = batches_of(inputs.columns, rows)
    neighbours = sample.neighbours.indices
    local_reach = np.full(labels.max() + 1, NEIGHBOURS)
    # In a random order, since `Pairwise` breaks ties by position.
    few = np.random.default_rng([settings.scoring_seed, 2]).permutation(len(rows))[:_TYPE_WIDE_CELLS]
    ranked = Pairwise(sample.points[few]).order

    def parts(kept: np.ndarray) -> Parts:
        local = _kappa(neighbours, kept, labels, local_reach)
        others_of_label = np.bincount(labels[few][kept[few]]) - 1
        type_wide = _kappa(ranked, kept[few], labels[few], others_of_label)
        biology = (1 - _TYPE_WIDE_WEIGHT) * local + _TYPE_WIDE_WEIGHT * type_wide
        return Parts(max(biology, 0.0), _mixing(neighbours, kept, labels, batches))

    return replicate(parts, groups)


def _kappa(neighbours: np.ndarray, kept: np.ndarray, labels: np.ndarray, reach: np.ndarray) -> float:
    """The share of a cell's nearest `reach[label]` that have its label, on a scale from chance to 1."""
    chance = share_of_like_pairs(labels[kept])
    if chance == 1:
        return 0.0
    return (_same_label_share(neighbours, kept, labels, reach) - chance) / (1 - chance)


@cached_njit(nogil=True)
def _same_label_share(neighbours: np.ndarray, kept: np.ndarray, labels: np.ndarray, reach: np.ndarray) -> float:
    total = 0.0
    n_cells = 0
    for cell in np.flatnonzero(kept):
        label = labels[cell]
        seen = 0
        same = 0
        for other in neighbours[cell]:
            if seen == reach[label]:
                break
            seen += kept[other]
            same += kept[other] & (labels[other] == label)
        if seen:
            total += same / seen
            n_cells += 1
    return total / max(n_cells, 1)


def _mixing(neighbours: np.ndarray, kept: np.ndarray, labels: np.ndarray, batches: np.ndarray) -> float | Undefined:
    """Among a cell's neighbours of its own label, the pairs that differ in batch, over those expected."""
    if not batches.any():
        return ONE_BATCH
    expected_share = _expected_share(labels[kept], batches[kept])
    if np.average(expected_share, weights=np.bincount(labels[kept])) < LEAST_EXPECTED_MIXING:
        return Undefined("each label lies in one batch, so there is nothing to mix")
    observed, expected = _unlike_pairs(np.flatnonzero(kept), neighbours, kept, labels, batches, expected_share)
    return min(observed / expected, 1.0) if expected else 0.0


def mixing_by_label(neighbours: np.ndarray, labels: np.ndarray, batches: np.ndarray) -> list[float]:
    """The mixing of each label alone. NaN where it lies in one batch, or its cells are not each other's neighbours."""
    labels = labels.astype(np.intp)
    known = labels != MISSING
    expected_share = _expected_share(labels[known], batches[known])
    mixing = []
    for label, share in enumerate(expected_share):
        cells = np.flatnonzero(labels == label)
        observed, expected = _unlike_pairs(cells, neighbours, known, labels, batches, expected_share)
        mixing.append(min(observed / expected, 1.0) if expected and share >= LEAST_EXPECTED_MIXING else np.nan)
    return mixing


def _expected_share(labels: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """For each label, the share of its pairs of cells that differ in batch."""
    table = _crossed(labels, batches)
    sizes = table.sum(axis=1)
    unlike_pairs = sizes**2 - table.power(2).sum(axis=1)
    return unlike_pairs / np.maximum(sizes * (sizes - 1), 1)


@cached_njit(nogil=True)
def _unlike_pairs(
    cells: np.ndarray,
    neighbours: np.ndarray,
    kept: np.ndarray,
    labels: np.ndarray,
    batches: np.ndarray,
    expected_share: np.ndarray,
) -> tuple[float, float]:
    observed = 0.0
    expected = 0.0
    in_batch = np.zeros(batches.max() + 1, np.int64)
    for cell in cells:
        seen = 0
        same = 0
        for other in neighbours[cell]:
            if seen == _MIXING_NEIGHBOURS:
                break
            seen += kept[other]
            if kept[other] and labels[other] == labels[cell]:
                observed += same - in_batch[batches[other]]
                in_batch[batches[other]] += 1
                same += 1
        expected += expected_share[labels[cell]] * same * (same - 1) / 2
        for other in neighbours[cell]:
            in_batch[batches[other]] = 0
    return observed, expected


def _crossed(labels: np.ndarray, batches: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(labels)), (labels, batches)))


def entropy_explained(labels: np.ndarray, batches: np.ndarray) -> float:
    """The share of the labels' entropy that knowing the batch removes."""
    table = _crossed(dense_codes(labels), batches)
    of_labels = entropy(table.sum(axis=1))
    mutual = of_labels + entropy(table.sum(axis=0)) - entropy(table.data)
    return float(np.clip(mutual / of_labels, 0, 1))
