"""Any source as h5ad, one file for each modality, which is all that later steps read."""

import json
import pickle
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from scsweep.cohort.dataset import Dataset
from scsweep.cohort.readers.samples import read_samples
from scsweep.errors import DatasetError

from .merge import join, made_unique


def convert(files: dict[str, Path], dataset: Dataset, folder: Path) -> dict[str, dict[str, Any]]:
    """Writes MODALITY.h5ad into `folder`. Gives, for each, how it was read."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        samples = read_samples(files, dataset, Path(scratch))
    if not samples:
        raise DatasetError(f"{dataset.id} holds neither genes nor peaks, only antibodies or other features.")
    present, described = sorted({sample.modality for sample in samples}), {}
    for modality in [dataset.modality] if dataset.modality in present else present:
        own = [sample for sample in samples if sample.modality == modality]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            data, notes = join(own)
            if repeats := int(data.obs_names.duplicated().sum()):
                notes.append(f"{repeats} cells repeat a name, and were numbered")
                data.obs["barcode"] = data.obs_names
            data.obs_names, data.var_names = made_unique(data.obs_names), made_unique(data.var_names)
            data.obs, data.var = _storable(data.obs), _storable(data.var)
            data.write_h5ad(folder / f"{modality}.h5ad", compression="lzf")
        facts = pd.DataFrame(sample.facts for sample in own)
        described[modality] = {
            **{name: ", ".join(facts[name].dropna().unique()) for name in facts.select_dtypes([object, "string"])},
            "empty_droplets": int(facts["empty_droplets"].sum()),
            "other_features": int(facts["other_features"].max()),
            "samples": len(own),
            "notes": notes,
        }
    return described


def _storable(frame: pd.DataFrame) -> pd.DataFrame:
    """HDF5 takes no column of mixed types, and no "/" in a name."""
    mixed = {
        name: frame[name].astype("string").astype(object).astype("category")
        for name in frame.select_dtypes([object, "string"])
    }
    return frame.assign(**mixed).rename(columns=lambda name: str(name).replace("/", "_").removeprefix("_") or "unnamed")


if __name__ == "__main__":
    try:
        print(json.dumps(convert(*pickle.load(sys.stdin.buffer))))
    except DatasetError as error:
        sys.exit(str(error))
