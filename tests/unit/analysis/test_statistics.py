import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from scsweep.analysis.stats.paired import paired_tests
from scsweep.analysis.stats.significance import studies_needed
from scsweep.util.spreadsheets import to_csv


def paired(values, units=None, better="higher", **options):
    values = pd.DataFrame(values)
    units = pd.Series(range(len(values)) if units is None else units)
    rows = paired_tests(values, units, "ref", list(values.columns.drop("ref")), better, **options)
    return pd.DataFrame(rows).set_index("method")


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.integers(6, 45))
def test_equals_scipy_and_statsmodels(seed, n):
    rng = np.random.default_rng(seed)
    values = pd.DataFrame(rng.normal(size=(n, 4)) + np.arange(4) / 2, columns=["ref", *"abc"])
    values.loc[0, "b"] = np.nan
    ours = paired(values)
    bootstrapped = paired(values, bootstrap=True)
    for method in "abc":
        difference = (values[method] - values["ref"]).dropna().to_numpy()
        expected = [len(difference), difference.mean(), stats.wilcoxon(difference, method="exact").pvalue]
        assert list(ours.loc[method, ["n_datasets", "difference", "p_value"]]) == pytest.approx(expected)
        by_t = stats.ttest_1samp(difference, 0).confidence_interval()
        assert list(ours.loc[method, ["ci_low", "ci_high"]]) == pytest.approx(by_t)
        by_resampling = stats.bootstrap((difference,), np.mean, n_resamples=5000, method="percentile", rng=42)
        assert list(bootstrapped.loc[method, ["ci_low", "ci_high"]]) == pytest.approx(by_resampling.confidence_interval)
    assert list(ours["p_holm"]) == pytest.approx(multipletests(ours["p_value"], method="holm")[1])


@given(st.lists(st.integers(-3, 4), min_size=2, max_size=14), st.integers(0, 60))
def test_p_values_with_ties_and_zeros_equal_trying_every_sign(differences, n_zeros):
    nonzero = np.array([difference for difference in differences if difference])
    ranks = stats.rankdata(np.abs(nonzero))
    every_sign = np.array(list(itertools.product([-1, 1], repeat=len(nonzero))))
    expected = np.mean(np.abs(every_sign @ ranks) >= abs(np.sign(nonzero) @ ranks))
    # Tenths of different sizes, so that equal differences are equal only up to rounding.
    reference = np.arange(len(differences) + n_zeros) / 10
    row = paired({"ref": reference, "a": reference + np.pad(differences, (0, n_zeros)) / 10}).loc["a"]
    assert row.p_value == pytest.approx(expected)


def test_five_wins_and_nine_ties():
    assert paired({"ref": np.zeros(14), "a": np.arange(14.0) < 5}).at["a", "p_value"] == 0.0625


def test_datasets_of_one_study_count_once():
    row = paired({"ref": [0.0] * 5, "a": [1, 2, 3, 10, 30]}, units=[0, 0, 0, 1, 2]).loc["a"]
    assert (row.n_datasets, row.n_studies, row.difference, row.p_value) == (5, 3, 14, 0.25)
    assert "too few studies" in row.note


@pytest.mark.parametrize("comparisons", [1, 2, 5, 31])
def test_the_stated_number_of_studies_is_the_least_that_can_be_significant(comparisons):
    def unanimous(n):
        return paired({"ref": np.zeros(n)} | {str(i): np.arange(1.0, n + 1) for i in range(comparisons)}).iloc[0]

    needed = studies_needed(comparisons)
    assert unanimous(needed).p_holm < 0.05 <= unanimous(needed - 1).p_holm


@pytest.mark.parametrize(("better", "winner"), [("higher", "a"), ("lower", "ref")])
def test_the_winner_follows_the_metrics_direction_and_the_ranks(better, winner):
    row = paired({"ref": np.zeros(20), "a": [*range(1, 20), -1000]}, better=better).loc["a"]
    assert row.difference < 0
    assert row.winner == winner


def test_identical_and_absent_methods():
    rows = paired({"ref": [1.0, 2, 3], "same": [1.0, 2, 3], "absent": [np.nan] * 3})
    assert list(rows.loc["same", ["p_value", "ci_low", "ci_high"]]) == [1, 0, 0]
    assert rows.loc["absent", "n_datasets"] == 0
    assert np.isnan(rows.loc["absent", "p_holm"])


def test_names_stay_text_in_a_spreadsheet():
    table = pd.DataFrame({"method": ["=1+1", "@x", "pca"], "difference": [-1.0, 2.0, 3.0]})
    assert to_csv(table) == "method,difference\n'=1+1,-1.0\n'@x,2.0\npca,3.0\n"
