"""Each type's and condition's recall, and the losses that the answer names. Cells are simulated."""

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, homogeneity_score
from sklearn.neighbors import KNeighborsClassifier

import scsweep
from benchmarks.losses import NO_LOSS, WITH_LOSS, rate_of_naming
from scsweep.analysis.stats.classes import Classes, clear_losses
from scsweep.cohort.examples import simulate

N = 360
TYPES = np.repeat(["T", "B", "NK"], [180, 120, 60])
TREATED = np.resize(["ctrl", "stim"], N)
DONORS = np.resize(["d1", "d1", "d2", "d2"], N)


def embedding(*, nk=8.0, stim=8.0, seed=0):
    """`nk` and `stim` are how far those cells lie from T cells and from the controls."""
    z = np.random.default_rng(seed).normal(size=(N, 4))
    z[:, 0] += 20 * (TYPES == "B")
    z[:, 1] += nk * (TYPES == "NK")
    z[:, 2] += stim * (TREATED == "stim")
    return z


def scored(z, **keys):
    return scsweep.score(z, suites="score", controls=False, progress=False, **keys)


def by_label(scores):
    return pd.DataFrame(scores.attrs["by_label"]).set_index(["method", "label"]).sort_index()


def voted(z, classes):
    return KNeighborsClassifier(15).fit(z, classes).predict(None)


def test_recall_and_confusion_are_those_of_scikit_learns_vote():
    z = embedding(nk=1.5, stim=0)
    table = by_label(scored({"z": z}, label_key=TYPES)).loc["z"]
    shares = confusion_matrix(TYPES, voted(z, TYPES), labels=table.index, normalize="true")
    assert list(table["recall"]) == pytest.approx(np.diag(shares))
    assert 0.1 < table.at["NK", "recall"] < 0.8
    assert table.loc["NK", ["n_cells", "confused_with", "confused_share"]].tolist() == [60, "T", shares[1, 2]]
    assert pd.isna(table.at["B", "confused_with"])


def test_a_small_type_that_lies_apart_is_recalled_and_unlabelled_cells_do_not_vote():
    labels = TYPES.astype(object)
    labels[304:] = "unknown"
    table = by_label(scored({"z": embedding(stim=0)}, label_key=labels)).loc["z"]
    assert table[["n_cells", "recall"]].T.to_dict("list") == {"B": [120, 1], "NK": [4, 1], "T": [180, 1]}


def test_each_type_has_its_own_mixing():
    z = embedding(stim=0)
    z[:, 3] += 30 * ((TYPES == "B") & (DONORS == "d2"))
    batches = np.where(TYPES == "NK", "d1", DONORS)
    table = by_label(scored({"z": z}, label_key=TYPES, batch_key=batches)).loc["z"]
    assert list(table["mixing"]) == pytest.approx([0, np.nan, 1], abs=0.02, nan_ok=True)
    assert list(table["in_one_batch"]) == [0.5, 1, 0.5]


def test_the_condition_kept_is_its_balanced_accuracy_above_chance_and_changes_no_other_value():
    z = embedding(stim=1.5)
    scores = scored({"z": z}, label_key=TYPES, batch_key=DONORS, keep_key=TREATED)
    votes = voted(z, TREATED)
    assert scores.at["condition_kept", "z"] == pytest.approx(balanced_accuracy_score(TREATED, votes, adjusted=True))
    of_b = balanced_accuracy_score(TREATED[TYPES == "B"], votes[TYPES == "B"], adjusted=True)
    assert by_label(scores).at[("z", "B"), "condition_kept"] == pytest.approx(of_b)
    without = scored({"z": z}, label_key=TYPES, batch_key=DONORS)
    assert without.drop("condition_kept").equals(scores.drop("condition_kept"))
    assert "confounded" not in scores.attrs["answer"]


def test_the_answer_names_the_type_that_its_leader_loses():
    unmixed = embedding(stim=0) + 30 * np.eye(4)[3] * (DONORS == "d2")[:, None]
    scores = scored({"mixed": embedding(nk=2, stim=0), "unmixed": unmixed}, label_key=TYPES, batch_key=DONORS)
    recall = by_label(scores).at[("mixed", "NK"), "recall"]
    assert scores.attrs["answer"].startswith("mixed leads")
    expected = f"on NK (recall {recall:.2f} against unmixed's 1.00; {1 - recall:.0%} taken for T)."
    assert expected in scores.attrs["answer"]
    assert by_label(scores)["worse_than"].dropna().to_dict() == {("mixed", "NK"): "unmixed"}


@pytest.mark.parametrize("n_swapped", [0, 60])
def test_the_answer_says_what_correcting_a_confounded_batch_costs(n_swapped):
    batches = TREATED.copy()
    batches[:n_swapped] = TREATED[1 : n_swapped + 1]
    arrays = {"corrected": embedding(stim=0), "plain": embedding()}
    text = scored(arrays, label_key=TYPES, batch_key=batches, keep_key=TREATED).attrs["answer"]
    assert "But corrected blurs the condition to keep" in text
    assert "and plain 1.00 (1 is fully apart" in text
    extent = f"explains {homogeneity_score(TREATED, batches):.0%} of it" if n_swapped else "determines it"
    assert f"confounded with the condition to keep in the arrays (it {extent})" in text


def test_a_condition_that_cannot_be_scored_is_said_and_none_is_assumed():
    cells = anndata.AnnData(
        obs={"cell_type": TYPES, "keep": TREATED, "age": np.arange(N)}, var=pd.DataFrame(index=["g"])
    )
    cells.obsm["z"] = embedding()
    assert np.isnan(scored(cells).at["condition_kept", "z"])
    assert scored(cells, keep_key="keep").at["condition_kept", "z"] == 1
    assert "The condition to keep was not scored" in scored(cells, keep_key="age").attrs["answer"]
    with pytest.raises(scsweep.UsageError, match="no cell column 'dose'"):
        scored(cells, keep_key="dose")


def test_without_labels_all_methods_share_clusters_that_follow_the_types():
    cells = simulate("rna", 300, 0, n_types=3)
    types = cells.obs.pop("cell_type")
    noise = np.random.default_rng(0).normal(size=(300, 3))
    largest = types.value_counts().index
    merged = types.astype(str).replace(largest[2], largest[0])
    cells.obsm = {
        "apart": noise + 10 * pd.get_dummies(types).to_numpy(),
        "merged": noise[:, :2] + 10 * pd.get_dummies(merged).to_numpy(),
    }
    table = by_label(scored(cells, settings={"n_features": 20}))
    assert set(table["kind"]) == {"cluster"}
    assert list(table.loc["apart", "n_cells"]) == list(table.loc["merged", "n_cells"]) == list(types.value_counts())
    assert table.loc[("merged", "cluster 3"), ["worse_than", "confused_with"]].tolist() == ["apart", "cluster 1"]
    marker = table.at[("apart", "cluster 3"), "markers"].split(", ")[0]
    assert cells.to_df()[marker].groupby(types).mean().idxmax() == largest[2]


def unanimous(n_cells, favoured=()):
    seeds = {
        name: [{"n_cells": [n_cells], "recall": [recall], "replicates": [[recall] * 20]}]
        for name, recall in {"none": 0.0, "all": 1.0}.items()
    }
    return [Classes("d", "cluster", seeds, frozenset(favoured))]


def test_no_loss_rests_on_three_cells_or_on_a_rival_that_saw_the_clusters_features():
    assert [loss.rival for loss in clear_losses(unanimous(30), "none")] == ["all"]
    assert clear_losses(unanimous(3), "none") == clear_losses(unanimous(30, ["all"]), "none") == []


def test_a_loss_is_named_by_chance_under_once_in_20_and_a_merged_type_is_found():
    """benchmarks/losses.py has more designs and trials."""
    assert rate_of_naming(NO_LOSS["types of 5 to 200 cells, 2 methods"], 60) < 0.05
    assert rate_of_naming(WITH_LOSS["a type of 20 cells is merged, 3 methods"], 10) >= 0.9
