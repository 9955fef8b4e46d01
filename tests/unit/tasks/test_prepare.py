import anndata
import numpy as np
import pytest
import scanpy as sc
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.decomposition import PCA

from scsweep.cohort.examples import simulate
from scsweep.cohort.readers.h5ad import read_counts
from scsweep.errors import DatasetError
from scsweep.tasks.prepare.components import components
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import prepare


def prepared(path, modality, **settings):
    return prepare(read_counts(path, modality), modality, Recipe(**settings).for_modality(modality))


def assert_same_axes(ours, theirs):
    np.testing.assert_allclose(ours, theirs * np.sign((ours * theirs).sum(axis=0)), atol=5e-3)


def assert_equals_scanpy(path):
    ours, data = prepared(path, "rna"), anndata.read_h5ad(path)
    data = data[:, ~data.var_names.str.startswith("ERCC-")].copy()
    data.var["mt"] = data.var_names.str.startswith("MT-")
    sc.pp.calculate_qc_metrics(data, qc_vars=["mt"], percent_top=None, inplace=True)
    keep = (data.obs["n_genes_by_counts"] >= 200) & (data.obs["pct_counts_mt"] <= 20)
    data = data[keep].copy()
    sc.pp.filter_genes(data, min_cells=3)
    sc.pp.highly_variable_genes(data, flavor="seurat_v3", n_top_genes=min(2000, int(0.8 * data.n_vars)))
    counts = data[:, data.var["highly_variable"]].X.copy()
    data.X = data.X.astype(float)
    sc.pp.normalize_total(data, target_sum=1e4)
    sc.pp.log1p(data)
    data = data[:, data.var["highly_variable"]].copy()
    assert np.array_equal(ours.cells, np.flatnonzero(keep))
    assert list(ours.features) == list(data.var_names)
    assert (ours.counts != counts).nnz == 0
    np.testing.assert_allclose(ours.lognorm.toarray(), data.X.toarray(), rtol=1e-6)
    data.X = data.X.toarray()
    sc.pp.scale(data, max_value=10)
    np.testing.assert_allclose(ours.data("scaled").X, data.X, atol=1e-5)
    assert_same_axes(ours.pcs, sc.pp.pca(data.X, 50, svd_solver="full", dtype="float64"))


def test_rna_equals_scanpy(data):
    assert_equals_scanpy(data / "pbmc.h5ad")


@pytest.mark.parametrize("name", ["cellbench_5lines", "pbmc4k_half"])
def test_rna_equals_scanpy_on_full_matrices(shared, name):
    assert_equals_scanpy(shared / f"data/rna/{name}.h5ad")


@pytest.mark.parametrize("name", ["pbmc4k_half", "paul_myeloid"])
def test_the_seurat_selection_equals_scanpy(shared, name):
    path = shared / f"data/rna/{name}.h5ad"
    data = anndata.read_h5ad(path)
    sc.pp.filter_genes(data, min_cells=3)
    data.X = data.X.astype(float)
    sc.pp.normalize_total(data, target_sum=1e4)
    sc.pp.log1p(data)
    sc.pp.highly_variable_genes(data, flavor="seurat", n_top_genes=2000)
    ours = prepared(path, "rna", selection="seurat", min_features=0, max_mito=1)
    assert list(ours.features) == list(data.var_names[data.var["highly_variable"]])


def test_atac_equals_the_dense_formulas(data):
    ours = prepared(data / "peaks.h5ad", "atac", min_features=1000, n_features=1500)
    counts = anndata.read_h5ad(data / "peaks.h5ad").X.toarray()
    counts = counts[(counts > 0).sum(axis=1) >= 1000]
    assert 50 < len(counts) < 80
    counts = counts[:, (counts > 0).sum(axis=0) >= 3]
    binary = counts > 0
    tfidf = np.log1p(binary / binary.sum(axis=1, keepdims=True) * len(binary) / binary.sum(axis=0) * 1e4)
    top = np.sort(np.argsort(-tfidf.var(axis=0))[:1500])
    u, s, _ = np.linalg.svd(tfidf[:, top], full_matrices=False)
    lsi = (u * s)[:, 1:51]
    assert np.array_equal(ours.counts.toarray(), counts[:, top])
    assert_same_axes(ours.pcs, lsi - lsi.mean(axis=0))


@pytest.mark.parametrize("modality", ["rna", "atac"])
def test_fifty_cells_are_enough(tmp_path, modality):
    simulate(modality, 50, 0).write_h5ad(tmp_path / "x.h5ad")
    pcs = prepared(tmp_path / "x.h5ad", modality).pcs
    assert len(pcs) == 50
    assert pcs.std(axis=0).min() > 0.1


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"min_features": 999}, "Only 0 of 80 cells.*Lower min_features"), ({"min_cells": 81}, "Lower min_cells")],
)
def test_a_filter_that_leaves_too_little_is_named(data, settings, message):
    with pytest.raises(DatasetError, match=message):
        prepared(data / "a.h5ad", "rna", **settings)


def test_too_many_mitochondrial_counts_name_their_setting(tmp_path):
    data = simulate("rna", 60, 0)
    data.var_names = [f"MT-{i}" if i % 2 else f"g{i}" for i in range(data.n_vars)]
    data.write_h5ad(tmp_path / "x.h5ad")
    with pytest.raises(DatasetError, match="Raise max_mito"):
        prepared(tmp_path / "x.h5ad", "rna")


@given(st.integers(0, 10**6), st.integers(8, 200), st.integers(5, 90), st.sampled_from([2, 7, 1000]), st.booleans())
def test_components_equal_a_dense_svd_at_any_rank(seed, n_cells, n_features, n_distinct, centre):
    rng = np.random.default_rng(seed)
    distinct = rng.poisson(0.4, (n_distinct, n_features)) + np.eye(n_distinct, n_features)
    dense = distinct[np.arange(n_cells) % n_distinct]
    n = min(6, n_features - 1)
    u, s, _ = np.linalg.svd(dense - centre * dense.mean(axis=0), full_matrices=False)
    expected = (u * s)[:, :n] - (u * s)[:, :n].mean(axis=0)
    found = components(sparse.csr_matrix(dense, dtype=np.float32), 6, centre=centre)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4 * s[0] ** 2)


def test_components_of_many_cells_keep_their_precision():
    matrix = sparse.random(30_000, 200, 0.1, "csr", np.float32, np.random.default_rng(0))
    assert_same_axes(
        components(matrix, 20, centre=True), PCA(20, svd_solver="full").fit_transform(matrix.astype(float).toarray())
    )
