"""Several samples of one modality as one dataset, with the sample as its batch."""

from functools import reduce

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scsweep.cohort import features
from scsweep.cohort.readers.samples import Sample
from scsweep.errors import DatasetError

_SHARED_GENES = 0.5
_SHARED_PEAKS = 0.2


def made_unique(names: pd.Index) -> pd.Index:
    """The second of a name becomes NAME-1, as in scanpy."""
    from anndata.utils import make_index_unique

    return make_index_unique(names.astype(str)).rename(None)


def join(samples: list[Sample]) -> tuple[AnnData, list[str]]:
    """The dataset, and notes on what joining did."""
    if len(samples) == 1:
        return samples[0].data, []
    names = made_unique(pd.Index([sample.name or "sample" for sample in samples]))
    _refuse_repeats(samples, names)
    matrices, var, note = _on_regions(samples, names) if _peaks_differ(samples) else _on_shared_features(samples, names)
    frames = []
    for name, sample in zip(names, samples, strict=True):
        obs = sample.data.obs.copy()
        own = next((column for column in obs if str(column).lower() == "batch"), None)
        # Batch 1 of one file need not be batch 1 of another.
        batch = name if own is None else f"{name}:" + obs.pop(own).astype(str)
        frames.append(obs.assign(batch=batch, barcode=obs.index).set_axis(f"{name}_" + obs.index.astype(str)))
    return AnnData(sparse.vstack(matrices, "csr"), pd.concat(frames), var), [
        f"{len(samples)} samples are the batches; {note}"
    ]


def _refuse_repeats(samples: list[Sample], names: pd.Index) -> None:
    """Two forms of one sample would count its cells twice. Barcodes recur by chance, but not with their totals."""
    cells = pd.concat(
        pd.DataFrame(
            {"cell": sample.data.obs_names, "total": sample.data.X @ np.ones(sample.data.n_vars), "sample": name}
        )
        for name, sample in zip(names, samples, strict=True)
    ).drop_duplicates()
    first = cells.groupby(["cell", "total"])["sample"].transform("first")
    for (earlier, later), n in pd.DataFrame({"earlier": first, "later": cells["sample"]}).value_counts().items():
        if earlier != later and n > max(20, min(cells["sample"].eq(name).sum() for name in (earlier, later)) / 2):
            raise DatasetError(
                f"The samples {earlier} and {later} hold the same cells. Choose among them with --files."
            )


def _peaks_differ(samples: list[Sample]) -> bool:
    peaks = [sample.data.var_names for sample in samples]
    return samples[0].modality == "atac" and any(set(own) != set(peaks[0]) for own in peaks[1:])


def _on_shared_features(samples: list[Sample], names: pd.Index) -> tuple[list[sparse.csr_matrix], pd.DataFrame, str]:
    ids = [features.gene_ids(sample.data.var) for sample in samples]
    by_id = all(own is not None for own in ids)
    keys = [made_unique(own if by_id else features.symbols(s.data.var)) for own, s in zip(ids, samples, strict=True)]
    shared, smallest = reduce(lambda a, b: a.intersection(b, sort=False), keys), min(map(len, keys))
    if len(shared) < _SHARED_GENES * smallest:
        odd = min(range(1, len(keys)), key=lambda index: keys[index].isin(keys[0]).mean())
        raise DatasetError(
            f"The samples share only {len(shared)} of {smallest} features: {names[0]} has '{keys[0][0]}' and "
            f"{names[odd]} has '{keys[odd][0]}'. If species or references differ, choose among them with --files."
        )
    matrices = [sample.data.X[:, own.get_indexer(shared)] for sample, own in zip(samples, keys, strict=True)]
    note = f"they share {len(shared)} of up to {max(map(len, keys))} features, by {'id' if by_id else 'name'}"
    return matrices, samples[0].data.var.iloc[keys[0].get_indexer(shared)].copy(), note


def _on_regions(samples: list[Sample], names: pd.Index) -> tuple[list[sparse.csr_matrix], pd.DataFrame, str]:
    """Overlapping peaks merge. A region needs a peak in every sample, or that sample's zeros would be false."""
    parsed = [sample.data.var_names.str.extract(features.PEAK).assign(sample=i) for i, sample in enumerate(samples)]
    peaks = (
        pd.concat(parsed).rename_axis("column").reset_index().rename(columns={0: "chromosome", 1: "start", 2: "end"})
    )
    if peaks["start"].isna().mean() > 0.05:
        raise DatasetError("The samples have different peaks, without coordinates. Count them on one peak set first.")
    peaks = peaks.dropna().astype({"start": int, "end": int}).sort_values(["chromosome", "start"])
    reach = peaks.groupby("chromosome")["end"].cummax().groupby(peaks["chromosome"]).shift()
    peaks["region"] = (~(peaks["start"] < reach)).cumsum()
    peaks = peaks[peaks.groupby("region")["sample"].transform("nunique") == len(samples)].copy()
    peaks["region"] = pd.factorize(peaks["region"])[0]
    regions = peaks.groupby("region").agg({"chromosome": "first", "start": "min", "end": "max"}).astype(str)
    if len(regions) < _SHARED_PEAKS * (smallest := min(map(len, parsed))):
        raise DatasetError(
            f"The samples {', '.join(names[:3])} have only {len(regions)} of {smallest} peaks in common. "
            "Count them on one peak set, or choose among them with --files."
        )
    matrices = []
    for sample, (_, own) in zip(samples, peaks.groupby("sample"), strict=True):
        shape = (sample.data.n_vars, len(regions))
        matrices.append(
            sample.data.X @ sparse.csr_matrix((np.ones(len(own), np.float32), (own["column"], own["region"])), shape)
        )
    var = pd.DataFrame(index=(regions["chromosome"] + ":" + regions["start"] + "-" + regions["end"]).to_numpy())
    return matrices, var, f"their peaks differ, and were merged into the {len(regions)} regions that all of them cover"
