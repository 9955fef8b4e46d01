"""A stored sweep as anyone may see it: every table and statistic, made from redacted records."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from scsweep.errors import UsageError
from scsweep.tasks.store.manifest import Manifest
from scsweep.tasks.store.status import RunResult

from .redaction import Redaction
from .summary import SweepSummary


class PublicSweep(SweepSummary):
    def __init__(self, private: SweepSummary, *, cut_folders: bool = False) -> None:
        """Takes the runs as `private` has read them."""
        self._private = private
        self._store = private._store
        self.redaction = Redaction(private.manifest, cut_folders=cut_folders)
        self.manifest = self.redaction.manifest

    def attempts(self) -> pd.DataFrame:
        raise UsageError("Attempts are private. Read them from the sweep itself.")

    def selection_notes(self) -> dict[str, list[str]]:
        raise UsageError("These notes are private. Read them from the sweep itself.")

    def all_maps(self, dataset: str) -> dict[str, pd.DataFrame]:
        return {} if self._record(dataset).restricted else super().all_maps(dataset)

    def annotations(self, dataset: str) -> pd.DataFrame:
        if self._record(dataset).restricted:
            raise UsageError(f"The cells of {dataset} are restricted.")
        return super().annotations(dataset)

    @cached_property
    def units(self) -> pd.Series:
        """The private numbers, so that resampling draws the same studies. They follow real names: never show them."""
        return self._private.units.rename(self.redaction.dataset_names)[list(self.manifest.datasets)]

    @cached_property
    def _results(self) -> list[RunResult]:
        return self._redacted(self._private._results)

    @cached_property
    def _scored(self) -> tuple[Manifest, Sequence[RunResult]]:
        """Worked out in private, since that may take a restricted row's labels and failures."""
        manifest, results = self._private._scored
        return self.manifest.model_copy(update={"metrics": manifest.metrics}), self._redacted(results)

    def _redacted(self, results: Sequence[RunResult]) -> list[RunResult]:
        public = map(self.redaction.result, results)
        return sorted(public, key=lambda result: (result.run.dataset, result.run.method, result.run.seed))
