"""The answer on real data, where it is known."""

import anndata
import numpy as np
import pytest

import scsweep


@pytest.fixture
def sweep(shared, tmp_path):
    def run(name, methods, **options):
        fixed = {"suites": "score", "settings": {"max_probe_cells": 3000}, "workers": 0, "tracking": False}
        return scsweep.run(shared / f"data/rna/{name}.h5ad", methods, out=tmp_path, **fixed, **options)

    return run


def drowned(data, *, seed: int):
    return data.X + np.random.default_rng(seed).normal(0, 30 * data.X.std(), data.X.shape)


def with_row_number(data):
    return np.column_stack([data.X[:, :10], np.arange(len(data.X))])


def test_mixing_batches_does_not_make_up_for_lost_biology(sweep):
    results = sweep("pbmc_3chemistries", ["pca", "harmony", drowned])
    ranks = results.rank().set_index("method")
    assert list(ranks.index[:2]) == ["harmony", "pca"]
    assert ranks["score"].iloc[2:].max() < 0.15 < ranks.loc["pca", "score_low"]
    assert ranks.loc[["harmony", "drowned"], "winner"].tolist() == ["harmony", "pca"]


def test_donors_without_labels_get_an_answer(sweep):
    results = sweep("kang_pbmc_donors", ["pca", "harmony", drowned], label_key="", batch_key="donor")
    (answer,) = results.answer().itertuples()
    assert (answer.basis, answer.holds_for) == ("held_out", "this dataset")
    assert "harmony" in [answer.leader, *answer.tied]
    assert "drowned" not in [answer.leader, *answer.tied]


def test_correcting_a_batch_that_holds_the_treatment_is_said_to_cost_it(sweep):
    results = sweep("kang_pbmc_donors", ["pca", "harmony"], keep_key="condition", controls=False)
    (text,) = results.answer()["text"]
    assert "But harmony blurs 'condition'" in text
    assert "The batch is confounded with 'condition' in kang_pbmc_donors (it determines it)" in text
    kept = results.table().query("metric == 'condition_kept'").set_index("method")["value"]
    assert kept["harmony"] < 0.7 < 0.95 < kept["pca"]


def test_a_file_sorted_by_label_gives_nothing_away(sweep, shared):
    labels = anndata.read_h5ad(shared / "data/rna/zeisel_brain.h5ad", backed="r").obs["cell_type"].to_numpy()
    assert (labels[1:] == labels[:-1]).mean() > 0.9, "it is sorted"
    ranks = sweep("zeisel_brain", ["pca", with_row_number]).rank().set_index("method")
    assert ranks.loc["control-row-number", "score"] == pytest.approx(0, abs=0.02)
    assert ranks.loc["with_row_number", "winner"] == "pca"


def test_a_batch_that_is_the_label_is_named(sweep, shared, tmp_path_factory):
    cells = anndata.read_h5ad(shared / "data/rna/zheng_pbmc_facs.h5ad", backed="r").obs
    table = tmp_path_factory.mktemp("sorted") / "files.csv"
    cells["cell_type"].cat.codes.map("file {}".format).rename("batch").to_csv(table, index_label="cell")
    (text,) = sweep("zheng_pbmc_facs", ["pca", "harmony"], cell_table=table, controls=False).answer()["text"]
    assert "the batch determines the label in zheng_pbmc_facs, so harmony in effect read the labels" in text
