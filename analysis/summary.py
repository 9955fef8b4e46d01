"""The statistics of a stored sweep. scipy is slow to import and `status` does not need it, so each imports its own."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import get_args

import pandas as pd

from scsweep.errors import UsageError, unknown
from scsweep.tasks.store.status import Status

from .stats.scores import ScoreTable, score_tables, study_units
from .stored import StoredSweep


class SweepSummary(StoredSweep):
    def compare(self, reference: str | None = None, metrics: Sequence[str] | None = None) -> pd.DataFrame:
        """Paired statistics of each method against a reference, per modality and metric.

        ``difference`` is the method minus the reference. By default that is ``ccvgae`` for the paper's metrics and
        ``pca`` for the others, or else the first method named. ``pca`` stands for ``lsi`` on ATAC data, and the
        reverse. Controls are not compared; ``beaten_by_control`` names those that beat the median real method.
        """
        from .stats import comparison

        self._check_reference(reference)
        wanted = [metrics] if isinstance(metrics, str) else list(metrics or self.metrics)
        for metric in set(wanted) - set(self.metrics):
            raise UsageError(unknown("metric", metric, self.metrics))
        tables = (comparison.compare(board, reference, wanted) for board in self._boards)
        return _stacked(tables, comparison.PAIRED_COLUMNS, text=("winner", "beaten_by_control", "note"))

    def rank(self, reference: str | None = None, by: str | None = None) -> pd.DataFrame:
        """The headline ranking, per modality; 1 is best.

        Datasets are ranked by their labels or, without any, by ``held_out``: ``basis`` and ``datasets`` say which.
        On ATAC and multi-batch data ``held_out`` is too weak a guide, and is shown without ranks.
        `by` (``"labels"``, ``"held_out"`` or ``"paper"``) ranks all on one basis. Methods that apply to only some
        datasets have a ``scope`` of their own. Each rank is tested against `reference`, by default ``pca`` or ``lsi``.
        """
        from .stats import ranks

        self._check_reference(reference)
        if by is not None and by not in ranks.BASES:
            raise UsageError(unknown("basis", by, ranks.BASES))
        if by is not None and by not in self.manifest.suites:
            raise UsageError(f"This sweep has no '{by}' suite. Run it again with that suite; nothing is trained again.")
        tables = (table for board in self._boards for table in ranks.rank_tables(board, reference, by))
        return _stacked(tables, ranks.COLUMNS, text=("reference", "winner", "note"))

    def dataset_ranks(self) -> pd.DataFrame:
        """Each method's rank on each dataset, of which `rank` gives the means."""
        from .stats.ranks import dataset_ranks

        tables = (table for board in self._boards for table in dataset_ranks(board))
        return _stacked(tables, ["modality", "basis", "scope", "dataset", "method", "rank"])

    def controls(self) -> pd.DataFrame:
        """For each modality, metric and control: on how many datasets it beats the median real method."""
        from .stats.comparison import CONTROL_COLUMNS, control_table

        return _stacked(map(control_table, self._boards), CONTROL_COLUMNS).astype({"beats_median": bool})

    def stability(self) -> pd.DataFrame:
        """Each metric's mean and spread across seeds, for each dataset and method.

        A sweep with the ``stability`` suite also has the agreement between five Leiden seeds, as metrics.
        """
        done = self._table[self._table["status"].eq("ok")]
        values = done.groupby(["modality", "dataset", "method", "metric"])["value"]
        return values.agg(n_seeds="count", mean="mean", sd="std", min="min", max="max").reset_index()

    def coverage(self) -> pd.DataFrame:
        """Grid cells by status, for each modality and method."""
        cells = self.cells().fillna({"modality": "unknown"})
        counts = pd.crosstab([cells["modality"], cells["method"]], cells["status"])
        return counts.reindex(columns=get_args(Status), fill_value=0).rename_axis(columns=None).reset_index()

    def _check_reference(self, reference: str | None) -> None:
        real = [name for name, method in self.manifest.methods.items() if not method.control]
        if reference is not None and reference not in real:
            raise UsageError(unknown("reference method", reference, real))

    @cached_property
    def units(self) -> pd.Series:
        """Each dataset's independent unit, as a number."""
        return study_units(self.manifest)

    @cached_property
    def _boards(self) -> list[ScoreTable]:
        return score_tables(self.manifest, self._results)


def _stacked(tables: Iterable[pd.DataFrame], columns: list[str], text: Sequence[str] = ()) -> pd.DataFrame:
    """With the same columns and types even where there are no rows, or nothing in a column."""
    rows = [row for table in tables for row in table.to_dict("records")]
    stacked = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(text, object))
    return stacked.astype({name: float for name in ("p_value", "p_holm") if name in columns})
