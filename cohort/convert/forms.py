"""Telling two forms of one sample, such as raw and processed, from two samples, by their counts.

Shared barcodes prove nothing, since whitelists and plate wells repeat. Two forms count the same molecules, so their
counts agree more closely than any two cells' could.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from scsweep.cohort import features
from scsweep.cohort.columns import BATCH
from scsweep.cohort.discovery.patterns import option_for
from scsweep.errors import DatasetError

from .sample import Sample, feature_keys

_CELLS_COMPARED = 50
_FEWEST_SHARED_CELLS = 20
_FEWEST_SHARED_BARCODES = 5
_FEWEST_ENTRIES = 50
_MOST_REPEATS = 20
_FEWEST_COUNTS_TO_IDENTIFY = 50
_LEAST_WEIGHT = 2**27
_LARGEST_DISPERSION = 0.6
"""Two cells with the very same expression would have 1, from sampling noise alone."""


@dataclass(frozen=True)
class _Overlap:
    """The rows of two samples that are the same cells."""

    rows: dict[Sample, np.ndarray]


def one_form_of_each(samples: Sequence[Sample]) -> tuple[list[Sample], dict[Sample, str]]:
    """The samples to keep, and why each other is left out. They are of one modality."""
    overlaps = {frozenset(pair): found for pair in combinations(samples, 2) if (found := _overlap(*pair))}

    def forms_of(sample: Sample, among: Sequence[Sample]) -> list[Sample]:
        return [other for other in among if frozenset((sample, other)) in overlaps]

    def merit(sample: Sample) -> tuple[float, ...]:
        shared = {other: overlaps[frozenset((sample, other))].rows[sample] for other in forms_of(sample, samples)}
        is_filtered = not any(_has_empty_droplets(sample, other, shared) for other in shared)
        is_single = not _gives_way_to_parts(sample, shared, overlaps)
        counts = sample.data.X
        is_binarised = counts.data.max(initial=0) <= 1
        # Reads and molecules are detected in the same places, and the molecules are fewer.
        detail = (counts.nnz, not is_binarised, -sample.totals.sum())
        return (is_filtered, is_single, *counts.shape, *detail, sample.data.obs.shape[1])

    kept: list[Sample] = []
    reasons = {}
    for sample in sorted(samples, key=merit, reverse=True):
        better = forms_of(sample, kept)
        if not better:
            kept.append(sample)
            continue
        shared = {other: overlaps[frozenset((sample, other))].rows[sample] for other in better}
        _require_most_shared(sample, shared, samples)
        reasons[sample] = (
            f"it is another form of {', '.join(other.files[0] for other in better[:3])}: the same cells, with matching "
            "counts. The filtered form with most cells, then features, then non-zero values is read; "
            "--files chooses another"
        )
    return [sample for sample in samples if sample in kept], reasons


def _require_most_shared(sample: Sample, shared: dict[Sample, np.ndarray], samples: Sequence[Sample]) -> None:
    """`shared` has its rows in each of the forms that are read in its place."""
    if len(np.unique(np.concatenate(list(shared.values())))) >= sample.data.n_obs / 2:
        return
    for other, rows in shared.items():
        n_shared = len(np.unique(rows))
        if n_shared < other.data.n_obs / 2:
            raise DatasetError(
                f"{sample.files[0]} and {other.files[0]} have {n_shared} cells in common, and each has many of its "
                f"own. Either {_option_without(other, samples)} or {_option_without(sample, samples)} leaves one out."
            )


def _option_without(unwanted: Sample, samples: Sequence[Sample]) -> str:
    wanted = [file for sample in samples if sample is not unwanted for file in sample.matrix_files]
    return option_for(wanted, unwanted.matrix_files)


def _has_empty_droplets(sample: Sample, other: Sample, shared: dict[Sample, np.ndarray]) -> bool:
    """Whether the barcodes that `other` lacks are mostly empty, or such ones were dropped in reading."""
    if sample.facts["empty_droplets"] > other.facts["empty_droplets"] == 0:
        return True
    extra = np.delete(sample.totals, shared[other])
    if sample.named_unfiltered and not other.named_unfiltered and len(extra) > sample.data.n_obs / 2:
        return True
    return len(extra) > 0 and np.median(extra) < 0.2 * np.median(sample.totals[shared[other]])


def _gives_way_to_parts(
    sample: Sample, shared: dict[Sample, np.ndarray], overlaps: dict[frozenset[Sample], _Overlap]
) -> bool:
    """Whether it joins separate samples that are better: they have more cells, or say which cell is from which."""
    n_cells = sample.data.n_obs
    parts: list[Sample] = []
    for other in sorted(shared, key=lambda other: len(shared[other]), reverse=True):
        is_smaller = len(shared[other]) < 0.9 * n_cells or other.data.n_obs < 0.9 * n_cells
        if is_smaller and not any(frozenset((other, part)) in overlaps for part in parts):
            parts.append(other)
    covered = sum(min(len(shared[part]), part.data.n_obs) for part in parts)
    if len(parts) < 2 or covered < 0.8 * n_cells:
        return False
    cells_in_parts = sum(part.data.n_obs for part in parts)
    if cells_in_parts > n_cells:
        return True
    has_cell_columns = bool(set(sample.data.obs) - {BATCH})
    # The parts of one library are not samples, but subsets such as its T cells.
    is_one_library = sample.data.obs_names.str.fullmatch(f"{features.BARCODE}(?:[-.]1)?").all()
    return not has_cell_columns and not (is_one_library and cells_in_parts < n_cells)


def are_forms_of_one_sample(first: Sample, second: Sample) -> bool:
    return _overlap(first, second) is not None


def _overlap(first: Sample, second: Sample) -> _Overlap | None:
    if not first.may_be_of_species_of(second):
        return None
    if first.data.n_obs > second.data.n_obs:
        first, second = second, first
    found = _overlap_by_names(first, second)
    if found or (first.has_barcodes and second.has_barcodes):
        return found
    return _overlap_by_counts(first, second)


def _shared_features(first: Sample, second: Sample) -> tuple[np.ndarray, np.ndarray] | None:
    """Their columns in each sample. None if they are too few to compare cells by."""
    first_keys, second_keys = feature_keys(first, second)
    places = second_keys.get_indexer(first_keys)
    shared = np.flatnonzero(places >= 0)
    if len(shared) < 0.1 * min(len(first_keys), len(second_keys)):
        return None
    return shared, places[shared]


def _overlap_by_counts(first: Sample, second: Sample) -> _Overlap | None:
    """Cells that were renamed or numbered anew, known by equal counts of every feature that both samples list."""
    columns = _shared_features(first, second)
    if columns is None:
        return None
    first_sums = _checksums(first, columns[0])
    second_sums = _checksums(second, columns[1])
    shared = first_sums.index.intersection(second_sums.index)
    if len(shared) < min(_FEWEST_SHARED_CELLS, first.data.n_obs / 2):
        return None
    return _Overlap({first: first_sums.loc[shared].to_numpy(), second: second_sums.loc[shared].to_numpy()})


def _checksums(sample: Sample, columns: np.ndarray) -> pd.Series:
    """Rows, by a weighted sum of their counts in `columns`. Cells with few counts, which may be equal, are left out."""
    weights = np.zeros(sample.data.n_vars)
    # Whole weights keep the sums exact, in any order of the features.
    weights[columns] = np.random.default_rng(0).integers(_LEAST_WEIGHT, 2 * _LEAST_WEIGHT, len(columns))
    sums = pd.Index(sample.data.X @ weights)
    identifies = (sums > _FEWEST_COUNTS_TO_IDENTIFY * 2 * _LEAST_WEIGHT) & ~sums.duplicated(keep=False)
    return pd.Series(np.flatnonzero(identifies), sums[identifies])


def _overlap_by_names(first: Sample, second: Sample) -> _Overlap | None:
    pairs = _same_barcodes(first, second)
    if pairs.empty and first.data.n_obs == second.data.n_obs:  # The cells may have been renamed.
        pairs = pd.DataFrame({"first": range(first.data.n_obs), "second": range(first.data.n_obs)})
    pairs["depth"] = np.minimum(first.totals[pairs["first"]], second.totals[pairs["second"]])
    pairs["gap"] = np.abs(first.totals[pairs["first"]] - second.totals[pairs["second"]])
    n_shared = pairs["first"].nunique()
    fewest = _FEWEST_SHARED_BARCODES if first.has_barcodes else _FEWEST_SHARED_CELLS
    if n_shared == 0 or n_shared < min(fewest, first.data.n_obs / 2):
        return None
    closest = pairs.sort_values("gap", kind="stable").drop_duplicates("first")
    correlation = _correlation(first.totals[closest["first"]], second.totals[closest["second"]])
    most_are_as_deep = (closest["gap"] <= 0.05 * closest["depth"]).mean() > 0.5
    # Droplets share some barcodes by chance, and this spares comparing their genes.
    if n_shared < first.data.n_obs / 2 and correlation < 0.8 and not most_are_as_deep:
        return None
    same = _counts_match(first, second, pairs)
    if same is None:
        same = _are_named_differently(first, second) and n_shared >= _FEWEST_SHARED_CELLS and correlation > 0.95
    return _Overlap({first: closest["first"].to_numpy(), second: closest["second"].to_numpy()}) if same else None


def _are_named_differently(first: Sample, second: Sample) -> bool:
    """Whether the same molecules could have other features' names: peaks called twice, or ids beside symbols."""
    if first.modality == "atac":
        return first.has_barcodes
    return features.are_gene_ids(first.symbols) != features.are_gene_ids(second.symbols)


def _same_barcodes(first: Sample, second: Sample) -> pd.DataFrame:
    """Every pair of rows with one barcode. A merged file may have a barcode once for each of its samples."""
    frames = [
        pd.DataFrame({"barcode": sample.barcodes, side: range(sample.data.n_obs)})
        .groupby("barcode")
        .head(_MOST_REPEATS)
        for side, sample in (("first", first), ("second", second))
    ]
    return frames[0].merge(frames[1], on="barcode")


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    if len(first) < 3 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return float(np.array_equal(first, second))
    return float(np.corrcoef(np.log1p(first), np.log1p(second))[0, 1])


def _counts_match(first: Sample, second: Sample, pairs: pd.DataFrame) -> bool | None:
    """On the deepest shared cells. None if the samples' features cannot be matched."""
    columns = _shared_features(first, second)
    if columns is None:
        return None
    deepest = pairs.groupby("first")["depth"].max().nlargest(_CELLS_COMPARED).index
    pairs = pairs[pairs["first"].isin(deepest)]
    a = first.data.X[pairs["first"].to_numpy()][:, columns[0]]
    b = second.data.X[pairs["second"].to_numpy()][:, columns[1]]
    detected = np.union1d(a.indices, b.indices)
    a = a[:, detected].toarray()
    b = b[:, detected].toarray()
    if len(pairs) > len(deepest):
        best = pd.Series(_dispersions(a, b)).groupby(pairs["first"].to_numpy()).idxmin().to_numpy()
        a = a[best]
        b = b[best]
    if np.count_nonzero(a + b) < _FEWEST_ENTRIES:
        return a.any() and np.array_equal(a, b)
    # Any two cells' 0s and 1s agree more closely than sampling noise, so the same cell must fit better than the next.
    with_next_cell = np.median(_dispersions(a, np.roll(b, 1, axis=0)))
    limit = min(_LARGEST_DISPERSION, 0.75 * with_next_cell)
    return np.median(_dispersions(a, b)) <= limit or _is_nested(a, b)


def _dispersions(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each pair of rows, chi-square per gene under the hypothesis that they are two draws from one cell."""
    both = a + b
    share = a.sum(axis=1, keepdims=True) / np.maximum(both.sum(axis=1, keepdims=True), 1)
    variance = both * share * (1 - share)
    terms = np.divide((a - both * share) ** 2, variance, out=np.zeros(a.shape), where=variance > 0)
    freedom = np.count_nonzero(variance, axis=1) - 1
    return np.where(freedom > 0, terms.sum(axis=1) / np.maximum(freedom, 1), np.inf)


def _is_nested(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether one form has only molecules that the other has too, as exons' counts lie within whole genes'."""
    smaller, larger = sorted((a, b), key=np.sum)

    def excess(rows: np.ndarray) -> float:
        return np.maximum(smaller - rows, 0).sum() / max(smaller.sum(), 1)

    # A shallow cell lies within any deep one, so the same cell must fit far better than the next does.
    return excess(larger) <= 0.02 and excess(np.roll(larger, 1, axis=0)) > 5 * excess(larger) + 0.005
