"""One modality's scores, in the form that tests and ranks read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from scsweep.methods.contract import MODALITIES
from scsweep.tasks.score.declaration import Metric
from scsweep.tasks.store.manifest import Manifest
from scsweep.tasks.store.status import RunResult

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
    metrics: Mapping[str, Metric]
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
        signs = names.map(lambda name: {"higher": -1, "lower": 1}.get(self.metrics[name].better or "", 0)).to_numpy(
            float
        )
        signed = self.values.reindex(columns=self.status.columns).mul(signs, axis=0)
        return signed[(signs != 0) & names.isin(metrics)]

    def reference(self, methods: list[str], wanted: str | None, default: str | None = None) -> str:
        """pca and lsi stand for each other, and are the default unless another is given."""
        linear = LINEAR_BASELINE.get(self.modality)
        counterpart = linear if wanted in LINEAR_BASELINE.values() else None
        return next(name for name in (wanted, counterpart, default or linear, methods[0]) if name and name in methods)


def study_units(manifest: Manifest) -> pd.Series:
    """Each dataset's independent unit: its study or, without one, its file's content."""
    datasets = manifest.datasets
    names = [f"study {d.study.casefold()}" if d.study else f"file {d.sha256}" for d in datasets.values()]
    if not manifest.group_studies:
        names = list(datasets)
    return pd.Series(pd.factorize(pd.Series(names), sort=True)[0], index=list(datasets))


def score_tables(manifest: Manifest, results: Sequence[RunResult]) -> list[ScoreTable]:
    """One for each modality to which a real method applies."""
    tables = []
    for modality in MODALITIES:
        counted = {name for name, d in manifest.datasets.items() if d.modality == modality and not d.exclude}
        if counted:
            tables.append(score_table(modality, manifest, [r for r in results if r.run.dataset in counted]))
    return [table for table in tables if table.real]


def score_table(modality: str, manifest: Manifest, results: Sequence[RunResult]) -> ScoreTable:
    runs = pd.DataFrame({"dataset": r.run.dataset, "method": r.run.method, "status": r.status} for r in results)
    values = pd.DataFrame(
        [
            (row["metric"], r.run.dataset, r.run.method, row["value"])
            for r in results
            for rows in r.scores.values()
            for row in rows
            if row["status"] == "ok"
        ],
        columns=["metric", "dataset", "method", "value"],
    )
    return ScoreTable(
        modality,
        values.groupby(["metric", "dataset", "method"])["value"].mean().astype(float).unstack(),
        ScoreTable.statuses(runs, manifest.methods),
        study_units(manifest),
        manifest.metrics,
        controls={name for name, method in manifest.methods.items() if method.control},
        saw_held_out={name for name, method in manifest.methods.items() if method.sees_held_out},
        batched={
            r.run.dataset for r in results if r.stages.get("held_out", {}).get("notes", {}).get("n_batches", 1) > 1
        },
        used_batches={r.run.method for r in results if r.stages.get("embed", {}).get("used_batches")},
    )
