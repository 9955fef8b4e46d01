"""Error rates, by simulation. benchmarks/calibration.py measures them on real data."""

import numpy as np
import pandas as pd
import pytest

from scsweep.analysis.stats.headline import DatasetScores
from scsweep.analysis.stats.inference import ScoreInference
from scsweep.analysis.stats.significance import bounded_interval

TRIALS = 1500
# Two standard errors of a rate near 5%, over that many trials.
SLACK = 0.011


class Simulated:
    """Two names of one random method, in the form of a `Headline`. Cells add noise that both share."""

    highest = 1
    flattered = frozenset()
    methods = ("a", "b")

    def __init__(self, rng, n_datasets, n_seeds, seed_sd, spread=0.0):
        self.by_dataset = {}
        for name in range(n_datasets):
            groups = 0.01 * np.sqrt(20) * (rng.normal(size=(20, 1)) + 0.3 * rng.normal(size=(20, 2)))
            seeds = 0.5 + spread * rng.normal() + groups.mean(axis=0) + seed_sd * rng.normal(size=(n_seeds, 2))
            variances = seeds.var(axis=0, ddof=1) / n_seeds if n_seeds > 1 else np.zeros(2)
            residuals = (groups - groups.mean(axis=0)) / np.sqrt(20 * 19)
            self.by_dataset[name] = DatasetScores(seeds.mean(axis=0), np.full(2, n_seeds), variances, residuals, False)
        self.means = pd.DataFrame([scores.means for scores in self.by_dataset.values()])


def rates(n_datasets, **options):
    rng = np.random.default_rng(n_datasets)
    units = pd.Series(range(n_datasets))
    called_different = covered = 0
    for _ in range(TRIALS):
        inference = ScoreInference(Simulated(rng, n_datasets, **options), list(units), units)
        called_different += "winner" in inference.paired_tests("a", ["b"])[0]
        _, low, high = inference.score("a")
        covered += low <= 0.5 <= high
    return called_different / TRIALS, covered / TRIALS


@pytest.mark.parametrize("seed_sd", [0.003, 0.05])
def test_one_dataset_with_three_seeds(seed_sd):
    called_different, covered = rates(1, n_seeds=3, seed_sd=seed_sd)
    assert called_different <= 0.05 + SLACK
    assert covered >= 0.93


@pytest.mark.parametrize("n_studies", [2, 5, 12])
def test_several_studies_with_one_seed(n_studies):
    called_different, covered = rates(n_studies, n_seeds=1, seed_sd=0.03, spread=0.1)
    assert called_different <= 0.05 + SLACK
    assert covered >= 0.93
    assert n_studies < 10 or covered <= 0.98


@pytest.mark.parametrize("n_studies", [2, 5, 20])
@pytest.mark.parametrize("chance_of_second", [0.05, 0.15, 0.5])
def test_a_mean_ranks_interval_covers_even_where_ranks_often_agree(n_studies, chance_of_second):
    ranks = 1 + np.random.default_rng(0).binomial(1, chance_of_second, (TRIALS, n_studies))
    low, high = np.array([bounded_interval(own, 1, 2) for own in ranks]).T
    assert np.mean((low <= 1 + chance_of_second) & (high >= 1 + chance_of_second)) >= 0.93
