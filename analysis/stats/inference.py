"""Intervals and tests of the headline score, on one dataset or over many studies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from scsweep.tasks.score.suites.score import HELD_OUT_GAIN

from .averaging import study_means
from .headline import DatasetScores, Headline
from .paired import NO_SHARED_DATASET, PairedRow, name_winners
from .significance import Estimate, signed_rank_test

# With fewer, even a unanimous signed-rank test would not survive Holm's correction in a field of 25.
SIGNED_RANK_FROM_STUDIES = 10
NO_REPLICATES = "this sweep stores no resamples of its cells, so there is no test on one study; run it again for one"
_DRAWS = 10_000
# A few studies score far below the rest, and a small sample often has none. A score's spread counts one more study,
# this far from the mean.
_SPREAD_OF_STUDIES = 0.1


class Claim(NamedTuple):
    """What the intervals and tests are about."""

    about: str
    """``embeddings``, or ``methods`` where the noise of seeds is counted."""
    holds_for: str
    """``this dataset``, ``similar donors`` or ``similar datasets``."""


class ScoreInference:
    """On a chosen set of datasets."""

    def __init__(self, headline: Headline, datasets: Sequence[str], units: pd.Series) -> None:
        names = [name for name in datasets if name in headline.by_dataset]
        self._columns = {method: column for column, method in enumerate(headline.methods)}
        self._highest = headline.highest
        self._flattered = headline.flattered
        self._datasets = [headline.by_dataset[name] for name in names]
        self._means = headline.means.loc[names].to_numpy()
        self._units = units[names].to_numpy()

    def claim(self, methods: Sequence[str]) -> Claim:
        if len(set(self._units)) > 1:  # Each study has embeddings of its own, so seeds' noise is in their spread.
            return Claim("methods", "similar datasets")
        columns = [self._columns[method] for method in methods]
        has_seeds = all((scores.n_seeds[columns] > 1).all() for scores in self._datasets)
        by_donors = all(scores.by_donors for scores in self._datasets)
        return Claim("methods" if has_seeds else "embeddings", "similar donors" if by_donors else "this dataset")

    def score(self, method: str) -> tuple[float, float, float]:
        """With the ends of its interval."""
        column = self._columns[method]
        rows = np.flatnonzero(~np.isnan(self._means[:, column]))
        if not len(rows):
            return np.nan, np.nan, np.nan
        estimate = self._estimate(rows, column)
        low, high = estimate.interval()
        # With few studies, the interval would run far off the scale.
        low, high = np.clip([low, high], min(0, estimate.value), self._highest)
        return estimate.value, low, high

    def paired_tests(self, reference: str, methods: Sequence[str]) -> list[PairedRow]:
        """One Holm family. Each pair is compared on the datasets where both were measured."""
        rows = [{"method": method, "reference": reference} | self._test(method, reference) for method in methods]
        name_winners(rows, "higher")
        for row in rows:
            if self._may_win_by_having_seen(row):
                del row["winner"]
                row["note"] = f"a lead of under {HELD_OUT_GAIN} may come from having seen the held-out features"
        return rows

    def _may_win_by_having_seen(self, row: PairedRow) -> bool:
        if self._flattered & {row["method"], row["reference"]} != {row.get("winner")}:
            return False
        least_lead = row["ci_low"] if row["winner"] == row["method"] else -row["ci_high"]
        return least_lead < HELD_OUT_GAIN

    def _test(self, method: str, reference: str) -> PairedRow:
        column = self._columns[method]
        reference_column = self._columns[reference]
        rows = np.flatnonzero(~np.isnan(self._means[:, column] - self._means[:, reference_column]))
        if not len(rows):
            return {"n_datasets": 0, "n_studies": 0, "note": NO_SHARED_DATASET}
        method_means = study_means(self._means[rows, column], self._units[rows])
        reference_means = study_means(self._means[rows, reference_column], self._units[rows])
        estimate = self._estimate(rows, column, reference_column)
        row: PairedRow = {
            "n_datasets": len(rows),
            "n_studies": len(method_means),
            "method_mean": method_means.mean(),
            "reference_mean": reference_means.mean(),
            "difference": estimate.value,
        }
        row["ci_low"], row["ci_high"] = estimate.interval()
        has_replicates = all(self._datasets[index].residuals is not None for index in rows)
        if has_replicates and len(method_means) < SIGNED_RANK_FROM_STUDIES:
            return row | {"p_value": estimate.p_value(), "is_higher": estimate.value > 0}
        if len(method_means) == 1:
            return row | {"note": NO_REPLICATES}
        test = signed_rank_test(method_means - reference_means)
        # A method that usually wins by a little, and sometimes loses by a lot, is no winner.
        mean_agrees = test.positive == (estimate.value > 0)
        return row | {"p_value": test.p_value, "is_higher": test.positive if mean_agrees else None}

    def _estimate(self, rows: np.ndarray, column: int, reference: int | None = None) -> Estimate:
        values, errors, freedoms = np.array([self._datasets[row].estimate(column, reference) for row in rows]).T
        by_study = study_means(values, self._units[rows])
        # A study's datasets may share cells, so their errors are averaged as if they were fully correlated.
        errors_by_study = study_means(errors, self._units[rows])
        if len(by_study) == 1:
            return Estimate(by_study[0], errors_by_study[0], freedoms.min())
        across = Estimate.of_mean(by_study)
        if reference is None:
            n = len(by_study)
            unseen_study = _SPREAD_OF_STUDIES / np.sqrt(n * (n - 1))
            across = across._replace(standard_error=np.hypot(across.standard_error, unseen_study))
        # A few studies can agree by chance more closely than their own noise allows.
        least_error = np.sqrt((errors_by_study**2).sum()) / len(by_study)
        return across._replace(standard_error=float(np.fmax(across.standard_error, least_error)))

    def draws(self, methods: Sequence[str]) -> np.ndarray | None:
        """Plausible true scores, draws × methods, or None without a measure of noise. All must have every dataset."""
        rng = np.random.default_rng(0)
        columns = [self._columns[method] for method in methods]
        by_study = np.column_stack([study_means(self._means[:, column], self._units) for column in columns])
        if len(by_study) > 1:
            return draws_over_studies(by_study)
        if any(scores.residuals is None for scores in self._datasets):
            return None
        return by_study + np.mean([_noise(scores, columns, rng) for scores in self._datasets], axis=0)


def draws_over_studies(by_study: np.ndarray) -> np.ndarray:
    """Plausible means of each column of studies × methods, from the multivariate t distribution."""
    n = len(by_study)
    residuals = (by_study - by_study.mean(axis=0)) / np.sqrt(n * (n - 1))
    return by_study.mean(axis=0) + _t_draws(residuals, np.random.default_rng(0))


def _noise(scores: DatasetScores, columns: list[int], rng: np.random.Generator) -> np.ndarray:
    assert scores.residuals is not None
    of_seeds = rng.standard_t(np.maximum(scores.n_seeds[columns] - 1, 1), (_DRAWS, len(columns)))
    return _t_draws(scores.residuals[:, columns], rng) + of_seeds * np.sqrt(scores.seed_variances[columns])


def _t_draws(residuals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    freedom = len(residuals) - 1
    normal = rng.standard_normal((_DRAWS, len(residuals))) @ residuals
    return normal / np.sqrt(rng.chisquare(freedom, (_DRAWS, 1)) / freedom)


def share_of_wins(draws: np.ndarray) -> np.ndarray:
    """For each column, how often it is the highest. Those that tie share the win."""
    is_highest = draws >= draws.max(axis=1, keepdims=True) - 1e-12
    return (is_highest / is_highest.sum(axis=1, keepdims=True)).mean(axis=0)


def chance_of_first(draws: np.ndarray, n_studies: int) -> np.ndarray:
    """`share_of_wins`, but no surer than n studies that all agree can make it."""
    doubt = 0.5**n_studies if n_studies > 1 else 0
    return (1 - doubt) * share_of_wins(draws) + doubt / draws.shape[1]
