"""How often the verdict is wrong on real data: false differences, intervals that miss, and damage that goes unseen.

python -m benchmarks.calibration OUT_DIR COHORT.csv [COHORT.csv ...]

Two random methods and a damaged copy of one run with 12 seeds on every RNA dataset. Their runs are then dealt out
again under other names, so that the truth is known: two names of one method do not differ, and a score's true value
is its mean over all seeds and studies.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

import scsweep
from scsweep.analysis.stats.ranks import Ranking, Rankings
from scsweep.analysis.stats.scores import ScoreTable
from scsweep.tasks.store.manifest import Manifest, Run
from scsweep.tasks.store.shards import Store
from scsweep.tasks.store.status import RunResult, read_run

N_SEEDS = 12
TRIALS = 400
STUDY_COUNTS = (2, 3, 5, 9, 10, 20)
RANDOM_METHODS = ("projection", "subsample_pca")
BASES = {"labels": "label_score", "held_out": "free_score"}


@scsweep.method(uses_batches=False, modalities="rna")
def projection(data: scsweep.Data, *, seed: int, swapped: float = 0) -> np.ndarray:
    """The components along ten random directions. `swapped` is the share of cells that change places."""
    rng = np.random.default_rng(seed)
    z = data.X @ rng.standard_normal((data.X.shape[1], 10))
    moved = rng.choice(len(z), round(swapped * len(z)), replace=False)
    z[moved] = z[rng.permutation(moved)]
    return z


@scsweep.method(uses_batches=False, modalities="rna")
def subsample_pca(data: scsweep.Data, *, seed: int) -> np.ndarray:
    """The ten leading axes of 200 random cells."""
    sample = np.random.default_rng(seed).permutation(data.X)[:200]
    return data.X @ np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False)[2][:10].T


class Dealer:
    """Makes new sweeps out of a stored one's runs."""

    def __init__(self, folder: str, basis: str) -> None:
        store = Store(folder)
        self.basis = basis
        self._manifest = Manifest.load(store)
        self._results = {(r.dataset, r.method, r.seed): read_run(store, self._manifest, r) for r in self._manifest.runs}
        table = scsweep.load(folder).table()
        scores = table[table["metric"].eq(BASES[basis])].dropna(subset="value")
        self.true_scores = scores.pivot_table("value", "dataset", "method")

    def ranking(self, datasets: Sequence[str], dealt: Sequence[dict[str, tuple[str, Sequence[int]]]]) -> Ranking:
        """Each of `datasets` is a study. `dealt` has, for each, the method and seeds that each name gets."""
        results: list[RunResult] = []
        records = {}
        for index, (dataset, names) in enumerate(zip(datasets, dealt, strict=True)):
            records[str(index)] = self._manifest.datasets[dataset].model_copy(update={"study": str(index)})
            for name, (method, seeds) in names.items():
                for seed in seeds:
                    run = Run(dataset=str(index), method=name, seed=seed)
                    results.append(replace(self._results[dataset, method, seed], run=run))
        methods = dict.fromkeys(dealt[0], self._manifest.methods["projection"])
        manifest = self._manifest.model_copy(update={"datasets": records, "methods": methods})
        (ranking,) = Rankings(ScoreTable("rna", manifest, results)).by(self.basis)
        return ranking


def trial(dealer: Dealer, n_studies: int, n_seeds: int, rng: np.random.Generator) -> Iterator[tuple[str, bool]]:
    datasets = list(rng.choice(dealer.true_scores.index, n_studies))
    method, other = rng.permutation(RANDOM_METHODS)
    dealt = []
    for _ in datasets:
        first, second = rng.permutation(N_SEEDS)[: 2 * n_seeds].reshape(2, n_seeds).tolist()
        dealt.append({"first": (method, first), "second": (method, second), "other": (other, second)})
    ranking = dealer.ranking(datasets, dealt)
    # One dataset stands for itself, and several for the cohort that they were drawn from.
    truth = dealer.true_scores.loc[datasets[0]] if n_studies == 1 else dealer.true_scores.mean()
    same, different = ranking.tests("first")
    yield "one method called different from itself", same["p_value"] < 0.05
    low, high = ranking.scores.loc["first", ["score_low", "score_high"]]
    yield "the score's interval covers", low <= truth[method] <= high
    yield "a difference's interval covers", different["ci_low"] <= truth[other] - truth[method] <= different["ci_high"]


def swapped_copy_is_called_worse(dealer: Dealer) -> float:
    """Over every dataset, with one seed."""
    calls = []
    for dataset in dealer.true_scores.index:
        for seed in range(3):
            dealt = {"whole": ("projection", [seed]), "swapped": ("swapped", [seed])}
            (test,) = dealer.ranking([dataset], [dealt]).tests("whole")
            calls.append(test.get("winner") == "whole")
    return float(np.mean(calls))


def main(out: str, cohorts: list[str]) -> None:
    methods = [projection, subsample_pca, {"method": projection, "name": "swapped", "settings": {"swapped": 0.2}}]
    settings = {"max_probe_cells": 3000}
    scsweep.run(
        cohorts,
        methods,
        out=out,
        seeds=range(N_SEEDS),
        settings=settings,
        suites="score",
        controls=False,
        tracking=False,
        workers=0,
    )
    for basis in BASES:
        dealer = Dealer(out, basis)
        rng = np.random.default_rng(0)
        rates = {}
        for n_studies, n_seeds in [(1, 3), *((n, 1) for n in STUDY_COUNTS)]:
            outcomes = defaultdict(list)
            for _ in range(TRIALS):
                for name, happened in trial(dealer, n_studies, n_seeds, rng):
                    outcomes[name].append(happened)
            rates[n_studies] = {name: np.mean(happened) for name, happened in outcomes.items()}
        print(f"\nBy {basis}, on {len(dealer.true_scores)} datasets; percent of {TRIALS} trials, by number of studies")
        print((100 * pd.DataFrame(rates)).round(1).to_string())
        print(f"A copy with a fifth of its cells swapped is called worse: {swapped_copy_is_called_worse(dealer):.0%}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
