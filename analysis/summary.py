"""The statistics of a stored sweep. scipy is slow to import and `status` does not need it, so each imports its own."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, get_args

import pandas as pd

from scsweep.errors import UsageError, require_known
from scsweep.tasks.store.manifest import Manifest
from scsweep.tasks.store.status import RunResult, Status

from .stats.averaging import study_units
from .stored import StoredSweep

if TYPE_CHECKING:
    from .stats.ranks import Rankings


class SweepSummary(StoredSweep):
    def answer(self, by: str | None = None) -> pd.DataFrame:
        """A row for each modality: the ``leader``, those ``tied`` with it, and the answer in words as ``text``.

        ``tied`` lists the methods that cannot be told from the leader. ``about`` and ``holds_for`` say how far the
        claim reaches. `by` is as in `rank`.

        >>> results.answer().loc[0, "text"]
        """
        from .stats.answer import ANSWER_COLUMNS, answer

        self._check_basis(by)
        return pd.DataFrame([answer(rankings, by) for rankings in self._rankings], columns=ANSWER_COLUMNS)

    def rank(self, reference: str | None = None, by: str | None = None) -> pd.DataFrame:
        """The methods of each modality, ordered by their headline score, on which no biology is 0.

        Datasets are scored by their labels or, without any, by held-out features: ``basis`` and ``datasets`` say
        which. `by` puts all on one basis: ``"labels"``, ``"held_out"``, or the mean ranks ``"scfoundry"`` and
        ``"paper"``. Methods that have only some datasets get a ``scope`` of their own. Each method is tested against
        `reference`, by default ``pca`` or ``lsi``.

        >>> results.rank()[["method", "score", "score_low", "score_high"]]
        """
        from .stats.ranks import COLUMNS

        self._check_reference(reference)
        self._check_basis(by)
        tables = (table for rankings in self._rankings for table in rankings.tables(reference, by))
        return _stacked(tables, COLUMNS, text=("reference", "winner", "note"))

    def by_label(self, dataset: str | None = None) -> pd.DataFrame:
        """A row for each cell type and method: its ``recall``, what it is ``confused_with``, and its ``mixing``.

        Without labels, clusters that all methods share stand in for the types. The conditions of ``keep_key`` follow
        them. ``worse_than`` names the best method that is clearly better. A sweep of one dataset needs no `dataset`.

        >>> results.by_label("pbmc").pivot(index="label", columns="method", values="recall")
        """
        from .stats.classes import by_label_table, classes_of

        dataset = self._dataset_or_only(dataset)
        found = classes_of(self.manifest, (result for result in self._results if result.run.dataset == dataset))
        if not found:
            raise UsageError(
                f"{dataset} has no scores by label. They need a finished run of the 'score' suite, and either labels "
                "or held-out features that form clusters. Run it again with the default suites, or with --label-key."
            )
        return by_label_table(found)

    def dataset_ranks(self) -> pd.DataFrame:
        """Each method's score and rank on each dataset, of which `rank` gives the means.

        >>> results.dataset_ranks().pivot(index="dataset", columns="method", values="score")
        """
        tables = []
        for rankings in self._rankings:
            for ranking in rankings.by(None):
                parts = {"rank": ranking.dataset_ranks, "score": ranking.dataset_scores}
                rows = pd.DataFrame({name: part.unstack() for name, part in parts.items()}).dropna(subset="rank")
                shared = {"modality": rankings.table.modality, "basis": ranking.field.basis.name}
                tables.append(
                    rows.rename_axis(["method", "dataset"]).reset_index().assign(**shared, scope=ranking.field.scope)
                )
        return _stacked(tables, ["modality", "basis", "scope", "dataset", "method", "rank", "score"])

    def compare(self, reference: str | None = None, metrics: Sequence[str] | None = None) -> pd.DataFrame:
        """Paired statistics of each method against a reference, per modality and metric.

        The metric ``score`` is the headline score that the modality's answer rests on. ``difference`` is the method
        minus the reference. By default that is ``ccvgae`` for the paper's metrics and ``pca`` for the others, or else
        the first method named. ``pca`` stands for ``lsi`` on ATAC data, and the reverse. Controls are not compared;
        ``beaten_by_control`` names those that beat the median real method.

        >>> results.compare("pca", ["score", "label_biology"])
        """
        from .stats.comparison import PAIRED_COLUMNS, compare

        self._check_reference(reference)
        wanted = [metrics] if isinstance(metrics, str) else list(metrics or self.comparable_metrics)
        require_known("metric", wanted, self.comparable_metrics)
        tables = (compare(rankings, reference, wanted) for rankings in self._rankings)
        return _stacked(tables, PAIRED_COLUMNS, text=("winner", "beaten_by_control", "note"))

    @property
    def comparable_metrics(self) -> list[str]:
        """The names that `compare` takes."""
        from .stats.comparison import SCORE
        from .stats.fields import LABELS, is_available

        has_score = any(is_available(rankings.table.metrics, LABELS) for rankings in self._rankings)
        return [SCORE, *self.metrics] if has_score else list(self.metrics)

    def controls(self) -> pd.DataFrame:
        """For each modality, metric and control: on how many datasets it beats the median real method.

        >>> results.controls().query("beats_median")
        """
        from .stats.comparison import CONTROL_COLUMNS, control_table

        tables = (control_table(rankings.table) for rankings in self._rankings)
        return _stacked(tables, CONTROL_COLUMNS).astype({"beats_median": bool})

    def stability(self) -> pd.DataFrame:
        """Each metric's mean and spread across seeds, for each dataset and method.

        A sweep with the ``stability`` suite also has the agreement between five Leiden seeds, as metrics.

        >>> results.stability().query("metric == 'label_score'")
        """
        done = self._table[self._table["status"].eq("ok")]
        values = done.groupby(["modality", "dataset", "method", "metric"])["value"]
        return values.agg(n_seeds="count", mean="mean", sd="std", min="min", max="max").reset_index()

    def coverage(self) -> pd.DataFrame:
        """Runs by status, for each modality and method.

        >>> results.coverage().query("failed > 0")
        """
        runs = self.cells().fillna({"modality": "unknown"})
        counts = pd.crosstab([runs["modality"], runs["method"]], runs["status"])
        return counts.reindex(columns=get_args(Status), fill_value=0).rename_axis(columns=None).reset_index()

    @cached_property
    def units(self) -> pd.Series:
        """Each dataset's independent unit, as a number."""
        return study_units(self.manifest)

    @cached_property
    def _scored(self) -> tuple[Manifest, Sequence[RunResult]]:
        from .older_sweeps import with_scores, with_widths

        return with_scores(self.manifest, with_widths(self._store, self._results), self.annotations)

    @cached_property
    def _rankings(self) -> list[Rankings]:
        from .stats.ranks import Rankings
        from .stats.scores import score_tables

        manifest, results = self._scored
        return [Rankings(table) for table in score_tables(manifest, results, self.units)]

    def _dataset_or_only(self, dataset: str | None) -> str:
        names = list(self.manifest.datasets)
        if dataset is None and len(names) > 1:
            raise UsageError(f"The sweep has {len(names)} datasets. Name one as the dataset, such as '{names[0]}'.")
        dataset = names[0] if dataset is None else dataset
        require_known("dataset", [dataset], names)
        return dataset

    def _check_reference(self, reference: str | None) -> None:
        if reference is not None:
            real = [name for name, method in self.manifest.methods.items() if not method.control]
            require_known("reference method", [reference], real)

    def _check_basis(self, by: str | None) -> None:
        from .stats.fields import BASES, is_available

        if by is None:
            return
        require_known("basis", [by], BASES)
        if not all(is_available(rankings.table.metrics, BASES[by]) for rankings in self._rankings):
            raise UsageError(
                f"This sweep lacks the metrics that '{by}' ranks by. "
                "Run it again with the default suites; nothing is trained again."
            )


def _stacked(tables: Iterable[pd.DataFrame], columns: list[str], text: Sequence[str] = ()) -> pd.DataFrame:
    """With the same columns and types even where there are no rows, or nothing in a column."""
    rows = [row for table in tables for row in table.to_dict("records")]
    stacked = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(text, object))
    return stacked.astype({name: float for name in ("p_value", "p_holm") if name in columns})
