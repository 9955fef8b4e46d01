"""Several samples of one modality as one dataset, with the sample as its batch."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scsweep.cohort import features
from scsweep.cohort.columns import BATCH
from scsweep.cohort.discovery.patterns import option_for
from scsweep.cohort.file_names import stem
from scsweep.cohort.levels import unify_spellings
from scsweep.cohort.readers.h5ad import made_unique
from scsweep.errors import DatasetError

from .sample import Sample, feature_keys

_SHARED_GENES = 0.5
_SHARED_PEAKS = 0.2
_MOST_OPTIONS_SHOWN = 4


class _Aligned(NamedTuple):
    matrices: list[sparse.csr_matrix]
    var: pd.DataFrame
    note: str


def join(samples: list[Sample]) -> tuple[AnnData, list[str]]:
    """The dataset, and notes on what joining did."""
    if len(samples) == 1:
        return samples[0].data, []
    names = _distinct_names(samples)
    aligned = _on_regions(samples, names) if _peaks_differ(samples) else _on_features(samples)
    obs = pd.concat(_cells(sample, name) for sample, name in zip(samples, names, strict=True))
    data = AnnData(sparse.vstack(aligned.matrices, "csr"), obs, aligned.var)
    return data, [f"{len(samples)} samples are the batches; {aligned.note}"]


def _distinct_names(samples: list[Sample]) -> pd.Index:
    """Also after letter case is ignored, as it is in batches."""
    names = [sample.name or stem(sample.files[0]).replace("/", "_") for sample in samples]
    numbered = made_unique(pd.Index([name.lower() for name in names]))
    return pd.Index([name + unique[len(name.lower()) :] for name, unique in zip(names, numbered, strict=True)])


def _cells(sample: Sample, name: str) -> pd.DataFrame:
    obs = sample.data.obs.copy()
    if sample.batch_column is None:
        obs[BATCH] = name
    else:
        # Batch 1 of one file need not be batch 1 of another.
        own, _ = unify_spellings(obs.pop(sample.batch_column))
        obs[BATCH] = [None if batch is None else f"{name}:{batch}" for batch in own]
    obs["barcode"] = obs.index
    return obs.set_axis(f"{name}_" + obs.index.astype(str))


def _share_of_features(first: Sample, second: Sample) -> float:
    """Of the smaller sample's."""
    first_keys, second_keys = feature_keys(first, second)
    return first_keys.isin(second_keys).sum() / min(len(first_keys), len(second_keys))


def _groups(samples: Sequence[Sample], belong_together: Callable[[Sample, Sample], bool]) -> list[list[Sample]]:
    """Each sample joins the first group whose largest member it belongs with."""
    groups: list[list[Sample]] = []
    for sample in sorted(samples, key=lambda sample: (sample.species is None, -sample.data.n_vars)):
        group = next((group for group in groups if belong_together(group[0], sample)), None)
        if group is None:
            groups.append([sample])
        else:
            group.append(sample)
    return groups


def _refuse(cause: str, groups: list[list[Sample]]) -> NoReturn:
    files = [[file for sample in group for file in sample.matrix_files] for group in groups]
    everything = {file for own in files for file in own}
    options = []
    for group, own in list(zip(groups, files, strict=True))[:_MOST_OPTIONS_SHOWN]:
        example = f"{group[0].data.n_vars:,} {group[0].species or ''} features like '{group[0].symbols[0]}'"
        options.append(f"{option_for(own, everything - set(own))} ({' '.join(example.split())})")
    raise DatasetError(f"{cause} Choose the samples to read with {' or '.join(options)}.")


def _on_features(samples: list[Sample]) -> _Aligned:
    groups = _groups(samples, lambda a, b: a.may_be_of_species_of(b) and _share_of_features(a, b) >= _SHARED_GENES)
    if len(groups) > 1:
        first, second = (group[0] for group in groups[:2])
        _refuse(f"{first.files[0]} and {second.files[0]} are of different species or references.", groups)

    keys = feature_keys(*samples)
    everything = pd.Index(np.concatenate(keys)).unique()
    places = [everything.get_indexer(own) for own in keys]
    zero_filled = _list_only_detected(samples, places, len(everything))
    complete = [own for own, filled in zip(places, zero_filled, strict=True) if not filled]
    listings = np.bincount(np.concatenate([np.empty(0, int), *complete]), minlength=len(everything))
    kept = np.flatnonzero(listings == len(complete))
    if len(kept) < _SHARED_GENES * (largest := max(map(len, keys))):
        groups = _groups(samples, lambda a, b: _share_of_features(a, b) * b.data.n_vars >= 0.9 * a.data.n_vars)
        _refuse(f"The samples share only {len(kept)} of {largest} features, so their panels differ.", groups)

    matrices = [
        _on_columns(sample, own.get_indexer(everything[kept])) for sample, own in zip(samples, keys, strict=True)
    ]
    var = pd.concat(sample.data.var for sample in samples)[~pd.Index(np.concatenate(keys)).duplicated()]
    matched_by = "name" if any(sample.gene_ids is None for sample in samples) else "id"
    if any(zero_filled):
        note = (
            f"{sum(zero_filled)} of them list only the genes that they detected, so a missing gene is a zero there: "
            f"{len(kept)} of {len(everything)} features are kept, by {matched_by}"
        )
    else:
        note = f"they share {len(kept)} of up to {largest} features, by {matched_by}"
    return _Aligned(matrices, var.iloc[kept].copy(), note)


def _list_only_detected(samples: list[Sample], places: list[np.ndarray], n_features: int) -> list[bool]:
    """For each sample, whether it lacks genes only because it did not detect them.

    It then lists no gene without counts, its rarest genes are in a few cells, and the genes that it lacks are rare in
    the other samples. Genes that a panel or a reference lacks are as common as the rest.
    """
    detected = np.zeros(n_features)
    measured = np.zeros(n_features)
    for sample, own in zip(samples, places, strict=True):
        detected[own] += sample.detections
        measured[own] += sample.data.n_obs

    def lists_only_detected(sample: Sample, own: np.ndarray) -> bool:
        if len(own) == n_features:
            return False
        reaches_the_limit = 0 < sample.detections.min() <= max(3, 0.01 * sample.data.n_obs)
        cells_elsewhere = measured[own] - sample.data.n_obs
        detected_elsewhere = detected[own] - sample.detections
        is_shared = cells_elsewhere > 0
        shared_rates = detected_elsewhere[is_shared] / cells_elsewhere[is_shared]
        lacking_rates = np.delete(detected / measured, own)
        lacks_rare_genes = np.median(lacking_rates) <= np.quantile(shared_rates, 0.3)
        return bool(sample.omits_zeros or (reaches_the_limit and lacks_rare_genes))

    return [lists_only_detected(sample, own) for sample, own in zip(samples, places, strict=True)]


def _on_columns(sample: Sample, columns: np.ndarray) -> sparse.csr_matrix:
    """A column of zeros stands for -1."""
    present = np.flatnonzero(columns >= 0)
    return _summed_into(sample, columns[present], present, len(columns))


def _summed_into(sample: Sample, sources: np.ndarray, targets: np.ndarray, width: int) -> sparse.csr_matrix:
    moving = sparse.csr_matrix((np.ones(len(sources), np.float32), (sources, targets)), (sample.data.n_vars, width))
    moved = sample.data.X @ moving
    moved.sort_indices()
    return moved


def _peaks_differ(samples: list[Sample]) -> bool:
    peaks = [sample.data.var_names for sample in samples]
    return samples[0].modality == "atac" and any(set(own) != set(peaks[0]) for own in peaks[1:])


def _peak_table(samples: list[Sample]) -> pd.DataFrame:
    rows = [
        (number, column, *place)
        for number, sample in enumerate(samples)
        for column, name in enumerate(sample.data.var_names)
        if (place := features.peak_coordinates(name))
    ]
    if len(rows) < 0.95 * sum(sample.data.n_vars for sample in samples):
        raise DatasetError("The samples have different peaks, without coordinates. Count them on one peak set first.")
    peaks = pd.DataFrame(rows, columns=["sample", "column", "contig", "start", "end"])
    # UCSC's chr1 is Ensembl's 1, and R's X1.
    plain = peaks["contig"].str.replace(r"^(?:[Cc]hr|X(?=\d))", "", regex=True)
    peaks["contig"] = peaks["contig"].groupby(plain).transform("first")
    return peaks.sort_values(["contig", "start"])


def _on_regions(samples: list[Sample], names: pd.Index) -> _Aligned:
    """Overlapping peaks merge. A region needs a peak in every sample, or that sample's zeros would be false."""
    peaks = _peak_table(samples)
    furthest_end_before = peaks.groupby("contig")["end"].cummax().groupby(peaks["contig"]).shift()
    starts_a_region = ~(peaks["start"] < furthest_end_before)
    peaks["region"] = starts_a_region.cumsum()
    peaks = peaks[peaks.groupby("region")["sample"].transform("nunique") == len(samples)].copy()
    peaks["region"] = pd.factorize(peaks["region"])[0]
    regions = peaks.groupby("region").agg({"contig": "first", "start": "min", "end": "max"}).astype(str)
    if len(regions) < _SHARED_PEAKS * (smallest := min(sample.data.n_vars for sample in samples)):
        _refuse(
            f"The samples {', '.join(names[:3])} have only {len(regions)} of {smallest} peaks in common. "
            "To join them, count them on one peak set.",
            [[sample] for sample in samples],
        )
    matrices = [
        _summed_into(sample, own["column"].to_numpy(), own["region"].to_numpy(), len(regions))
        for sample, (_, own) in zip(samples, peaks.groupby("sample"), strict=True)
    ]
    var = pd.DataFrame(index=(regions["contig"] + ":" + regions["start"] + "-" + regions["end"]).to_numpy())
    return _Aligned(
        matrices, var, f"their peaks differ, and were merged into the {len(regions)} regions that all cover"
    )
