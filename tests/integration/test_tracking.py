"""A sweep's own store, on real MLflow."""

import hashlib
import io
import json
import os
import shutil
import sqlite3
import sys
import tarfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

import scsweep
from scsweep.orchestrator.tracking import tracker, ui
from scsweep.orchestrator.tracking.layout import sqlite_uri
from scsweep.tasks.store.shards import Store
from scsweep.util.console import plain_console
from tests.helpers import ROOT, wait_for
from tests.mlflow_runs import client_of, contents, runs_in, small_sweep, synced

NOTE = "mlflow.note.content"
PCA = "a / pca / seed 0"
QUICK = {"suites": "held_out", "controls": False, "workers": 0, "tracking": False}


@pytest.fixture(scope="module")
def tracked(tmp_path_factory, data):
    out = tmp_path_factory.mktemp("tracked") / "odd name #1 50%25?"
    small_sweep(data, out)
    return out


@pytest.fixture(scope="module")
def empty_database(tmp_path_factory):
    """Made once, since that takes MLflow seconds."""
    folder = tmp_path_factory.mktemp("empty")
    client_of(folder).search_experiments()
    return folder / "mlflow.db"


@pytest.fixture
def untracked(tracked, empty_database, tmp_path):
    folder = shutil.copytree(tracked, tmp_path / "untracked", ignore=shutil.ignore_patterns("mlflow*"))
    shutil.copy(empty_database, folder)
    return folder


@pytest.fixture
def annotated(untracked):
    """A store in which a user has given one run a note, a tag, a name and a file."""
    synced(untracked)
    client, run_id = client_of(untracked), runs_in(untracked)[1][PCA].info.run_id
    client.set_tag(run_id, NOTE, "Looks odd.")
    client.set_tag(run_id, "reviewed", "yes")
    client.update_run(run_id, name="my favourite")
    client.log_text(run_id, "by hand", "plots/mine.txt")
    return untracked


def assert_keeps_the_users_work(folder):
    run = runs_in(folder)[1]["my favourite"]
    assert {NOTE: "Looks odd.", "reviewed": "yes"}.items() <= run.data.tags.items()
    assert run.info.artifact_uri.startswith(folder.as_uri() + "/")
    assert (folder / "mlflow-artifacts" / run.info.run_id / "artifacts/plots/mine.txt").read_text() == "by hand"
    return run


def rerun(data, folder, **options):
    small_sweep(data, folder, tracking=False, **options)
    synced(folder)


def interrupt(*_):
    raise KeyboardInterrupt


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_runs_hold_settings_metrics_lineage_and_statistics(tracked, data):
    parent, children = runs_in(tracked)
    assert set(children) == {f"a / {method} / seed {seed}" for method in ("pca", "broken") for seed in (0, 1)}
    good, bad = children["a / pca / seed 1"], children["a / broken / seed 0"]
    expected = scsweep.load(tracked).table().query("method == 'pca' and seed == 1").set_index("metric")["value"]
    assert good.data.metrics["held_out"] == expected["held_out"]
    assert good.data.metrics["peak_memory_mb"] > 50
    assert good.data.metrics["score_seconds"] > 0
    assert {"n_latent": "10", "seed": "1", "prepare.min_features": "200"}.items() <= good.data.params.items()
    assert good.data.tags["scsweep.version"].startswith(scsweep.__version__ + "+")
    (lineage,) = good.inputs.dataset_inputs
    assert json.loads(lineage.dataset.profile)["sha256"] == hashlib.sha256((data / "a.h5ad").read_bytes()).hexdigest()
    assert (good.info.status, bad.info.status, bad.data.tags["reason"]) == ("FINISHED", "FAILED", "KeyError: 'gone'")
    artifacts = tracked / "mlflow-artifacts"
    assert "in broken" in (artifacts / bad.info.run_id / "artifacts/traceback.txt").read_text()
    stored = artifacts / parent.info.run_id / "artifacts/statistics/paired.csv"
    assert stored.read_text() == (tracked / "statistics/paired.csv").read_text()
    assert not Path("mlruns").exists()


@pytest.mark.parametrize("call", ["log_batch", "log_inputs", "set_terminated"])
def test_a_run_that_was_cut_off_after_any_call_is_completed(tracked, untracked, monkeypatch, call):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MlflowClient, call, interrupt)
        synced(untracked)
    synced(untracked)
    assert contents(runs_in(untracked)[1]) == contents(runs_in(tracked)[1])


def test_a_new_run_takes_four_calls_and_a_current_one_none(data, untracked, monkeypatch):
    def counting(name, call):
        return lambda *arguments, **options: calls.update([name]) or call(*arguments, **options)

    synced(untracked)
    scsweep.run(data / "a.h5ad", "pca", seeds=range(5), out=untracked, **QUICK)
    calls = Counter()
    for name in ("create_run", "log_batch", "log_inputs", "set_terminated", "set_tag"):
        monkeypatch.setattr(MlflowClient, name, counting(name, getattr(MlflowClient, name)))
    synced(untracked)
    with_three_new = calls.copy()
    calls.clear()
    synced(untracked)
    assert calls == {"log_batch": 1, "set_terminated": 1}, "the parent's"
    assert with_three_new - calls == dict.fromkeys(("create_run", "log_batch", "log_inputs", "set_terminated"), 3)


def test_changing_a_setting_and_going_back_adds_no_duplicates(untracked, data):
    def ids():
        parent, children = runs_in(untracked)
        return {name: run.info.run_id for name, run in (children | {"parent": parent}).items()}

    synced(untracked)
    before = ids()
    rerun(data, untracked, settings={"n_latent": 5})
    assert {name for name, run_id in ids().items() if run_id != before[name]} == {PCA, "a / pca / seed 1"}
    rerun(data, untracked)
    assert ids() == before


def test_the_users_work_follows_a_run_to_its_replacement_and_back(annotated, data):
    rerun(data, annotated, suites=["held_out", "geometry"])
    replacement = assert_keeps_the_users_work(annotated)
    assert "cosine_anisotropy" in replacement.data.metrics
    client_of(annotated).set_tag(replacement.info.run_id, "reviewed", "twice")
    rerun(data, annotated)
    first = runs_in(annotated)[1]["my favourite"].data
    assert "cosine_anisotropy" not in first.metrics
    assert first.tags["reviewed"] == "twice"


def test_a_run_with_the_only_copy_of_a_note_stays_out_of_the_bin(annotated, data):
    rerun(data, annotated, seeds=[1])
    assert set(runs_in(annotated)[1]) == {"my favourite", "a / pca / seed 1", "a / broken / seed 1"}
    assert assert_keeps_the_users_work(annotated).data.tags["scsweep.outdated"] == "true"
    rerun(data, annotated)
    assert "scsweep.outdated" not in assert_keeps_the_users_work(annotated).data.tags


@pytest.mark.parametrize("revision", ["bd07f7e963c5", "from-the-future"])
def test_a_store_that_mlflow_refuses_is_rebuilt_with_the_users_work(annotated, revision):
    client = client_of(annotated)
    client.create_registered_model("my model")
    own_run = client.create_run(client.create_experiment("mine", (annotated / "elsewhere").as_uri())).info.run_id
    for step, value in enumerate([0.5, 0.25]):
        client.log_metric(own_run, "loss", value, step=step)
    before = contents(runs_in(annotated)[1])
    with closing(sqlite3.connect(annotated / "mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = ?", (revision,))

    screen = io.StringIO()
    ui.catch_up(Store(annotated), plain_console(file=screen))
    assert "this version of MLflow refuses it" in screen.getvalue()
    assert contents(runs_in(annotated)[1]) == before
    assert_keeps_the_users_work(annotated)
    (own,) = client.search_runs([client.get_experiment_by_name("mine").experiment_id])
    assert [metric.value for metric in client.get_metric_history(own.info.run_id, "loss")] == [0.5, 0.25]
    assert "my model" in next(annotated.glob("set-aside/*/other-tables.json")).read_text()
    assert revision.encode() in (annotated / "mlflow.db.backup").read_bytes()


def test_a_copy_gets_artifacts_of_its_own_even_if_its_rebuild_is_interrupted(annotated, tmp_path, monkeypatch):
    original = stamps(annotated)
    copy = shutil.copytree(annotated, tmp_path / "copy")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MlflowClient, "log_inputs", interrupt)
        synced(copy)
    assert "moved or copied" in synced(copy)
    assert_keeps_the_users_work(copy)
    assert len(list(copy.glob("mlflow-artifacts/*"))) == len(list(annotated.glob("mlflow-artifacts/*")))
    assert stamps(annotated) == original
    assert "rebuilt" not in synced(copy)


def test_a_damaged_store_is_set_aside_whole(annotated, tmp_path):
    copy = shutil.copytree(annotated, tmp_path / "copy")
    damaged = b"x" * 100 + (copy / "mlflow.db").read_bytes()[100:]
    (copy / "mlflow.db").write_bytes(damaged)
    assert "cannot be read" in synced(copy)
    assert len(runs_in(copy)[1]) == 4
    (kept,) = copy.glob("set-aside/*")
    assert (kept / "mlflow.db").read_bytes() == damaged
    assert len(list(kept.rglob("mine.txt"))) == 1


def test_a_store_of_0_2_0_keeps_its_runs_and_its_note(tmp_path):
    with tarfile.open(ROOT / "tests/stored/0.2.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "sweep"
    before = runs_in(folder)[1]
    synced(folder)
    after = runs_in(folder)[1]
    assert contents(after) == contents(before)
    assert len(after) == 40
    assert [run.data.tags["reviewed"] for run in after.values() if NOTE in run.data.tags] == ["yes"]
    assert len(list(folder.glob("mlflow-artifacts/*/artifacts/traceback.txt"))) == 3


def test_a_store_that_takes_no_artifacts_gets_every_run_and_tracebacks_as_tags(untracked, tmp_path):
    uri = sqlite_uri((untracked / "mlflow.db").rename(tmp_path / "other.db"))
    (tmp_path / "file").touch()
    MlflowClient(uri).create_experiment("scsweep", (tmp_path / "file/artifacts").as_uri())
    assert "its artifact store failed" in synced(untracked, uri)
    parent, children = runs_in(None, uri)
    assert (parent.info.status, len(children)) == ("FAILED", 4)
    assert "in broken" in children["a / broken / seed 1"].data.tags["scsweep.traceback"]


def test_databricks_is_asked_for_an_experiment_path(untracked, monkeypatch):
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME", raising=False)
    monkeypatch.setattr("scsweep.orchestrator.tracking.client.MlflowClient", None)
    with pytest.raises(scsweep.UsageError, match="Set MLFLOW_EXPERIMENT_NAME"):
        synced(untracked, "databricks")


def test_ui_catches_up_after_a_launch_without_tracking(annotated, data, monkeypatch):
    monkeypatch.setattr(tracker, "_SILENT_SECONDS", 0)
    small_sweep(data, annotated, seeds=[0, 1, 2], tracking=False)
    screen = io.StringIO()
    assert ui.catch_up(Store(annotated), plain_console(file=screen)) == annotated
    assert len(runs_in(annotated)[1]) == 6
    assert "Waiting for MLflow" in screen.getvalue()


def test_ui_serves_a_read_only_sweep_from_the_cache(annotated, monkeypatch):
    # Permissions do not bind root.
    monkeypatch.setattr(os, "access", lambda path, mode: not Path(path).is_relative_to(annotated))
    before, screen = stamps(annotated), io.StringIO()
    assert_keeps_the_users_work(ui.catch_up(Store(annotated), plain_console(file=screen)))
    assert "is read-only" in screen.getvalue()
    assert stamps(annotated) == before


@pytest.mark.skipif(sys.platform != "linux", reason="threads have priorities of their own only on Linux")
def test_a_stalled_sync_process_has_the_lowest_priority_and_blocks_nothing(untracked):
    with tracker.Tracker(Store(untracked), None) as handle:
        process = psutil.Process(handle._process.pid)
        wait_for(lambda: 19 in [os.getpriority(os.PRIO_PROCESS, thread.id) for thread in process.threads()])
        process.suspend()
        for _ in range(100_000):  # More than a pipe holds.
            handle.run_ended(0)
        process.resume()
        assert handle.finish() is None
    assert len(runs_in(untracked)[1]) == 4
