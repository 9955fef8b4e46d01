"""The labels suite beside scib-metrics, scanpy and scikit-learn, and on the inputs that break those."""

import itertools

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy
import scib_metrics
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import scsweep
from scsweep.cohort.readers.h5ad import read_cells, read_counts
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import prepare
from scsweep.tasks.score.inputs import ScoreInput, encode_columns
from scsweep.tasks.score.neighbours import nearest, tie_order
from scsweep.tasks.score.settings import Scoring
from scsweep.tasks.score.stage import score
from scsweep.tasks.score.suites.labels import BIOLOGY, LABELS, MIXING
from scsweep.tasks.score.suites.labels.clustering import cluster_agreement
from tests.outside_metrics import exact_neighbours

OF_BIOLOGY, OF_BATCHES = ({metric.name for metric in group} for group in (BIOLOGY, MIXING))


def scored(z, labels=None, batches=None, **settings):
    """Without the rows of the score suite, which comes with this one."""
    values = scsweep.score(z, labels, batches, "labels", settings=settings)[[metric.name for metric in LABELS.metrics]]
    values.attrs["reasons"] = {name: reason for name, reason in values.attrs["reasons"].items() if name in values}
    return values


def details(z, labels, batches=None, **settings):
    return score(ScoreInput(z, encode_columns({"label": labels, "batch": batches})), LABELS, Scoring(**settings))


@pytest.fixture(
    scope="module", params=[("rna/kang_pbmc_donors", "donor", 200), ("atac/granja_bone_marrow", "batch", 330)]
)
def real(request, shared):
    name, batch, min_features = request.param
    path, modality = shared / f"data/{name}.h5ad", name.partition("/")[0]
    prepared = prepare(read_counts(path, modality), modality, Recipe(min_features=min_features).for_modality(modality))
    cells = read_cells(path, label="cell_type", batch=batch).iloc[prepared.cells]
    kept = (cells.groupby("label")["label"].transform("size") >= 5).to_numpy()
    z, labels, batches = prepared.pcs[kept, :20], *(cells[name][kept].to_numpy(str) for name in ("label", "batch"))
    return z, labels, batches, scored(z, labels, batches)


@pytest.fixture
def cells():
    """Simulated: four types that overlap, in two batches."""
    rng = np.random.default_rng(0)
    types, batches = rng.integers(4, size=240), rng.integers(2, size=240)
    z = 1.5 * rng.normal(size=(4, 5))[types] + 0.5 * batches[:, None] + rng.normal(size=(240, 5))
    return z, np.array(list("abcd"), object)[types], np.array(["x", "y"], object)[batches]


def test_equals_scib_metrics_on_the_same_neighbours(real):
    z, labels, batches, ours = real
    within = []
    for label in np.unique(labels):
        own = batches[labels == label]
        if len(own) >= 10 and len(set(own)) > 1:
            perplexity = min(30, len(own) - 1)
            graph = exact_neighbours(z[labels == label], min(3 * perplexity, len(own) - 1))
            within += list((scib_metrics.lisi_knn(graph, own, perplexity) - 1) / (len(set(own)) - 1))
    theirs = {
        "label_asw": metrics.silhouette_score(z, labels),
        "clisi": scib_metrics.clisi_knn(exact_neighbours(z, 90), labels),
        "graph_connectivity": scib_metrics.graph_connectivity(exact_neighbours(z, 15), labels),
        "ilisi": scib_metrics.ilisi_knn(exact_neighbours(z, 90), batches),
        "bras": scib_metrics.bras(z, labels, batches),
        "cilisi": np.clip(within, 0, 1).mean(),
    }
    assert ours[list(theirs)].to_dict() == pytest.approx(theirs, abs=1e-4)


def test_kbet_equals_scib_metrics_where_large_labels_sort_first(real, monkeypatch):
    """In another order, scib-metrics gives every label as few components as the smallest one before it."""
    z, labels, batches, ours = real
    by_size = pd.Series(labels).value_counts().index
    monkeypatch.setattr(scib_metrics.nearest_neighbors, "pynndescent", exact_neighbours)
    theirs = scib_metrics.kbet_per_label(exact_neighbours(z, 50), batches, by_size.get_indexer(labels))
    assert ours["kbet"] == pytest.approx(theirs, abs=0.02)


def test_clusters_are_those_of_a_scan_with_scanpy(real):
    z, labels, _, ours = real
    data, runs = anndata.AnnData(z), []
    scanpy.pp.neighbors(data, use_rep="X")
    for step in range(1, 31):
        scanpy.tl.leiden(data, resolution=step / 10, flavor="igraph", n_iterations=2, random_state=0)
        runs.append(data.obs["leiden"].to_numpy())
    assert max(len(set(run)) for run in runs) >= len(set(labels))
    best = max(
        runs, key=lambda r: (-abs(len(set(r)) - len(set(labels))), metrics.normalized_mutual_info_score(labels, r))
    )
    assert ours["ari"] == pytest.approx(metrics.adjusted_rand_score(labels, best), abs=1e-4)
    assert ours["nmi"] == pytest.approx(metrics.normalized_mutual_info_score(labels, best), abs=1e-4)


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_agreement_of_clusters_equals_scikit_learn(seed, n_clusters):
    rng = np.random.default_rng(seed)
    labels, clusters = np.r_[0, 1, rng.integers(4, size=30)], rng.integers(n_clusters, size=32)
    hom, com, _ = metrics.homogeneity_completeness_v_measure(labels, clusters)
    assert cluster_agreement(labels, clusters) == pytest.approx(
        {
            "ari": metrics.adjusted_rand_score(labels, clusters),
            "nmi": metrics.normalized_mutual_info_score(labels, clusters),
            "hom": hom,
            "com": com,
            "fmi": metrics.fowlkes_mallows_score(labels, clusters),
        }
    )


def sklearn_accuracy(z, labels):
    return cross_val_score(
        KNeighborsClassifier(5), z, labels, cv=StratifiedKFold(5, shuffle=True, random_state=42)
    ).mean()


def test_knn_accuracy_is_scikit_learns_mean_over_orders_of_the_labels(real):
    """scikit-learn gives a tied vote to the name that sorts first."""
    z, labels, _, _ = real
    kept = np.isin(labels, pd.Series(labels).value_counts().index[:4])
    z, numbers = z[kept], pd.factorize(labels[kept])[0]
    orders = [sklearn_accuracy(z, np.array(order)[numbers]) for order in itertools.permutations(range(4))]
    assert scored(z, labels[kept])["knn_accuracy"] == pytest.approx(np.mean(orders), abs=1e-9)


def test_knn_accuracy_of_a_cell_surrounded_by_labels_too_small_to_vote():
    rng = np.random.default_rng(0)
    z = np.vstack([rng.normal(size=(121, 3)), rng.normal(50, 1, size=(19, 3))])
    labels = np.r_[2 + np.arange(120) // 4, rng.permutation(20) % 2]
    assert scored(z, labels)["knn_accuracy"] == pytest.approx(sklearn_accuracy(z[120:], labels[120:]))


@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([0, 1, 12]), st.sampled_from([0, 1e5]))
def test_neighbours_equal_a_full_sort(seed, width, decimals, gap):
    """Rounding makes ties and duplicates; the gap puts float32's error far above the distances."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(70, width)).round(decimals) if decimals != 1 else rng.integers(-8, 8, (70, width)) / 8
    z[::3] += gap
    distances = cdist(z, z) + np.diag(np.full(70, np.inf))
    order = np.array([np.lexsort((tie_order(70), row))[:9] for row in distances])
    found = nearest(z, 9)
    assert np.array_equal(found.indices, order)
    assert found.distances == pytest.approx(np.take_along_axis(distances, order, axis=1))


def test_nothing_depends_on_the_names_of_labels_or_batches(cells):
    z, labels, batches = cells
    labels[:12] = "small"
    renamed = pd.Series(labels).map(dict(zip(["a", "b", "c", "d", "small"], [9, 7, 5, 3, -1], strict=True)))
    for settings in ({}, {"max_label_cells": 100}):
        assert scored(z, labels, batches, **settings).equals(scored(z, renamed, batches == "x", **settings))


def test_one_batch_skips_the_batch_metrics_alone(cells):
    z, labels, batches = cells
    values = scored(z, labels, ["x"] * len(z))
    assert values.attrs["reasons"] == dict.fromkeys(OF_BATCHES, "all scored cells are in one batch")
    assert values.dropna().equals(scored(z, labels, batches).drop(OF_BATCHES))


def test_labels_confined_to_one_batch_each_leave_only_ilisi(cells):
    z, labels, _ = cells
    assert set(scored(z, labels, labels < "c").attrs["reasons"]) == {"kbet", "bras", "cilisi"}


def test_without_labels_or_with_one(cells):
    z, labels, batches = cells
    for given_labels in (None, ["a"] * len(z), [None] * len(z)):
        assert scored(z, given_labels, batches).dropna().to_dict() == {"ilisi": scored(z, labels, batches)["ilisi"]}
    assert set(scored(z).attrs["reasons"]) == OF_BIOLOGY | OF_BATCHES
    assert "under 10 cells have a label" in scored(z, range(len(z))).attrs["reasons"]["ari"]


def test_labels_of_one_or_two_cells_are_left_out_and_counted(cells):
    z, labels, batches = cells
    labels[-3:], z[-1] = ["pair", "pair", "alone"], 100
    assert scored(z, labels, batches).equals(scored(z[:-3], labels[:-3], batches[:-3]))
    assert details(z, labels).notes["n_in_rare_labels"] == 3
    kept = scored(z, labels, batches, min_label_cells=1)
    assert kept.notna().all()
    assert kept["label_asw"] == pytest.approx(metrics.silhouette_score(z, labels))


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA, "", " ", "unknown", "Unknown", "NA", "nan"])
def test_missing_labels_and_batches_are_left_out_and_counted(cells, missing):
    z, labels, batches = cells
    labels[-12:], batches[-15:-10] = missing, missing
    assert scored(z, labels, batches).equals(scored(z[:-15], labels[:-15], batches[:-15]))
    assert details(z, labels, batches).notes.items() >= {
        ("n_without_label", 12),
        ("n_without_batch", 5),
        ("n_scored", 225),
    }


def test_duplicate_cells_keep_their_neighbours(cells):
    z, labels, batches = cells
    z[:20], z[20:60] = z[0], 0
    found = nearest(z, 19)
    assert all(set(row) == set(range(20)) - {cell} for cell, row in enumerate(found.indices[:20]))
    values = scored(z, labels, batches)
    assert values.between(-1, 1).all()
    assert values["label_asw"] == pytest.approx(metrics.silhouette_score(cdist(z, z), labels, metric="precomputed"))
    constant = scsweep.score(np.ones((240, 3)), labels, batches)
    assert constant.dropna().to_dict() == dict.fromkeys(
        ["score", "score_low", "score_high", "label_score", "label_biology"], 0
    )
    assert constant.attrs["reasons"]["ari"] == "every scored cell is at the same point"


def test_a_file_sorted_by_label_gains_nothing_from_ties():
    z = np.random.default_rng(0).integers(2, size=(1000, 1))
    assert scored(z, np.arange(1000) // 250)["clisi"] < 0.2


def test_ten_labels_in_two_batches_stay_in_range():
    rng = np.random.default_rng(0)
    z, labels, batches = rng.normal(size=(300, 4)), rng.integers(10, size=300), rng.integers(2, size=300)
    values = scored(z, labels, batches)
    assert values.drop(["ari", "label_asw"]).between(0, 1).all()
    assert values["clisi"] == pytest.approx(scib_metrics.clisi_knn(exact_neighbours(z, 90), labels), abs=1e-4)


def test_the_sample_is_stratified_recorded_and_the_same_for_all_embeddings(cells):
    z, labels, batches = cells
    first, second = (details(embedding, labels, batches, max_label_cells=60) for embedding in (z, z[::-1]))
    rows = first.per_cell["row"].to_numpy()
    assert first.per_cell["row"] == second.per_cell["row"]
    assert first.notes["n_scored"] == len(rows) == 60
    assert (pd.crosstab(labels[rows], batches[rows]) - pd.crosstab(labels, batches) / 4).abs().max(axis=None) < 1


@pytest.mark.parametrize("scale", [1e-30, 1e-4, 1e4, 1e30])
def test_scale_changes_nothing(cells, scale):
    z, labels, batches = cells
    assert list(scored(z * scale, labels, batches)) == pytest.approx(list(scored(z, labels, batches)), abs=1e-3)


def test_named_labels_follow_their_cells(cells):
    z, labels, _ = cells
    names = [f"cell{i}" for i in range(len(z))]
    frame, series = pd.DataFrame(z, names), pd.Series(labels, names)
    assert scored(frame, series[::-1]).equals(scored(z, labels))
    with pytest.raises(scsweep.UsageError, match="name different cells"):
        scored(frame, series.add_prefix("other"))
