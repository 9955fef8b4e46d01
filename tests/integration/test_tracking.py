"""The mirror, on real MLflow."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

import scsweep
from scsweep.orchestrator.tracking.tracker import sqlite_uri
from tests.helpers import SCSWEEP, free_port, isolated, serving


def runs_in(folder, uri=None):
    """The one parent run, and its children by name."""
    client = MlflowClient(uri or sqlite_uri(folder / "mlflow.db"))
    runs = client.search_runs([client.get_experiment_by_name("scsweep").experiment_id])
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    children = {run.info.run_name: run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id}
    assert len(children) == len(runs) - 1, "duplicates"
    return parent, children


def contents(children):
    """Of the runs that succeeded; the others are tried again by every run."""
    return {
        name: run.info.status == "FINISHED"
        and (
            (run.data.metrics, run.data.params, run.inputs.to_dictionary()),
            (run.info.start_time, run.info.end_time, run.info.user_id, run.info.lifecycle_stage),
            {key: value for key, value in run.data.tags.items() if key != "mlflow.parentRunId"},
        )
        for name, run in children.items()
    }


def broken(data):
    raise KeyError("gone")


def sweep(data, out, **options):
    return scsweep.run(data / "a.h5ad", ["pca", "lsi", broken], seeds=[0, 1], out=out, controls=False, **options)


@pytest.fixture(scope="module")
def tracked(tmp_path_factory, data, warm_ray):
    out = tmp_path_factory.mktemp("tracked") / "odd name #1 50%25?"
    sweep(data, out)
    return out


@pytest.fixture
def copy(tracked, tmp_path):
    return shutil.copytree(tracked, tmp_path / "copy")


def test_runs_hold_settings_metrics_lineage_and_statistics(tracked, data):
    parent, children = runs_in(tracked)
    assert set(children) == {f"a / {method} / seed {seed}" for method in ("pca", "broken") for seed in (0, 1)}
    good, bad = children["a / pca / seed 1"], children["a / broken / seed 0"]
    expected = scsweep.load(tracked).table().query("method == 'pca' and seed == 1").set_index("metric")["value"]
    assert expected.dropna().to_dict().items() <= good.data.metrics.items()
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


def test_resuming_and_changing_a_setting_add_no_duplicates(copy, tracked, data):
    def ids():
        parent, children = runs_in(copy)
        return {name: run.info.run_id for name, run in (children | {"parent": parent}).items()}

    before, original = ids(), {path: path.stat().st_mtime_ns for path in tracked.rglob("*")}
    sweep(data, copy, settings={"n_latent": 5})
    assert {name for name, run_id in ids().items() if run_id != before[name]} == {
        "a / pca / seed 0",
        "a / pca / seed 1",
    }
    sweep(data, copy)
    assert ids() == before
    assert original == {path: path.stat().st_mtime_ns for path in tracked.rglob("*")}


def test_a_dead_server_stalls_nothing_and_the_next_run_catches_it_up(copy, tracked, data, capsys):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    assert sweep(data, copy, tracking_uri=uri).status()["ok"] == 2
    assert "MLflow is not up to date" in capsys.readouterr().err

    server = [*SCSWEEP[:-1], "mlflow", "server", "--port", port, "--workers", 1]
    quiet = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    with serving(server, port, cwd=copy.parent, env=quiet):
        sweep(data, copy, tracking_uri=uri)
        assert "MLflow" not in capsys.readouterr().err
        assert contents(runs_in(None, uri)[1]) == contents(runs_in(tracked)[1]), "the client and the bulk writer agree"
    assert len(list(copy.parent.glob("mlartifacts/**/paired.csv"))) == 1


def test_ui_listens_on_loopback_only(copy):
    port = free_port()
    with serving([*SCSWEEP, "ui", copy, "--port", port], port) as server:
        sockets = [s for p in (server, *server.children(recursive=True)) for s in p.net_connections("inet")]
        assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        assert runs_in(None, f"http://127.0.0.1:{port}")[1].keys() == runs_in(copy)[1].keys()


BROWSE = """
import subprocess, sys
from tests.helpers import SCSWEEP, serving
folder, page, profile = sys.argv[1:]
flags = "--headless --disable-gpu --no-sandbox --no-first-run --disable-background-networking --dump-dom"
with serving([*SCSWEEP, "ui", folder], 5000):
    subprocess.run(["chromium", *flags.split(), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                    "--virtual-time-budget=20000", f"--user-data-dir={profile}", f"http://127.0.0.1:5000/#/{page}"])
"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_ui_shows_a_run_in_a_browser(copy, tmp_path):
    run = runs_in(copy)[1]["a / pca / seed 0"].info
    page = f"experiments/{run.experiment_id}/runs/{run.run_id}"
    # Only root can make the namespaces, and Chromium needs --no-sandbox there.
    command = isolated([SCSWEEP[0], "-c", BROWSE, copy, page, tmp_path / "profile"])
    shown = subprocess.run(command, capture_output=True, text=True, timeout=240).stdout
    assert "a / pca / seed 0" in shown
    assert "intrinsic_overall" in shown
