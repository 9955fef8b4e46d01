"""Nothing of a restricted row, and no secret of a URL, leaves the shards."""

import io
import json
import shutil
import tarfile
import warnings

import anndata
import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

import scsweep
from scsweep.analysis.public import PublicSweep
from scsweep.cohort.examples import simulate
from scsweep.orchestrator.tracking.layout import sqlite_uri
from tests.helpers import ROOT
from tests.mlflow_runs import client_of, runs_in, synced

MARKER = "qzmarker"
URL = f"https://name:{MARKER}pass@example.org/w.pt?token={MARKER}token"
NOTE = "mlflow.note.content"
QUICK = {"suites": ["held_out", "score"], "controls": False, "workers": 0}


def quoting(data, *, weights: str = ""):
    """Fails as a method may: with what it was given in the message."""
    cell = f"{MARKER}cell0" if data.batches is None else "cell0"
    raise OSError(f"{cell} could not use {weights}; tried /w.pt{weights.partition('w.pt')[2]}")


@pytest.fixture(scope="module")
def rows(tmp_path_factory, data):
    """A public row, and restricted ones that succeed, that have a bad cell table, and that cannot be read."""
    folder = tmp_path_factory.mktemp("rows")
    cells = anndata.read_h5ad(data / "b.h5ad")
    cells.obs_names = [f"{MARKER}cell{i}" for i in range(cells.n_obs)]
    cells.obs = pd.DataFrame({f"{MARKER}column": [f"{MARKER}type{i % 2}" for i in range(80)]}, cells.obs_names)
    cells.write_h5ad(folder / f"{MARKER}file.h5ad")
    (folder / f"{MARKER}broken.h5ad").write_text("not HDF5")
    (folder / f"{MARKER}table.csv").write_text(f"cell,cell_type\n{MARKER}stranger,x\n{MARKER}other,y\n")
    stated = {"restricted": True, "study": f"{MARKER}study", "tissue": f"{MARKER}tissue", f"{MARKER}key": "value"}
    return [
        {"path": folder / f"{MARKER}file.h5ad", "label_key": f"{MARKER}column", **stated},
        {"id": "public", "path": data / "a.h5ad"},
        {"id": f"{MARKER}twin", "path": data / "a.h5ad", "cell_table": folder / f"{MARKER}table.csv", **stated},
        {"id": f"{MARKER}id", "path": folder / f"{MARKER}broken.h5ad", "exclude": f"{MARKER}why", **stated},
    ]


def sweep(rows, out, **options):
    methods = ["pca", {"method": quoting, "grid": {"weights": [URL, f"{URL}2"]}}]
    return scsweep.run(rows, methods, out=out, **QUICK | options)


def holding(marker, *places):
    """The files with the marker in their name or any byte. Parquet is compressed, so its rows are read too."""
    files = [path for place in places for path in (place, *place.rglob("*")) if path.is_file()]
    assert files

    def content(path):
        rows = pd.read_parquet(path).to_csv().encode() if path.suffix == ".parquet" else b""
        return (path.name.encode() + path.read_bytes() + rows).lower()

    return [path for path in files if marker.encode() in content(path)]


def shared_parts(folder):
    return [*folder.glob("*mlflow*"), *folder.glob("report")]


def test_a_marker_in_every_restricted_field_reaches_no_byte_of_the_report_or_mlflow(rows, tmp_path, capsys):
    results = sweep(rows, tmp_path)
    results.report()
    assert f"{MARKER}cell" in results.cells()["reason"].str.cat()
    assert f"{MARKER}stranger" in results.cells()["reason"].str.cat()
    assert holding(MARKER, *shared_parts(tmp_path)) == []
    assert len(runs_in(tmp_path)[1]) == 12
    assert len(list(tmp_path.glob("mlflow-artifacts/*/artifacts/statistics/*.csv"))) == 5
    printed = capsys.readouterr().err
    for secret in (f"{MARKER}pass", f"{MARKER}token"):
        assert holding(secret, tmp_path) == []
        assert secret not in printed
    assert "https://example.org/w.pt" in (tmp_path / "report/catalogue.json").read_text()


def warning(data):
    warnings.warn(f"{MARKER}cell0 is odd", stacklevel=1)
    return data.X


def test_what_a_method_says_stays_private(rows, tmp_path):
    results = scsweep.run(rows[:1], [warning], out=tmp_path, tracking=False, **QUICK)
    assert MARKER in results.cells()["warnings"].item()
    assert MARKER not in PublicSweep(results).cells().to_csv()


def test_the_types_and_conditions_that_a_leader_loses_are_withheld(tmp_path):
    cells = simulate("rna", 200, 0)
    types = np.repeat([0, 1, 2], [110, 70, 20])
    treated = np.arange(200) % 2
    names = {"cell_type": types, "batch": treated, f"{MARKER}drug": treated}
    cells.obs = pd.DataFrame(names, cells.obs_names).map(lambda value: f"{MARKER}{value}")
    noise = np.random.default_rng(0).normal(size=(200, 4))
    cells.obsm["merged"] = noise + 9 * np.eye(4)[types % 2]
    cells.obsm["unmixed"] = noise + 9 * np.eye(4)[types] + 30 * np.eye(4)[3] * treated[:, None]
    cells.write_h5ad(tmp_path / "cells.h5ad")
    row = {"path": tmp_path / "cells.h5ad", "keep_key": f"{MARKER}drug", "restricted": True}
    results = scsweep.run([row], ["obsm:merged", "obsm:unmixed"], out=tmp_path / "out", **QUICK)
    assert all(f"{MARKER}{name}" in results.answer().at[0, "text"] for name in ("2", "drug"))
    page = results.report().read_text()
    assert "a withheld type" in page and "a withheld condition" in page
    assert holding(MARKER, *shared_parts(tmp_path / "out")) == []


@pytest.mark.parametrize("options", [{}, {"tracking": False}])
def test_a_row_that_is_restricted_later_is_really_removed(rows, tmp_path, options):
    first, out = tmp_path / "first", tmp_path / "moved"
    open_rows = [rows[0] | {"restricted": False}, rows[1]]
    sweep(open_rows, first, tracking=False, settings={"n_latent": 5})
    synced(first)
    shutil.move(first, out)  # The rebuild leaves a backup, and the other setting leaves runs in the bin.
    results = sweep(open_rows, out, tracking=False)
    synced(out)
    results.report()
    client, runs = client_of(out), runs_in(out)[1]
    for name in (f"{MARKER}file", "public"):
        client.set_tag(runs[f"{name} / pca / seed 42"].info.run_id, NOTE, f"About {name}.")
        client.log_text(runs[f"{name} / pca / seed 42"].info.run_id, f"Of {name}.", "mine.txt")
    assert {out / "mlflow.db", out / "mlflow.db.backup"} <= set(holding(MARKER, *shared_parts(out)))

    sweep([rows[0] | {"id": "renamed"}, rows[1]], out, **options)
    assert holding(MARKER, *shared_parts(out)) == []
    public = runs_in(out)[1]["public / pca / seed 42"]
    assert public.data.tags[NOTE] == "About public."
    assert (out / "mlflow-artifacts" / public.info.run_id / "artifacts/mine.txt").exists()
    assert json.loads(next(out.glob("set-aside/*/*/notes.json")).read_text())["tags"] == {NOTE: f"About {MARKER}file."}
    assert next(out.glob("set-aside/*/*/artifacts/mine.txt")).read_text() == f"Of {MARKER}file."
    assert "rebuilt" not in synced(out)
    assert "restricted_1 / pca / seed 42" in runs_in(out)[1]


def test_another_store_is_blanked_as_far_as_the_client_can_and_the_rest_is_said(rows, tmp_path):
    uri, out = sqlite_uri(tmp_path / "server.db"), tmp_path / "out"
    sweep([rows[0] | {"restricted": False}, rows[1]], out, tracking=False)
    synced(out, uri)
    old_ids = {run.info.run_id for name, run in runs_in(None, uri)[1].items() if MARKER in name}
    sweep(rows[:2], out, tracking=False)
    said = synced(out, uri)
    assert set(said.partition("mlflow gc --run-ids ")[2].partition('"')[0].split(",")) == old_ids
    assert MARKER not in repr(runs_in(None, uri))
    for run in map(MlflowClient(uri).get_run, old_ids):
        assert run.info.lifecycle_stage == "deleted"
        assert MARKER not in repr((run.info, run.data.tags))
    assert holding(MARKER, out / "mlflow-artifacts") == []


def test_a_restricted_row_in_a_store_of_0_2_0_is_removed(tmp_path):
    with tarfile.open(ROOT / "tests/stored/0.2.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "sweep"
    manifest = json.loads((folder / "sweep.json").read_text())
    manifest["datasets"]["unlabelled"]["restricted"] = True
    (folder / "sweep.json").write_text(json.dumps(manifest))
    synced(folder)
    assert holding("unlabelled", *shared_parts(folder)) == []
    assert len(runs_in(folder)[1]) == 40


def test_what_is_published_is_the_same_whatever_a_restricted_row_is_called(data, tmp_path):
    """So it keeps no alphabetical place. One name is also a word of the answer."""

    def published(name):
        datasets = [{"id": name, "path": data / "b.h5ad", "restricted": True}, {"id": "m", "path": data / "a.h5ad"}]
        results = scsweep.run(datasets, ["pca", "ica"], out=tmp_path, tracking=False, **QUICK)
        report = results.report().parent
        ranks = pd.read_csv(report / "tables/ranks.csv")
        pd.testing.assert_series_equal(ranks["score"], results.rank()["score"])
        pd.testing.assert_series_equal(ranks["score_low"], results.rank()["score_low"])
        return {path: path.read_text() for path in report.rglob("*") if path.suffix in (".html", ".csv", ".js")}

    first = published("leads")
    assert first == published("zebra")
    assert list(pd.read_csv(io.StringIO(first[tmp_path / "report/tables/datasets.csv"]))["dataset"]) == [
        "m",
        "restricted_1",
    ]
