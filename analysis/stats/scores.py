"""One modality's scores, in the form that tests and rankings read."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from scsweep.methods.contract import MODALITIES
from scsweep.tasks.store.manifest import Manifest
from scsweep.tasks.store.status import RunResult

from .averaging import mean_over_seeds, study_units

LINEAR_BASELINE = {"rna": "pca", "atac": "lsi"}
UNMEASURED = "unmeasured"
_MACHINES_FAULT = ("memory", "gpu_memory", "lost")


def run_state(result: RunResult) -> str:
    """The run's status, but `UNMEASURED` for a failure that says nothing about the method."""
    if result.status != "failed":
        return result.status
    failure = result.failure
    if failure.get("stage") != "embed" or failure.get("unmeasured") or failure.get("cause") in _MACHINES_FAULT:
        return UNMEASURED
    return "failed"


class ScoreTable:
    def __init__(
        self, modality: str, manifest: Manifest, results: Sequence[RunResult], units: pd.Series | None = None
    ) -> None:
        self.modality = modality
        self.manifest = manifest
        self.metrics = manifest.metrics
        self.results = results
        self.units = study_units(manifest) if units is None else units
        self.datasets = sorted({result.run.dataset for result in results})
        applying = {result.run.method for result in results if result.status != "skipped"}
        self.methods = [name for name in manifest.methods if name in applying]
        """In the order in which they were named."""
        self.controls = [name for name in self.methods if manifest.methods[name].control]
        self.real = [name for name in self.methods if not manifest.methods[name].control]
        self.saw_held_out = {name for name in self.methods if manifest.methods[name].sees_held_out}
        self.used_batches = {r.run.method for r in results if r.stages.get("embed", {}).get("used_batches")}

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row of dataset, method, state and reason for each run."""
        rows = [(r.run.dataset, r.run.method, run_state(r), r.reason) for r in self.results]
        return pd.DataFrame(rows, columns=["dataset", "method", "state", "reason"])

    def widths(self, datasets: Collection[str]) -> pd.DataFrame:
        """By method: the most and the fewest dimensions of its embeddings of those datasets."""
        wanted = set(datasets)
        rows = [(r.run.method, r.stages.get("embed", {}).get("width")) for r in self.results if r.run.dataset in wanted]
        widths = pd.DataFrame(rows, columns=["method", "width"]).astype({"width": float})
        return widths.groupby("method")["width"].agg(width="max", min_width="min")

    def count(self, state: str) -> pd.DataFrame:
        """Datasets × methods: how many seeds are in that state."""
        return self._counts[state]

    @cached_property
    def _counts(self) -> dict[str, pd.DataFrame]:
        counts = {}
        for state in ("ok", "failed", UNMEASURED, "skipped", "pending"):
            sizes = self.runs["state"].eq(state).groupby([self.runs["dataset"], self.runs["method"]]).sum()
            counts[state] = sizes.unstack().reindex(self.datasets, columns=self.methods)
        return counts

    @cached_property
    def values(self) -> pd.DataFrame:
        """(metric, dataset) × methods, with the seeds that have a value averaged."""
        rows = [
            (row["metric"], result.run.dataset, result.run.method, row["value"])
            for result in self.results
            for suite in result.scores.values()
            for row in suite
        ]
        means = mean_over_seeds(pd.DataFrame(rows, columns=["metric", "dataset", "method", "value"]))
        return means.unstack().reindex(columns=self.methods).astype(float)

    def metric(self, name: str) -> pd.DataFrame:
        """Datasets × methods."""
        own = self.values[self.values.index.get_level_values("metric") == name]
        return own.droplevel("metric").reindex(self.datasets)

    def costs(self, metrics: Collection[str]) -> pd.DataFrame:
        """`values` of those of these metrics that have a direction, signed so that lower is better."""
        signs = {
            name: -1 if self.metrics[name].better == "higher" else 1 for name in metrics if self.metrics[name].better
        }
        chosen = self.values[self.values.index.get_level_values("metric").isin(signs)]
        return chosen.mul([signs[name] for name, _ in chosen.index], axis=0)

    def notes(self, suite: str, note: str) -> dict[str, Any]:
        """By dataset, a suite's note that is the same for every method."""
        noted = ((r.run.dataset, r.stages.get(suite, {}).get("notes", {}).get(note)) for r in self.results)
        return {dataset: value for dataset, value in noted if value is not None}

    def reference(self, methods: Sequence[str], wanted: str | None, default: str | None = None) -> str:
        """The method that the others are compared with. pca and lsi stand for each other across modalities."""
        linear = LINEAR_BASELINE.get(self.modality)
        counterpart = linear if wanted in LINEAR_BASELINE.values() else None
        preferred = (wanted, counterpart, default or linear)
        return next((name for name in preferred if name is not None and name in methods), methods[0])


def score_tables(manifest: Manifest, results: Sequence[RunResult], units: pd.Series) -> list[ScoreTable]:
    """One for each modality to which a real method applies. Excluded datasets are in none."""
    tables = []
    for modality in MODALITIES:
        counted = {name for name, d in manifest.datasets.items() if d.modality == modality and not d.exclude}
        own = [result for result in results if result.run.dataset in counted]
        tables.append(ScoreTable(modality, manifest, own, units))
    return [table for table in tables if table.real]
