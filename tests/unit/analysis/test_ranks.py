"""The ranking by score, and the mean ranks, on made-up runs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from scsweep.analysis.stats.comparison import compare, control_table
from scsweep.tasks.score.registry import find_suites
from tests.made_up_runs import ended, of_scores, ok, ranked, rankings, replicates

FAMILIES = {
    ("ari", "nmi", "hom", "com", "fmi"): 0.325,
    ("label_asw",): 0.10,
    ("knn_accuracy", "clisi", "graph_connectivity"): 0.325,
    ("kbet", "bras", "cilisi"): 0.25,
}
BY_LABELS = [metric for family in FAMILIES for metric in family]
few_examples = settings(max_examples=6)


def random_runs(seed, methods, n_datasets=9):
    """Every third dataset has one batch. Rounding makes ties."""
    results = []
    for offset, method in enumerate(methods):
        rng = np.random.default_rng([seed, offset])
        for index in range(n_datasets):
            metrics = [*BY_LABELS[: 9 if index % 3 == 0 else 12], "asw"]
            values = {metric: round(rng.normal() + offset / 4, 1) for metric in metrics}
            results.append(ok(f"d{index}", method, label_score=rng.uniform(0.3, 0.6) + offset / 20, **values))
    return results


@few_examples
@given(st.integers(0, 10**6), st.sampled_from([2, 5, 9, 10, 14]))
def test_scores_intervals_and_tests_equal_scipys(seed, n):
    rng = np.random.default_rng(seed)
    scores = {method: rng.uniform(0.45, 0.5, n) + shift for method, shift in {"pca": 0, "a": 0.02, "b": -0.1}.items()}
    table = ranked(of_scores(scores))
    assert list(table.index) == sorted(scores, key=lambda method: -scores[method].mean())
    for method, values in scores.items():
        squares = ((values - values.mean()) ** 2).sum() + 0.1**2
        interval = stats.t.interval(0.95, n - 1, values.mean(), np.sqrt(squares / (n - 1) / n))
        expected = [values.mean(), *np.clip(interval, 0, 1)]
        assert list(table.loc[method, ["score", "score_low", "score_high"]]) == pytest.approx(expected)
    test = stats.ttest_rel if n < 10 else stats.wilcoxon
    p_values = [test(scores[method], scores["pca"]).pvalue for method in "ab"]
    assert list(table.loc[["a", "b"], "p_holm"]) == pytest.approx(multipletests(p_values, method="holm")[1])
    assert table["p_first"].sum() == pytest.approx(1)


@few_examples
@given(st.integers(0, 10**6), st.sampled_from([4, 12]))
def test_other_methods_and_controls_change_no_score_and_no_pairs_p_value(seed, n):
    alone = ranked(random_runs(seed, ["pca", "a"], n))
    beside = ranked(random_runs(seed, ["pca", "a", "b", "c", "control"], n))
    columns = ["score", "score_low", "score_high", "difference", "p_value"]
    pd.testing.assert_frame_equal(beside.loc[alone.index, columns], alone[columns])


@pytest.mark.parametrize("by", [None, "scfoundry"])
@pytest.mark.parametrize("status", ["failed", "pending"])
def test_a_control_moves_no_rank(by, status):
    results = random_runs(0, ["pca", "a", "control"])
    results[-1] = ended("d8", "control", status)
    pd.testing.assert_frame_equal(ranked(results, by).drop("control"), ranked(results[:18], by))


def test_two_studies_with_a_tiny_margin_claim_nothing():
    results = [
        ok(dataset, method, cells=replicates(value, error), label_score=value)
        for dataset, base in {"x": 0.5, "y": 0.7}.items()
        for method, value, error in [("pca", base, 0.01), ("a", base + 1e-6, 0.01001)]
    ]
    leader = ranked(results).loc["a"]
    assert leader.p_holm > 0.5 and pd.isna(leader.winner)
    assert leader.p_first < 0.9
    assert leader.ci_high > 1.5
    assert leader.difference_low < 0 < leader.difference_high


def test_one_dataset_is_tested_on_its_cells_and_on_its_seeds():
    def table(seed_offsets, **groups):
        results = [
            ok("x", method, seed, cells=replicates(value + offset, error), label_score=value + offset, **groups)
            for method, value, error in [("pca", 0.5, 0.02), ("a", 0.56, 0.03)]
            for seed, offset in enumerate(seed_offsets if method == "a" else [0] * len(seed_offsets))
        ]
        return ranked(results).loc["a"]

    one_seed = table([0])
    assert one_seed.p_value == pytest.approx(2 * stats.t.sf(0.06 / 0.01, 19)), "shared cells cancel in the difference"
    assert one_seed.score_high == pytest.approx(0.56 + 0.03 * stats.t.ppf(0.975, 19))
    assert (one_seed.winner, one_seed.about, one_seed.holds_for) == ("a", "embeddings", "this dataset")
    unsteady = table([-0.1, 0, 0.1])
    assert pd.isna(unsteady.winner) and unsteady.about == "methods"
    assert table([0], donors=replicates(0.5, 0.1, groups=6)).holds_for == "similar donors"
    assert table([0], donors=replicates(0.5, 0.1, groups=4)).holds_for == "this dataset"


def test_one_study_has_no_test_of_other_metrics():
    results = [ok("x", method, label_score=value, kbet=value) for method, value in {"pca": 0.03, "a": 0.63}.items()]
    row = compare(rankings(results), None, ["kbet"]).iloc[0]
    assert row[["p_value", "p_holm", "ci_low", "winner"]].isna().all()
    assert row.difference == pytest.approx(0.6)


@pytest.mark.parametrize("by", [None, "scfoundry"])
def test_failed_seeds_count_against_a_method(by):
    results = []
    for index in range(12):
        results += [ok(f"d{index}", "pca", seed, label_score=0.6, ari=0.6) for seed in range(5)]
        results += [ok(f"d{index}", "flaky", 0, label_score=0.8, ari=0.8)]
        results += [ended(f"d{index}", "flaky", "failed", seed) for seed in range(1, 5)]
    table = ranked(results, by)
    assert table.loc["flaky", ["score", "n_failed"]].tolist() == pytest.approx([0.16, 48])
    assert table.at["flaky", "mean_rank"] == pytest.approx(2 if by is None else 1.8)
    assert table.at["flaky", "winner"] == "pca"
    by_metric = compare(rankings(results), None, ["score", "ari"])
    assert by_metric["winner"].fillna("").tolist() == ["pca", ""]


@pytest.mark.parametrize(
    "failure", [{"unmeasured": True}, {"stage": "score"}, {"stage": "prepare"}, {"cause": "lost"}, {"cause": "memory"}]
)
@pytest.mark.parametrize("by", [None, "scfoundry"])
def test_a_run_that_could_not_be_measured_does_not_count(failure, by):
    results = [
        ok(f"d{index}", method, label_score=value, ari=value)
        for index in range(7)
        for method, value in {"pca": 0.5, "some": 0.6}.items()
    ]
    results[-1] = ended("d6", "some", "failed", **failure)
    results += [ended(f"d{index}", "never", "failed", **failure) for index in range(7)]
    table = ranked(results, by)
    assert table.loc["some", ["scope", "mean_rank", "n_datasets", "n_failed"]].tolist() == ["with some", 1, 6, 0]
    assert table.loc["never", ["role", "n_unmeasured"]].tolist() == ["unranked", 7]
    assert table.loc["never", ["score", "mean_rank", "winner"]].isna().all()


def test_methods_with_different_gaps_still_meet():
    results = of_scores({"pca": [0.1, 0.2, 0.3], "a": [0.2, 0.3, 0.4]})
    results[0] = ended("d0", "pca", "skipped")
    results[-1] = ended("d2", "a", "skipped")
    shared = ranked(results).query("scope == 'shared by all methods'")
    assert shared["score"].to_dict() == {"a": 0.3, "pca": 0.2}


def test_a_mixed_cohort_says_which_datasets_stand_behind_which_ranking():
    results = [
        run
        for method, value in {"pca": 0.3, "a": 0.2}.items()
        for run in (
            ok("labelled", method, label_score=1 - value, free_score=value),
            ok("bare", method, free_score=value),
            ok("shape_only", method, asw=value),
        )
    ]
    results += [ok("waiting", "pca", label_score=1), ended("waiting", "a", "pending")]
    table = ranked(results).reset_index()
    assert table[["basis", "datasets", "method"]].to_numpy().tolist() == [
        ["labels", "labelled", "a"],
        ["labels", "labelled", "pca"],
        ["held_out", "bare", "pca"],
        ["held_out", "bare", "a"],
    ]
    assert set(table["n_left_out"]) == {2}, "the paper's metrics never stand in for a score"
    assert set(ranked(results, "held_out")["datasets"]) == {"bare, labelled"}


@few_examples
@given(st.integers(0, 10**6))
def test_the_scfoundry_preset_has_its_mean_rank_and_bootstrap(seed):
    results = random_runs(seed, ["pca", "a", "b"])
    values = {}
    for result in results:
        for row in result.scores["labels"]:
            values.setdefault((row["metric"], result.run.dataset), []).append(-row["value"])
    by_dataset = []
    for dataset in (f"d{index}" for index in range(9)):
        families = [family for family in FAMILIES if (family[0], dataset) in values]
        means = [np.mean([stats.rankdata(values[metric, dataset]) for metric in family], axis=0) for family in families]
        by_dataset.append(np.average(means, axis=0, weights=[FAMILIES[family] for family in families]))
    by_dataset = np.round(by_dataset, 10)
    resampled = by_dataset[np.random.default_rng(42).integers(0, 9, (10_000, 9))].mean(axis=1)
    table = ranked(results, preset="scfoundry")
    assert table["mean_rank"].is_monotonic_increasing
    table = table.loc[["pca", "a", "b"]]
    expected = [by_dataset.mean(0), *np.percentile(resampled, [2.5, 97.5], axis=0), by_dataset.min(0)]
    assert pytest.approx(np.array(expected)) == table[["mean_rank", "ci_low", "ci_high", "best"]].to_numpy().T
    assert list(table["p_first"]) == pytest.approx(np.bincount(resampled.argmin(axis=1), minlength=3) / 1e4, abs=0.01)
    assert list(ranked(results, "scfoundry").loc[table.index, "mean_rank"]) == list(table["mean_rank"])


def test_the_papers_rank_follows_directions_studies_and_failures():
    results = [
        ok("d1", "pca", asw=3, dav=1, umap_k_max=1),
        ok("d1", "a", asw=2, dav=2, umap_k_max=9, anisotropy=1),
        ok("d1", "b", asw=1, dav=2, umap_k_max=5, anisotropy=2),
        ended("d2", "pca", "failed"),
        *(ok("d2", method, asw=value) for method, value in {"a": 1, "b": 2}.items()),
        *(ok("d3", method, asw=value) for method, value in {"pca": 1, "a": 2, "b": 3}.items()),
    ]
    table = ranked(results, studies={"d2": "d1"}, suites=find_suites("paper")).loc[["pca", "a", "b"]]
    d1, d2, d3 = np.array([[1, 2.25, 2.75], [3, 2, 1], [3, 2, 1]])
    assert list(table["mean_rank"]) == list(table["paper_rank"]) == list(((d1 + d2) / 2 + d3) / 2)
    assert table.loc["pca", ["basis", "n_datasets", "n_studies", "n_failed"]].tolist() == ["paper", 3, 2, 1]


def test_a_control_is_placed_and_marks_the_metrics_that_it_wins():
    values = {"pca": (0.3, 1, 1), "a": (0.2, 2, 2), "control": (0.1, 9, 3)}
    results = [
        ok(dataset, method, free_score=score, asw=asw, dav=dav)
        for dataset in "xyz"
        for method, (score, asw, dav) in values.items()
    ]
    assert ranked(results).loc["control", ["role", "mean_rank"]].tolist() == ["control", 2.5]
    above = control_table(rankings(results).table).set_index("metric")["n_above_median"]
    assert above.to_dict() == {"asw": 3, "dav": 0, "free_score": 0}
    assert compare(rankings(results), None, ["asw", "dav"])["beaten_by_control"].fillna("").tolist() == ["control", ""]
