"""The ranking tables of one modality."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from scsweep.tasks.score.suites.held_out import HELD_OUT as HELD_OUT_SUITE
from scsweep.tasks.score.suites.score import SCORE

from .averaging import mean_by_study, mean_over_studies
from .fields import HELD_OUT, LABELS, PAPER, Field, fields
from .headline import Headline
from .inference import Claim, ScoreInference, chance_of_first, draws_over_studies, share_of_wins
from .mean_ranks import comparable_costs, mean_ranks, places
from .paired import PairedRow, paired_tests
from .scores import UNMEASURED, ScoreTable
from .significance import bootstrap_interval, bounded_interval, resampling_weights

RESAMPLES = 10_000
CONFOUNDED_SHARE = 0.9
"""Of the labels' entropy. A batch that explains so much is said to determine the label."""
COLUMNS = [
    *("modality", "basis", "scope", "method", "role", "uses_batches", "saw_held_out", "width", "min_width"),
    *("score", "score_low", "score_high", "biology", "mixing"),
    *("mean_rank", "ci_low", "ci_high", "best", "worst", "p_first"),
    *("reference", "difference", "difference_low", "difference_high", "p_value", "p_holm", "winner"),
    *("about", "holds_for", "paper_rank", "held_out"),
    *("n_datasets", "n_studies", "n_metrics", "n_failed", "n_unmeasured", "n_left_out", "datasets", "note"),
]
_TEST_COLUMNS = ["method", "difference", "ci_low", "ci_high", "p_value", "p_holm", "winner", "note"]


class Rankings:
    """Every ranking of a modality."""

    def __init__(self, table: ScoreTable) -> None:
        self.table = table
        self.headlines = {basis.name: Headline(table, basis.metric(), basis.highest) for basis in (LABELS, HELD_OUT)}

    def by(self, basis: str | None) -> list[Ranking]:
        """None ranks each dataset on the best basis that it has."""
        return [Ranking(self, field) for field in fields(self.table, self.headlines, basis)]

    def tables(self, reference: str | None, basis: str | None) -> Iterator[pd.DataFrame]:
        rankings = self.by(basis)
        for ranking in rankings:
            table = ranking.frame(reference)
            if ranking is rankings[0]:
                table = pd.concat([table, *self._never_measured(rankings, table.iloc[0])], ignore_index=True)
            yield table

    def _never_measured(self, rankings: list[Ranking], first_row: pd.Series) -> Iterator[pd.DataFrame]:
        """A row without a place for each method that is in no ranking, so that none goes missing."""
        ranked = {method for ranking in rankings for method in ranking.field.methods}
        runs = self.table.runs
        for method, own in runs[runs["state"].eq(UNMEASURED)].groupby("method"):
            if method in self.table.real and method not in ranked:
                row = {
                    **first_row[["modality", "basis", "scope", "n_left_out", "datasets"]],
                    **{"method": method, "role": "unranked", "uses_batches": False},
                    **{"saw_held_out": method in self.table.saw_held_out, "n_datasets": 0, "n_studies": 0},
                    **{"n_metrics": 0, "n_failed": 0, "n_unmeasured": len(own)},
                    "note": f"{method} could not be measured, which does not count against it",
                }
                yield pd.DataFrame([row])


def main_ranking(rankings: list[Ranking]) -> Ranking | None:
    """The one that the answer rests on: of those that compare any methods, the first with the most studies."""
    return max(rankings, key=lambda ranking: (len(ranking.field.methods) > 1, ranking.n_studies), default=None)


class Ranking:
    """One field of methods, on one basis."""

    def __init__(self, rankings: Rankings, field: Field) -> None:
        self.field = field
        self.table = rankings.table
        self.is_by_score = field.basis.prefix is not None
        self.n_studies = int(self.table.units[field.datasets].nunique())
        self._shown = [*field.methods, *self.table.controls]
        # A mean rank is shown beside the score that its datasets have.
        has_labels = set(field.datasets) <= rankings.headlines[LABELS.name].by_dataset.keys()
        usual_score = LABELS if has_labels else HELD_OUT
        self._score_basis = field.basis if self.is_by_score else usual_score
        self._headline = rankings.headlines[self._score_basis.name]
        self._inference = ScoreInference(self._headline, field.datasets, self.table.units)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """By method: the score, the ends of its interval, and its two parts."""
        scores = pd.DataFrame(
            map(self._inference.score, self._shown), self._shown, ["score", "score_low", "score_high"]
        )
        for part in ("biology", "mixing"):
            scores[part] = self._mean(self.table.metric(self._score_basis.metric(part)))
        return scores

    @cached_property
    def dataset_scores(self) -> pd.DataFrame:
        """Datasets × methods."""
        return self._headline.means.reindex(self.field.datasets, columns=self._shown)

    @cached_property
    def dataset_ranks(self) -> pd.DataFrame:
        """Datasets × methods."""
        if self.is_by_score:
            return places(-self.dataset_scores, self.field.methods, self.table.controls)
        return mean_ranks(self.table, self._costs(self.field.basis.name), self.field.methods)

    @cached_property
    def mean_ranks(self) -> pd.Series:
        return self._mean(self.dataset_ranks)

    @cached_property
    def order(self) -> list[str]:
        """The methods and controls, best first."""
        cost = -self.scores["score"] if self.is_by_score else self.mean_ranks
        return list(cost.sort_index().sort_values(kind="stable").index)

    @property
    def leader(self) -> str:
        return next(method for method in self.order if method in self.field.methods)

    @property
    def claim(self) -> Claim:
        if self.is_by_score:
            return self._inference.claim(self.field.methods)
        return Claim("methods", "similar datasets") if self.n_studies > 1 else Claim("embeddings", "this dataset")

    @property
    def confounded(self) -> list[str]:
        """The datasets whose batches give their labels away."""
        shares = self.table.notes(SCORE.name, "batch_determines_label")
        return [dataset for dataset in self.field.datasets if shares.get(dataset, 0) >= CONFOUNDED_SHARE]

    def tests(self, reference: str) -> list[PairedRow]:
        """Of every other method against `reference`: on the score, or on the ranks where the basis is a mean rank."""
        others = [method for method in self.field.methods if method != reference]
        if self.is_by_score:
            return self._inference.paired_tests(reference, others)
        return paired_tests(
            self.dataset_ranks, self.table.units, reference, others, "lower", bootstrap=self._bootstraps
        )

    def frame(self, wanted_reference: str | None) -> pd.DataFrame:
        """The rows of `Results.rank`."""
        field = self.field
        table = self.table
        reference = table.reference(field.methods, wanted_reference)
        tests = pd.DataFrame(self.tests(reference), columns=_TEST_COLUMNS).set_index("method")
        tests = tests.rename(columns={"ci_low": "difference_low", "ci_high": "difference_high"})
        frame = pd.concat([self.scores, self._rank_columns(), tests], axis=1).loc[self.order]
        frame["role"] = np.where(frame.index.isin(field.methods), "ranked", "control")
        frame["uses_batches"] = frame.index.isin(table.used_batches)
        frame["saw_held_out"] = frame.index.isin(table.saw_held_out)
        frame = frame.join(table.widths(field.datasets))
        frame["paper_rank"] = self._mean(mean_ranks(table, self._costs(PAPER.name), field.methods))
        frame["held_out"] = self._mean(table.metric(HELD_OUT_SUITE.metrics[0].name))
        frame["n_failed"] = table.count("failed").loc[field.datasets].sum()
        frame["n_unmeasured"] = table.count(UNMEASURED).loc[field.datasets].sum()
        if self.confounded:
            warning = f"the batch determines the label in {', '.join(self.confounded)}, so reading batches reads labels"
            frame["note"] = frame["note"].astype(object).mask(frame["uses_batches"], warning)
        n_metrics = 1 if self.is_by_score else self._costs(field.basis.name).index.unique("metric").size
        frame = frame.assign(
            modality=table.modality,
            basis=field.basis.name,
            scope=field.scope,
            reference=reference,
            **self.claim._asdict(),
            n_datasets=len(field.datasets),
            n_studies=self.n_studies,
            n_metrics=n_metrics,
            n_left_out=field.n_left_out,
            datasets=", ".join(field.datasets),
        )
        return frame.rename_axis("method").reset_index()[COLUMNS]

    def _rank_columns(self) -> pd.DataFrame:
        ranks = self.dataset_ranks
        by_study = mean_by_study(ranks, self.table.units)
        columns = pd.DataFrame({"mean_rank": self.mean_ranks, "best": ranks.min(), "worst": ranks.max()})
        columns[["ci_low", "ci_high", "p_first"]] = np.nan
        methods = self.field.methods
        if self.n_studies > 1:
            for method in methods:
                columns.loc[method, ["ci_low", "ci_high"]] = self._rank_interval(by_study[method].to_numpy())
        if len(methods) == 1:
            return columns
        if self._bootstraps and self.n_studies > 1:
            resampled = resampling_weights(self.n_studies, RESAMPLES) @ by_study[methods].to_numpy()
            columns.loc[methods, "p_first"] = share_of_wins(-resampled.round(9))
        elif (draws := self._draws(by_study)) is not None:
            columns.loc[methods, "p_first"] = chance_of_first(draws, self.n_studies)
            if self.n_studies == 1:
                drawn_ranks = pd.DataFrame(-draws, columns=methods).rank(axis=1)
                columns.loc[methods, "ci_low"] = np.minimum(drawn_ranks.quantile(0.025), columns["mean_rank"][methods])
                columns.loc[methods, "ci_high"] = np.maximum(drawn_ranks.quantile(0.975), columns["mean_rank"][methods])
        return columns

    def _draws(self, ranks_by_study: pd.DataFrame) -> np.ndarray | None:
        """Plausible values, higher for better, of what the methods are ordered by."""
        if self.is_by_score:
            return self._inference.draws(self.field.methods)
        return draws_over_studies(-ranks_by_study[self.field.methods].to_numpy()) if self.n_studies > 1 else None

    def _rank_interval(self, ranks: np.ndarray) -> tuple[float, float]:
        if self._bootstraps:
            return bootstrap_interval(ranks, RESAMPLES)
        return bounded_interval(ranks, 1, len(self.field.methods))

    @property
    def _bootstraps(self) -> bool:
        """A preset's mean rank has its publication's intervals."""
        return self.table.manifest.preset is not None and not self.is_by_score

    def _costs(self, mean_rank: str) -> pd.DataFrame:
        return comparable_costs(self.table, mean_rank, self.field.datasets, self.field.methods)

    def _mean(self, by_dataset: pd.DataFrame) -> pd.Series:
        return mean_over_studies(by_dataset.reindex(self.field.datasets, columns=self._shown), self.table.units)
