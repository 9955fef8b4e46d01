from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from scsweep.analysis.stats.comparison import compare, control_table
from scsweep.analysis.stats.ranks import rank_tables
from scsweep.analysis.stats.scores import ScoreTable
from scsweep.tasks.score.registry import builtin_metrics

METRICS = builtin_metrics()
FAMILIES = {
    ("ari", "nmi", "hom", "com", "fmi"): 0.325,
    ("label_asw",): 0.10,
    ("knn_accuracy", "clisi", "graph_connectivity"): 0.325,
    ("kbet", "bras", "cilisi"): 0.25,
}
BY_LABELS = [metric for family in FAMILIES for metric in family]


def board(values, statuses=None, units=None, metrics=METRICS, methods=("pca", "a", "b"), **marks):
    """`values` maps (metric, dataset) to a value for each method; `statuses` names the cells that are not ok."""
    frame = pd.DataFrame(
        values.values(), pd.MultiIndex.from_tuples(values, names=["metric", "dataset"]), methods, float
    )
    datasets = list(units or dict.fromkeys(dataset for _, dataset in values))
    cells = [
        {"dataset": d, "method": m, "status": (statuses or {}).get((d, m), "ok")} for d in datasets for m in methods
    ]
    return ScoreTable(
        "rna",
        frame,
        ScoreTable.statuses(pd.DataFrame(cells), methods),
        pd.Series(units or {name: index for index, name in enumerate(datasets)}),
        {name: METRICS[name] for name in metrics},
        **marks,
    )


def ranked(scores, by=None):
    return pd.concat(rank_tables(scores, None, by)).set_index("method")


def random_values(seed, n_methods):
    """Every third dataset has one batch. Rounding makes ties."""
    rng = np.random.default_rng(seed)
    return {
        (metric, f"d{index}"): (rng.normal(size=n_methods) + np.arange(n_methods) / 4).round(1)
        for index in range(9)
        for metric in [*BY_LABELS[: 9 if index % 3 == 0 else 12], "ilisi", "asw", "held_out"]
    }


@given(st.integers(0, 10**6))
def test_the_rank_by_labels_equals_its_definition(seed):
    values, by_dataset = random_values(seed, 3), []
    for dataset in (f"d{index}" for index in range(9)):
        families = [family for family in FAMILIES if (family[0], dataset) in values]
        means = [
            np.mean([stats.rankdata(-values[metric, dataset]) for metric in family], axis=0) for family in families
        ]
        by_dataset.append(np.average(means, axis=0, weights=[FAMILIES[family] for family in families]))
    by_dataset = np.round(by_dataset, 10)
    resampled = by_dataset[np.random.default_rng(42).integers(0, 9, (10_000, 9))].mean(axis=1)
    table = ranked(board(values)).loc[["pca", "a", "b"]]
    expected = [
        by_dataset.mean(0),
        *np.percentile(resampled, [2.5, 97.5], axis=0),
        by_dataset.min(0),
        by_dataset.max(0),
    ]
    assert pytest.approx(np.array(expected)) == table[["mean_rank", "ci_low", "ci_high", "best", "worst"]].to_numpy().T
    assert list(table["p_first"]) == pytest.approx(np.bincount(resampled.argmin(axis=1), minlength=3) / 1e4, abs=0.01)
    assert table["p_first"].sum() == pytest.approx(1)
    if seed % 5 == 0:  # scipy takes long where there are ties.
        p_values = [stats.wilcoxon(by_dataset[:, i], by_dataset[:, 0]).pvalue for i in (1, 2)]
        assert list(table["p_holm"][1:]) == pytest.approx(multipletests(p_values, method="holm")[1])


@given(st.integers(0, 10**6), st.sampled_from(["ok", "failed", "pending"]))
def test_a_control_shifts_no_rank_and_no_p_value(seed, status):
    values = random_values(seed, 4)
    values["ari", "d1"][3] = np.nan
    alone = board({key: row[:3] for key, row in values.items()})
    beside = board(values, {("d1", "noise"): status}, methods=("pca", "a", "b", "noise"), controls={"noise"})
    pd.testing.assert_frame_equal(ranked(beside).drop("noise"), ranked(alone))
    first, second = (compare(one, None, ["ari", "asw"]).drop(columns="beaten_by_control") for one in (beside, alone))
    pd.testing.assert_frame_equal(first, second)


def test_a_control_is_placed_and_marks_the_metrics_that_it_wins():
    values = {(metric, d): row for d in "xyz" for metric, row in {"held_out": [3, 2, 1.5], "asw": [1, 2, 9]}.items()}
    values |= {("dav", "x"): [1, 2, 0], ("dav", "y"): [1, 2, 3], ("dav", "z"): [1, 2, 3]}
    scores = board(values, controls={"b"})
    assert list(ranked(scores).loc["b", ["role", "mean_rank"]]) == ["control", 2.5]
    assert control_table(scores).set_index("metric")["n_above_median"].to_dict() == {"asw": 3, "dav": 1, "held_out": 0}
    assert compare(scores, None, ["asw", "dav"])["beaten_by_control"].tolist() == ["b", None]


def test_ranks_follow_directions_studies_failures_and_pending_cells():
    nan = np.nan
    values = {
        ("asw", "d1"): [3, 2, 1],
        ("dav", "d1"): [1, 2, 2],
        ("umap_k_max", "d1"): [1, 9, 5],
        ("anisotropy", "d1"): [nan, 1, 2],
        ("asw", "d2"): [nan, 1, 2],
        ("asw", "d3"): [1, 2, 3],
        ("asw", "waiting"): [1, 2, nan],
    }
    odd = {("d2", "pca"): "failed", ("waiting", "b"): "pending", **{("broken", m): "failed" for m in ("pca", "a", "b")}}
    units = {"d1": 0, "d2": 0, "d3": 1, "waiting": 2, "broken": 3}
    table = ranked(board(values, odd, units, metrics={metric for metric, _ in values})).loc[["pca", "a", "b"]]
    d1, d2, d3 = np.array([[1, 2.25, 2.75], [3, 2, 1], [3, 2, 1]])
    assert list(table["mean_rank"]) == list(table["paper_rank"]) == list(((d1 + d2) / 2 + d3) / 2)
    assert list(table.loc["pca", ["basis", "n_datasets", "n_studies", "n_failed", "n_left_out"]]) == [
        "paper",
        3,
        2,
        1,
        2,
    ]


def test_a_mixed_cohort_says_which_datasets_stand_behind_which_rank():
    values = {("ari", "labelled"): [1, 2, 3], ("asw", "shape_only"): [1, 2, 3]}
    values |= {("held_out", dataset): [2, 1, 3] for dataset in ("labelled", "bare")}
    scores = board(values, saw_held_out={"b"}, used_batches={"a"})
    table = ranked(scores).reset_index()
    assert table[["basis", "datasets", "method", "role"]].to_numpy().tolist() == [
        *(["labels", "labelled", method, "ranked"] for method in ("b", "a", "pca")),
        *(["held_out", "bare", method, "ranked"] for method in ("pca", "a")),
        ["held_out", "bare", "b", "apart"],
    ]
    assert np.isnan(table["mean_rank"].iloc[-1])
    assert set(table["n_left_out"]) == {1}, "the paper's metrics never stand in for a better basis"
    assert set(table.query("uses_batches")["method"]) == {"a"}
    assert set(ranked(scores, "held_out")["datasets"]) == {"bare, labelled"}
    assert compare(scores, None, ["held_out"]).set_index("method")["p_holm"].isna().to_dict() == {"a": False, "b": True}


def test_held_out_ranks_neither_atac_nor_several_batches_unless_asked():
    values = {("held_out", dataset): [1, 2, 0] for dataset in ("plain", "batched")}
    scores = board(values, batched={"batched"}, controls={"b"})
    table = ranked(scores).drop("b")
    assert table.groupby("datasets")["role"].agg(set).to_dict() == {"plain": {"ranked"}, "batched": {"unranked"}}
    assert table.query("datasets == 'batched'")["held_out"].to_dict() == {"a": 2, "pca": 1}
    atac = replace(scores, modality="atac")
    assert ranked(atac)["mean_rank"].isna().all()
    assert ranked(atac)["note"].str.contains("too loosely").all()
    assert ranked(atac, "held_out")["mean_rank"].to_dict() == {"a": 1, "pca": 2, "b": 2.5}


def test_a_method_for_some_datasets_gets_a_second_table():
    table = ranked(board({("ari", "one"): [2, 1, np.nan], ("ari", "many"): [2, 1, 3]}, {("one", "b"): "skipped"}))
    assert table.set_index("scope", append=True)["mean_rank"].to_dict() == {
        ("pca", "all"): 1,
        ("a", "all"): 2,
        ("b", "with b"): 1,
        ("pca", "with b"): 2,
        ("a", "with b"): 3,
    }
