"""The score without labels: whether neighbours agree on features that no method was given."""

import math
from typing import NamedTuple

import numpy as np

from scsweep.tasks.prepare.kernels import submatrix
from scsweep.tasks.score.declaration import Undefined
from scsweep.tasks.score.inputs import CountsInput, ScoreInput
from scsweep.tasks.score.neighbours import nearest
from scsweep.tasks.score.sampling import WIDEST_SEARCH, probe_rows, searched
from scsweep.tasks.score.settings import Scoring
from scsweep.tasks.score.suites.held_out.features import held_out_columns
from scsweep.util.compiling import cached_njit

from .jackknife import Groups, Replicated, jackknife_groups, replicate
from .parts import COLLAPSED, LEAST_EXPECTED_MIXING, NEIGHBOURS, ONE_BATCH, Parts, batches_of, share_of_like_pairs
from .profiles import Profiles, held_out_profiles

_REFERENCE_COMPONENTS = 30
_LEAST_SIGNAL_TO_NOISE = 5


class Agreement(NamedTuple):
    """Of cells with their neighbours."""

    mean: float
    across_batches: float
    """The part of `mean` that neighbours from other batches give."""
    noise: float
    """The standard error that `mean` would have at most, if neighbours were unrelated."""
    expected_across: float
    """The share of all pairs of cells that differ in batch."""


class Signal(NamedTuple):
    """What a dataset's counts give to the scores of all its embeddings."""

    profiles: Profiles
    groups: Groups
    reference: Replicated[Agreement]
    """What the leading components reach. It is the unit of `free_biology`."""


def held_out_signal(counts: CountsInput, settings: Scoring) -> Signal | Undefined:
    prepared = counts.prepared
    rows = probe_rows(len(prepared.cells), settings)
    columns = held_out_columns(prepared)
    if not len(columns):
        return Undefined("no feature is held out")
    values = submatrix(counts.raw.matrix, prepared.cells[rows], columns).toarray()
    if prepared.modality == "atac":
        np.minimum(values, 1, out=values)
    profiles = held_out_profiles(values, prepared.depth[rows], batches_of(counts.columns, rows))
    groups = jackknife_groups(counts.columns, rows, settings)

    components = prepared.pcs[rows, :_REFERENCE_COMPONENTS].astype(np.float64)
    directions = components / np.maximum(np.linalg.norm(components, axis=1, keepdims=True), 1e-12)
    reference = _agreements(nearest(directions, WIDEST_SEARCH).indices, profiles, groups)
    if reference.whole.mean <= _LEAST_SIGNAL_TO_NOISE * reference.whole.noise:
        return Undefined(f"the {len(columns):,} held-out features carry no measurable signal beyond depth and batch")
    return Signal(profiles, groups, reference)


def free_parts(inputs: ScoreInput, signal: Signal, settings: Scoring) -> Replicated[Parts]:
    sample = searched(inputs, probe_rows(len(inputs.embedding), settings))
    if isinstance(sample, Undefined):
        return replicate(lambda _: COLLAPSED, signal.groups)
    own = _agreements(sample.neighbours.indices, signal.profiles, signal.groups)
    replicates = {
        kind: list(map(_parts, agreements, signal.reference.replicates[kind]))
        for kind, agreements in own.replicates.items()
    }
    return Replicated(_parts(own.whole, signal.reference.whole), replicates)


def _parts(own: Agreement, reference: Agreement) -> Parts:
    # Leaving out a donor can take all the signal with it.
    unit = max(reference.mean, reference.noise)
    biology = max(own.mean, 0.0) / unit if unit else 0.0
    if own.expected_across == 0:
        return Parts(biology, ONE_BATCH)
    if own.expected_across < LEAST_EXPECTED_MIXING:
        return Parts(biology, Undefined("nearly all cells are in one batch"))
    if biology == 0:
        return Parts(biology, 0.0)
    # Neighbours from other batches count by how well they agree, so laying unlike cells on each other earns little.
    crossing = own.across_batches / own.mean / own.expected_across
    # The root, because batches that differ in their types cannot mix in full and should not be pushed to.
    return Parts(biology, math.sqrt(min(max(crossing, 0.0), 1.0)))


def _agreements(neighbours: np.ndarray, profiles: Profiles, groups: Groups) -> Replicated[Agreement]:
    known = np.full(neighbours.shape, np.nan, np.float32)

    def agreement(kept: np.ndarray) -> Agreement:
        n_pairs, total, across, squares = _sum_agreements(neighbours, kept, *profiles, known)
        n_pairs = max(n_pairs, 1)
        # A pair of mutual neighbours is counted twice.
        noise = math.sqrt(2 * squares) / n_pairs
        return Agreement(total / n_pairs, across / n_pairs, noise, 1 - share_of_like_pairs(profiles.batches[kept]))

    return replicate(agreement, groups)


@cached_njit(nogil=True)
def _sum_agreements(
    neighbours: np.ndarray,
    kept: np.ndarray,
    values: np.ndarray,
    leverage: np.ndarray,
    batches: np.ndarray,
    known: np.ndarray,
) -> tuple[int, float, float, float]:
    """Over each kept cell's nearest kept neighbours. `known` holds the pairs computed so far, and NaN elsewhere."""
    n_pairs = 0
    total = across = squares = 0.0
    for cell in np.flatnonzero(kept):
        seen = 0
        for place, other in enumerate(neighbours[cell]):
            if seen == NEIGHBOURS:
                break
            if not kept[other]:
                continue
            seen += 1
            same_batch = batches[cell] == batches[other]
            if np.isnan(known[cell, place]):
                known[cell, place] = _product(values, cell, other)
                if same_batch:
                    known[cell, place] += _product(leverage, cell, other)
            agreement = np.float64(known[cell, place])
            total += agreement
            squares += agreement**2
            if not same_batch:
                across += agreement
        n_pairs += seen
    return n_pairs, total, across, squares


@cached_njit(nogil=True, fastmath={"reassoc"})
def _product(matrix: np.ndarray, first: int, second: int) -> float:
    total = 0.0
    for column in range(matrix.shape[1]):
        total += matrix[first, column] * matrix[second, column]
    return total
