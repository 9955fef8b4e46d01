"""The score without labels: whether neighbours agree on features that no method was given."""

import math
from typing import NamedTuple

import numpy as np

from scsweep.cohort.columns import LABEL
from scsweep.tasks.prepare.kernels import submatrix
from scsweep.tasks.prepare.stage import Prepared
from scsweep.tasks.score.declaration import Undefined
from scsweep.tasks.score.inputs import CountsInput, ScoreInput, codes_of
from scsweep.tasks.score.neighbours import nearest
from scsweep.tasks.score.sampling import WIDEST_SEARCH, Sample, probe_rows, searched
from scsweep.tasks.score.settings import Scoring
from scsweep.tasks.score.suites.held_out.features import held_out_columns

from .agreement import Partners, by_distance, local_agreement, nearest_partners, sampled_partners, wide_agreement
from .by_labels import labelled_rows
from .clusters import Clusters, shared_clusters
from .jackknife import Groups, Replicated, jackknife_groups, replicate
from .parts import COLLAPSED, LEAST_EXPECTED_MIXING, ONE_BATCH, Parts, batches_of, share_of_like_pairs
from .profiles import Profiles, denoised, held_out_profiles

_REFERENCE_COMPONENTS = 30
_GENES = 1000
_MOST_PEAKS = 5000
_MOST_PEAK_ENTRIES = 20_000_000
_ERRORS_FOR_A_SIGNAL = 4
_ERRORS_FOR_DETAIL = 7


class Yardstick(NamedTuple):
    """What embeddings are measured with. It depends on the dataset alone."""

    profiles: Profiles | None
    """None where counts are too sparse for the nearest neighbours to be judged. Only the wide ones are, then."""
    partners: Partners
    batches: np.ndarray
    groups: Groups


class Signal(NamedTuple):
    """What a dataset's counts give to the scores of all its embeddings."""

    yardstick: Yardstick
    reference: Replicated[Parts]
    """What the leading components reach. Their agreement is the unit of `free_biology`."""
    clusters: Clusters | None
    """Only where there are no labels to score. They are no part of the score."""


def profile_columns(prepared: Prepared, n_cells: int) -> np.ndarray:
    """A peak says less than a gene, so more of them are read where memory allows."""
    if prepared.modality != "atac":
        return held_out_columns(prepared, _GENES)
    return held_out_columns(prepared, int(np.clip(_MOST_PEAK_ENTRIES // n_cells, _GENES, _MOST_PEAKS)))


def held_out_signal(counts: CountsInput, settings: Scoring) -> Signal | Undefined:
    prepared = counts.prepared
    rows = probe_rows(len(prepared.cells), settings)
    columns = profile_columns(prepared, len(rows))
    if not len(columns):
        return Undefined("no feature is held out")
    values = submatrix(counts.raw.matrix, prepared.cells[rows], columns).toarray()
    if prepared.modality == "atac":
        np.minimum(values, 1, out=values)
    batches = batches_of(counts.columns, rows)
    profiles = held_out_profiles(values, prepared.depth[rows], batches)
    groups = jackknife_groups(counts.columns, rows, settings)

    components = prepared.pcs[rows, :_REFERENCE_COMPONENTS].astype(np.float64)
    directions = components / np.maximum(np.linalg.norm(components, axis=1, keepdims=True), 1e-12)
    sample = Sample(directions, nearest(directions, WIDEST_SEARCH))
    detailed = _shows_detail(sample, profiles, groups)
    if detailed:
        profiles = denoised(profiles, prepared.depth[rows])
    yardstick = Yardstick(profiles if detailed else None, sampled_partners(profiles, settings), batches, groups)
    reference = _measure(sample, yardstick)
    if reference.whole.biology <= _ERRORS_FOR_A_SIGNAL * _biology_error(reference):
        return Undefined(f"the {len(columns):,} held-out features carry no measurable signal beyond depth and batch")
    needs_clusters = isinstance(labelled_rows(codes_of(counts.columns, LABEL), settings), Undefined)
    clusters = shared_clusters(profiles, prepared, rows) if needs_clusters and detailed else None
    return Signal(yardstick, reference, clusters)


def _shows_detail(sample: Sample, profiles: Profiles, groups: Groups) -> bool:
    """Whether the nearest neighbours alone clearly agree. If not, the profiles' leading components are noise too."""
    partners = nearest_partners(sample.neighbours.indices, profiles)
    found = replicate(lambda kept: local_agreement(partners, kept, profiles.batches).mean, groups)
    return found.whole > _ERRORS_FOR_DETAIL * _standard_error(found.replicates["cells"])


def _biology_error(parts: Replicated[Parts]) -> float:
    return _standard_error([each.biology for each in parts.replicates["cells"]])


def _standard_error(replicates: list[float]) -> float:
    return math.sqrt((len(replicates) - 1) * np.var(replicates))


def free_parts(inputs: ScoreInput, signal: Signal, settings: Scoring) -> Replicated[Parts]:
    sample = searched(inputs, probe_rows(len(inputs.embedding), settings))
    if isinstance(sample, Undefined):
        return replicate(lambda _: COLLAPSED, signal.yardstick.groups)
    # Leaving out a donor can take all the signal with it.
    least_unit = _biology_error(signal.reference)

    def rescaled(own: Parts, reference: Parts) -> Parts:
        unit = max(reference.biology, least_unit)
        return Parts(max(own.biology, 0.0) / unit, own.mixing)

    own = _measure(sample, signal.yardstick)
    replicates = {
        kind: list(map(rescaled, parts, signal.reference.replicates[kind], strict=True))
        for kind, parts in own.replicates.items()
    }
    return Replicated(rescaled(own.whole, signal.reference.whole), replicates)


def _measure(sample: Sample, yardstick: Yardstick) -> Replicated[Parts]:
    """The biology is the sum of the local and the wide agreement, in no unit yet."""
    batches = yardstick.batches
    nearest_cells = nearest_partners(sample.neighbours.indices, yardstick.profiles)
    sampled_cells = by_distance(yardstick.partners, sample.points)

    def parts(kept: np.ndarray) -> Parts:
        local = local_agreement(nearest_cells, kept, batches)
        wide = wide_agreement(sampled_cells, kept, batches)
        judged = wide if yardstick.profiles is None else local
        likeness = np.clip(judged.mean_across / judged.mean, 0, 1) if judged.mean > 0 else 0.0
        return Parts(local.mean + wide.mean, _mixing(local.share_across, likeness, batches[kept]))

    return replicate(parts, yardstick.groups)


def _mixing(share_across: float, likeness: float, batches: np.ndarray) -> float | Undefined:
    """`likeness` is how well the neighbours from other batches agree, against all neighbours."""
    expected_share = 1 - share_of_like_pairs(batches)
    if expected_share == 0:
        return ONE_BATCH
    if expected_share < LEAST_EXPECTED_MIXING:
        return Undefined("nearly all cells are in one batch")
    # The root, because batches that differ in their types cannot mix in full and should not be pushed to.
    mixed = math.sqrt(min(share_across / expected_share, 1.0))
    # Once each batch is centred, even two unrelated types can agree half as well. Laying one on the other must not pay.
    return mixed * float(likeness) ** 1.5
