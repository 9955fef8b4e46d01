"""The headline score of each method on each dataset, with the noise that cells or donors, and seeds, put in it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from scsweep.tasks.score.suites.score import SCORE
from scsweep.tasks.store.status import RunResult

from .scores import ScoreTable, run_state
from .significance import Estimate

# With fewer, an interval over donors is too wide to tell any two methods apart.
MIN_DONORS = 5


class SeedScore(NamedTuple):
    value: float
    replicates: dict[str, list[float]] | None
    """The score with each group left out, under ``cells`` and perhaps ``donors``. None for a score fixed at 0."""


_NO_BIOLOGY = SeedScore(0.0, None)


@dataclass(frozen=True)
class DatasetScores:
    """Every method on one dataset. Each array has an entry or a column for each method; NaN means not measured."""

    means: np.ndarray
    n_seeds: np.ndarray
    seed_variances: np.ndarray
    """Of the mean over seeds; 0 with one seed."""
    residuals: np.ndarray | None
    """Jackknife groups × methods, scaled so that their products are covariances. None if no replicates are stored."""
    by_donors: bool

    def estimate(self, method: int, reference: int | None = None) -> Estimate:
        """Of a method's score, or of its lead over a reference. Seeds are independent; cells are shared."""
        weights = {method: 1} if reference is None else {method: 1, reference: -1}
        columns = list(weights)
        signs = np.array(list(weights.values()))
        value = float(self.means[columns] @ signs)
        if self.residuals is None:
            return Estimate(value)
        variances = np.append(self.seed_variances[columns], ((self.residuals[:, columns] @ signs) ** 2).sum())
        freedoms = np.append(np.maximum(self.n_seeds[columns] - 1, 1), len(self.residuals) - 1)
        total = variances.sum()
        # Satterthwaite's degrees of freedom.
        freedom = total**2 / (variances**2 / freedoms).sum() if total else freedoms[-1]
        return Estimate(value, float(np.sqrt(total)), float(freedom))


class Headline:
    """One of the two headline scores, on the datasets where any real method has it.

    A seed that failed through the method's own fault scores 0. One that could not be measured is left out.
    """

    def __init__(self, table: ScoreTable, metric: str, highest: float) -> None:
        self.highest = highest
        self.flattered = (
            table.saw_held_out if metric in table.metrics and table.metrics[metric].uses_held_out else set()
        )
        """The methods that this score favours, since they may have seen its features."""
        self.methods = table.methods
        has_score = table.metric(metric)[table.real].notna().any(axis=1)
        seeds: dict[str, dict[str, list[SeedScore]]] = {name: defaultdict(list) for name in has_score.index[has_score]}
        for result in table.results:
            if result.run.dataset in seeds and (found := _seed_score(result, metric)):
                seeds[result.run.dataset][result.run.method].append(found)
        self.by_dataset = {
            dataset: dataset_scores([by_method[method] for method in self.methods])
            for dataset, by_method in seeds.items()
        }
        means = [scores.means for scores in self.by_dataset.values()]
        self.means = pd.DataFrame(means, list(self.by_dataset), self.methods, float)
        """Datasets × methods."""


def _seed_score(result: RunResult, metric: str) -> SeedScore | None:
    for row in result.scores.get(SCORE.name, []):
        if row["metric"] == metric:
            if row["status"] != "ok":  # Other methods have the score here, so this embedding is degenerate.
                return _NO_BIOLOGY
            return SeedScore(row["value"], result.stages[SCORE.name].get("details", {}).get(metric, {}))
    return _NO_BIOLOGY if run_state(result) == "failed" else None


def dataset_scores(seeds_by_method: Sequence[list[SeedScore]]) -> DatasetScores:
    values = [np.array([seed.value for seed in seeds]) for seeds in seeds_by_method]
    stored = [seed.replicates for seeds in seeds_by_method for seed in seeds if seed.replicates is not None]
    by_donors = all(len(replicates.get("donors", ())) >= MIN_DONORS for replicates in stored)
    groups = "donors" if by_donors else "cells"
    residuals = None
    if all(groups in replicates for replicates in stored):
        n_groups = len(stored[0][groups])
        residuals = np.column_stack([_residuals(seeds, groups, n_groups) for seeds in seeds_by_method])
    return DatasetScores(
        means=np.array([own.mean() if len(own) else np.nan for own in values]),
        n_seeds=np.array([len(own) for own in values]),
        seed_variances=np.array([own.var(ddof=1) / len(own) if len(own) > 1 else 0 for own in values]),
        residuals=residuals,
        by_donors=by_donors,
    )


def _residuals(seeds: list[SeedScore], groups: str, n_groups: int) -> np.ndarray:
    if not seeds:
        return np.zeros(n_groups)
    replicates = np.mean([seed.replicates[groups] if seed.replicates else [0.0] * n_groups for seed in seeds], axis=0)
    return (replicates - replicates.mean()) * np.sqrt((n_groups - 1) / n_groups)
