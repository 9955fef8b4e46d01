"""An AnnData goes into a sweep unchanged, and embeddings come back to the right rows or not at all."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from anndata.tests.helpers import assert_equal
from scipy import sparse
from typer.testing import CliRunner

import scsweep
from scsweep.cli.main import app
from scsweep.cohort.examples import simulate
from tests.helpers import shards

pytestmark = pytest.mark.filterwarnings("ignore:Observation names are not unique")
QUICK = {"suites": "score", "controls": False, "tracking": False, "workers": 0, "progress": False}
DROPPED = [3, 40]


def two_lanes():
    """Each barcode is in both lanes. The filters drop the first of one pair, and the second of another."""
    data = simulate("rna", 80, 0)
    counts = data.X.toarray()
    counts[DROPPED, 50:] = 0
    obs = data.obs.assign(batch=["x"] * 40 + ["y"] * 40).set_axis([f"AAAC{i}" for i in range(40)] * 2)
    return anndata.AnnData(counts, obs, data.var, obsm={"X_own": np.arange(160.0).reshape(80, 2)})


def normalised(data):
    data.X = np.log1p(data.X)
    return data[:, :500].copy()


def export(*arguments):
    return CliRunner().invoke(app, ["export", *map(str, arguments)])


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lanes")
    two_lanes().write_h5ad(folder / "lanes.h5ad")
    return scsweep.run(folder / "lanes.h5ad", ["pca", "obsm:X_own"], out=folder / "out", **QUICK)


def backed(data, path):
    data.write_h5ad(path)
    return anndata.read_h5ad(path, backed="r")


def with_more_cells(data):
    return anndata.concat([data, data[:5]])


def as_sparse(data, layout="csr"):
    return anndata.AnnData(sparse.csr_matrix(data.X).asformat(layout), data.obs, data.var, obsm=dict(data.obsm))


def counts_in_raw(data, path):
    data.raw = data
    return normalised(data)


def awkward_columns(data, path):
    data.obs = data.obs.assign(**{"mixed": [1, "a", None, (2,)] * 20, "CD4/CD8": 1.5}).rename_axis("batch")
    data.obs["batch"] = data.obs["batch"].astype("string")
    data.obsm["table"] = data.obs[["mixed"]]
    return data


FORMS = {
    "plain": lambda data, path: data,
    "view": lambda data, path: with_more_cells(data)[:80],
    "sparse view": lambda data, path: as_sparse(with_more_cells(data))[:80],
    "backed": backed,
    "backed csc": lambda data, path: backed(as_sparse(data, "csc"), path),
    "backed view": lambda data, path: backed(as_sparse(with_more_cells(data)), path)[:80],
    "backed raw": lambda data, path: backed(counts_in_raw(as_sparse(data), path), path),
    "raw": counts_in_raw,
    "awkward columns": awkward_columns,
}


@pytest.mark.parametrize("form", FORMS)
def test_an_anndata_gives_what_its_file_gives_and_is_not_changed(results, tmp_path, form):
    given = FORMS[form](two_lanes(), tmp_path / "given.h5ad")
    same = FORMS[form](two_lanes(), tmp_path / "same.h5ad")
    own = scsweep.run(given, ["pca", "obsm:X_own"], out=tmp_path / "out", **QUICK)
    pd.testing.assert_frame_equal(own.table().drop(columns="dataset"), results.table().drop(columns="dataset"))
    pd.testing.assert_frame_equal(own.annotations("adata"), results.annotations("lanes"))
    assert (given.is_view, given.isbacked) == (same.is_view, same.isbacked)
    assert_equal(given.to_memory(), same.to_memory(), exact=True)


@pytest.mark.parametrize("reading", [{"layer": "umis"}, {"layer": "estimates", "round_counts": True}])
def test_reading_options_reach_an_anndata(results, tmp_path, reading):
    data = two_lanes()
    data.layers.update(umis=data.X, estimates=data.X + 0.2 * (data.X > 0))
    data.X = 2 * data.X
    own = scsweep.run(data, ["pca"], out=tmp_path, **reading, **QUICK)
    np.testing.assert_array_equal(own.embedding("adata", "pca"), results.embedding("lanes", "pca"))


def test_a_dict_of_them_and_labels_added_later(tmp_path):
    a, b = simulate("rna", 60, 1), simulate("rna", 60, 2)
    labels = a.obs.pop("cell_type")
    first = scsweep.run({"a": a, "b": b}, ["pca"], out=tmp_path, **QUICK)
    embeddings = shards(tmp_path, "embeddings")
    everything = shards(tmp_path)
    assert scsweep.run({"a": a, "b": b}, ["pca"], out=tmp_path, **QUICK).manifest.datasets == first.manifest.datasets
    assert shards(tmp_path) == everything

    with pytest.raises(scsweep.UsageError, match="Name one as the dataset"):
        first.add_to(a)
    with pytest.raises(scsweep.UsageError, match="same names, but other counts"):
        first.add_to(a, "pca", dataset="b")
    first.add_to(a, "pca", dataset="a")
    a.obs["cell_type"] = labels
    second = scsweep.run({"a": a, "b": b}, ["pca"], out=tmp_path, **QUICK)
    assert second.annotations("a")["label"].tolist() == labels.tolist()
    assert shards(tmp_path, "embeddings") == embeddings


def test_what_cannot_be_taken_is_refused_before_any_work(tmp_path):
    for data, cause in [
        ([two_lanes(), two_lanes()], "Give them as a dict"),
        (normalised(two_lanes()), "adata holds no raw counts"),
    ]:
        with pytest.raises(scsweep.UsageError, match=cause):
            scsweep.run(data, ["pca"], out=tmp_path / "out", **QUICK)
    assert not (tmp_path / "out").exists()


def made_unique(data, path):
    data.obs_names_make_unique()
    return data


LATER_FORMS = {
    **{form: FORMS[form] for form in ("plain", "view", "backed")},
    "normalised": lambda data, path: normalised(data),
    "made unique": made_unique,
}


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
@pytest.mark.parametrize("form", LATER_FORMS)
def test_add_to_goes_by_position(results, tmp_path, form):
    data = LATER_FORMS[form](two_lanes(), tmp_path / "a.h5ad")
    assert results.add_to(data, ["obsm:X_own", "pca"]) == ["X_obsm:X_own", "X_pca"]
    expected = data.obsm["X_own"].copy()
    expected[DROPPED] = np.nan
    np.testing.assert_array_equal(data.obsm["X_obsm:X_own"], expected)
    assert np.flatnonzero(~data.obs["scsweep_kept"]).tolist() == DROPPED
    assert results.add_to(data) == [f"X_{results.answer().at[0, 'leader']}"]


def swapped(data, first, second):
    order = np.arange(80)
    order[[first, second]] = second, first
    return data[order].copy()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[1:].copy(), "79 cells, and the sweep read 80"),
        (lambda data: swapped(data, 1, 2), "another order"),
        (lambda data: anndata.AnnData(data.X, var=data.var), "no cell 'AAAC0'"),
        (lambda data: swapped(data, 1, 41), "other counts"),
        (lambda data: normalised(swapped(data, 1, 41)), "cannot be checked"),
        (lambda data: normalised(anndata.AnnData(data.X, data.obs[[]], data.var)), "cannot be checked"),
    ],
)
def test_add_to_refuses_other_rows(results, change, cause):
    data = change(two_lanes())
    with pytest.raises(scsweep.UsageError, match=cause):
        results.add_to(data, "pca")
    assert "X_pca" not in data.obsm and "scsweep_kept" not in data.obs


def test_row_numbers_are_no_names(tmp_path):
    data = two_lanes()
    data.obs_names = list(map(str, range(80)))
    numbered = scsweep.run(data, ["pca"], out=tmp_path, **QUICK)
    assert numbered.add_to(data) == ["X_pca"]
    with pytest.raises(scsweep.UsageError, match="cannot be checked"):
        numbered.add_to(normalised(data))


def test_add_to_replaces_only_its_own(results):
    data = two_lanes()
    results.add_to(data, "pca")
    data.obsm["X_pca"] = users = np.ones((80, 2))
    with pytest.raises(scsweep.UsageError, match="scsweep did not write it"):
        results.add_to(data, ["obsm:X_own", "pca"])
    assert set(data.obsm) == {"X_own", "X_pca"}
    assert results.add_to(data, "pca", prefix="Z_") == ["Z_pca"]
    np.testing.assert_array_equal(data.obsm["X_pca"], users)


@pytest.mark.filterwarnings("ignore::anndata.OldFormatWarning")
@pytest.mark.parametrize("layout", ["usual", "linked", "any names"])
def test_an_exported_file_is_the_anndata_with_its_embeddings(results, tmp_path, layout):
    source = tmp_path / "source.h5ad"
    two_lanes().write_h5ad(source)
    if layout == "any names":
        data = two_lanes()
        data.obs["CD4/CD8"] = data.uns["a/b"] = 2.0
        data.write_h5ad(source, compat="0.14")
    if layout == "linked":
        two_lanes().write_h5ad(tmp_path / "other.h5ad")
        with h5py.File(source, "r+") as file:
            del file["obsm"]
            file["obsm"] = h5py.ExternalLink("other.h5ad", "obsm")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run = export(results.path, tmp_path / "new.h5ad", "--methods", "pca", "--data", source)
    assert "dropped 2 of them" in run.output
    expected = anndata.read_h5ad(source)
    results.add_to(expected, "pca")
    assert_equal(anndata.read_h5ad(tmp_path / "new.h5ad"), expected)
    assert {path: path.read_bytes() for path in before} == before
    assert export(results.path, tmp_path / "again.h5ad", "--data", tmp_path / "new.h5ad").exit_code == 0


def test_an_exported_table_has_every_row(results, tmp_path):
    assert export(results.path, tmp_path / "z.csv", "--methods", "obsm:X_own").exit_code == 0
    lines = (tmp_path / "z.csv").read_text().splitlines()
    assert lines[:2] == ["cell,scsweep_kept,obsm:X_own_1,obsm:X_own_2", "AAAC0,TRUE,0.0,1.0"]
    assert lines[41:43] == ["AAAC0,FALSE,NA,NA", "AAAC1,TRUE,82.0,83.0"]
    assert len(lines) == 81


def test_export_overwrites_nothing(results, tmp_path):
    (tmp_path / "mine.csv").write_text("mine")
    (tmp_path / "link.csv").symlink_to("nowhere")
    data = two_lanes()
    data.obsm["X_pca"] = np.ones((80, 2))
    data.write_h5ad(tmp_path / "has_pca.h5ad")
    before = sorted(tmp_path.iterdir())
    for target, cause in [
        (tmp_path / "mine.csv", "overwrites nothing"),
        (tmp_path / "link.csv", "overwrites nothing"),
        (tmp_path / "has_pca.h5ad", "overwrites nothing"),
        (tmp_path / "z.rds", "must end in"),
        (tmp_path / "new.h5ad", "scsweep did not write it"),
    ]:
        run = export(results.path, target, "--methods", "pca", "--data", tmp_path / "has_pca.h5ad")
        assert run.exit_code == 2 and cause in run.output
    assert sorted(tmp_path.iterdir()) == before and (tmp_path / "mine.csv").read_text() == "mine"
