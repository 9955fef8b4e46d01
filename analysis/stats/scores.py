"""One modality's scores, in the form that tests and ranks read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pandas as pd

LINEAR_BASELINE = {"rna": "pca", "atac": "lsi"}


@dataclass(frozen=True)
class ScoreTable:
    modality: str
    values: pd.DataFrame
    """(metric, dataset) × methods, with seeds averaged."""
    status: pd.DataFrame
    """Datasets × methods, the methods in the order in which they were named."""
    units: pd.Series
    """Each dataset's independent unit."""
    better: Mapping[str, str | None]
    controls: Collection[str] = ()
    saw_held_out: Collection[str] = ()
    used_batches: Collection[str] = ()
    batched: Collection[str] = ()
    """The datasets that `held_out` found several batches in."""

    @classmethod
    def statuses(cls, cells: pd.DataFrame, methods: Collection[str]) -> pd.DataFrame:
        """One status for all seeds. Methods that apply nowhere are dropped."""
        order = ["pending", "ok", "failed", "skipped"]
        first = cells["status"].map(order.index).groupby([cells["dataset"], cells["method"]]).min()
        status = first.map(order.__getitem__).unstack()
        return status[[method for method in methods if status[method].ne("skipped").any()]]

    @property
    def real(self) -> list[str]:
        return [method for method in self.status if method not in self.controls]

    def metric(self, name: str) -> pd.DataFrame:
        """Datasets × methods."""
        return self.values[self.values.index.get_level_values("metric") == name].droplevel("metric")

    def costs(self, metrics: Collection[str]) -> pd.DataFrame:
        """The values of those metrics that have a direction, signed so that lower is better."""
        names = self.values.index.get_level_values("metric")
        signs = names.map(lambda name: {"higher": -1, "lower": 1}.get(self.better[name] or "", 0)).to_numpy(float)
        signed = self.values.reindex(columns=self.status.columns).mul(signs, axis=0)
        return signed[(signs != 0) & names.isin(metrics)]

    def reference(self, methods: list[str], wanted: str | None, default: str | None = None) -> str:
        """pca and lsi stand for each other, and are the default unless another is given."""
        linear = LINEAR_BASELINE.get(self.modality)
        counterpart = linear if wanted in LINEAR_BASELINE.values() else None
        return next(name for name in (wanted, counterpart, default or linear, methods[0]) if name and name in methods)
