"""How values are averaged: over a run's seeds, then over the datasets of a study, then over studies."""

import numpy as np
import pandas as pd

from scsweep.tasks.store.manifest import Manifest


def study_units(manifest: Manifest) -> pd.Series:
    """A number for each dataset's independent unit: its study or, without one, its file's content."""
    datasets = manifest.datasets
    if manifest.group_studies:
        names = [f"study {d.study.casefold()}" if d.study else f"file {d.sha256}" for d in datasets.values()]
    else:
        names = list(datasets)
    return pd.Series(pd.factorize(pd.Series(names), sort=True)[0], index=list(datasets))


def mean_over_seeds(rows: pd.DataFrame) -> pd.Series:
    """By metric, dataset and method, from rows that have those columns and ``value``. Missing values are left out."""
    present = rows.dropna(subset="value").astype({"value": float})
    return present.groupby(["metric", "dataset", "method"])["value"].mean()


def study_means(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """A value for each study, from one for each dataset."""
    _, study, sizes = np.unique(units, return_inverse=True, return_counts=True)
    return np.bincount(study, weights=values) / sizes


def mean_by_study[Table: (pd.DataFrame, pd.Series)](by_dataset: Table, units: pd.Series) -> Table:
    """`study_means` of each column of a table that is indexed by dataset. Missing values are left out."""
    return by_dataset.groupby(units[by_dataset.index].to_numpy()).mean()


def mean_over_studies(by_dataset: pd.DataFrame, units: pd.Series) -> pd.Series:
    return mean_by_study(by_dataset, units).mean()
