"""A sweep stored by any release must open, whole. Never regenerate what is in tests/stored."""

import io
import tarfile

import numpy as np
import pandas as pd
import pytest

import scsweep
from tests.helpers import ROOT

STORED = ROOT / "tests/stored"


def assert_same(found, written):
    """In the columns that were written then."""
    found = found[written.columns].reset_index(drop=True).astype(object)
    pd.testing.assert_frame_equal(found.where(found.notna()), written.astype(object).where(written.notna()))


def test_0_1_0():
    """One simulated dataset, with pca (ok), lsi (skipped) and a method whose output is constant."""
    results = scsweep.load(STORED / "0.1.0")
    assert results.status() == {"ok": 1, "failed": 1, "skipped": 1, "pending": 0}
    written = pd.read_parquet(STORED / "0.1.0/results.parquet")
    assert_same(results.table(), written)
    z = results.embedding("simulated", "pca")
    value = written.query("method == 'pca' and metric == 'trajectory_directionality'")["value"].item()
    np.testing.assert_allclose(z.var().iloc[0] / z.var().sum(), value, rtol=1e-5)
    assert results.maps("simulated", "pca").shape == (50, 6)
    assert results.annotations("simulated")["label"].str.startswith("type").all()
    assert list(results.rank()["method"]) == ["pca", "flat"]
    assert results.cells()["reason"].str.contains("constant").sum() == 1


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three simulated datasets × pca, lsi, harmony, a method that fails on seed 1, and the controls × two seeds.

    Beside the sweep are the tables that 0.2.0 gave for it.
    """
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(STORED / "0.2.0.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_0_2_0_opens_whole(folder):
    results = scsweep.load(folder / "sweep")
    assert results.status() == {"ok": 37, "failed": 3, "skipped": 8, "pending": 0}
    assert_same(results.table(), pd.read_parquet(folder / "sweep/results.parquet"))
    tables = {
        "cells": results.cells(),
        "attempts": results.attempts(),
        "datasets": results.datasets(),
        "methods": results.methods(),
        "embedding": results.embedding("labelled", "harmony", 1),
        "maps": results.maps("peaks", "lsi", 0),
        "annotations": results.annotations("labelled"),
    }
    for name, table in tables.items():
        written = pd.read_csv(folder / f"expected/{name}.csv")
        found = pd.read_csv(io.StringIO(table.to_csv()))
        assert_same(found, written)
    for name in ("coverage", "stability"):
        assert_same(getattr(results, name)(), pd.read_csv(folder / f"sweep/statistics/{name}.csv"))


def test_0_2_0_shows_the_widths_of_its_embeddings(folder):
    results = scsweep.load(folder / "sweep")
    ranks = results.rank().query("modality == 'rna' and basis == 'labels'").set_index("method")
    for method, width in ranks["width"].items():
        assert width == results.embedding("labelled", method, 0).shape[1]
    assert ranks["width"].nunique() > 1


def test_0_2_0_is_ranked_by_score_from_the_metrics_that_it_holds(folder):
    results = scsweep.load(folder / "sweep")
    stored = results.table().query("dataset == 'labelled' and method == 'pca'").groupby("metric")["value"].mean()
    chance = (results.annotations("labelled")["label"].value_counts(normalize=True) ** 2).sum()
    biology = stored["ari"] / 4 + stored["nmi"] / 4 + (stored["knn_accuracy"] - chance) / (1 - chance) / 2
    ranks = results.rank().query("modality == 'rna' and basis == 'labels'").set_index("method")
    assert ranks.at["pca", "score"] == pytest.approx(biology * (0.75 + 0.25 * stored["cilisi"]))
    assert list(ranks["role"]) == ["ranked"] * 3 + ["control"] * 4
    assert ranks.at["flaky", "score"] < ranks.at["pca", "score"] / 2
    assert ranks["p_holm"].isna().all(), "it stores nothing to test one dataset by"
    assert set(results.rank()["basis"]) == {"labels", "held_out"}
    assert list(results.answer()["modality"]) == ["rna", "atac"]
    then = pd.read_csv(folder / "sweep/statistics/ranks.csv").query("modality == 'rna' and basis == 'labels'")
    now = results.rank(by="scfoundry").query("modality == 'rna'").set_index("method")
    flaky_then = then.set_index("method").at["flaky", "mean_rank"]
    assert now.at["flaky", "mean_rank"] == pytest.approx((flaky_then + 3) / 2), "its failed seed is now a last place"
