"""MLflow's servers: one that a sweep writes to, and the UI."""

import os
import shutil
import subprocess

import psutil
import pytest

from tests.helpers import SCSWEEP, free_port, isolated, serving
from tests.mlflow_runs import contents, runs_in, small_sweep, synced


@pytest.fixture(scope="module")
def tracked(tmp_path_factory, data):
    out = tmp_path_factory.mktemp("tracked")
    small_sweep(data, out)
    return out


@pytest.fixture
def copy(tracked, tmp_path):
    return shutil.copytree(tracked, tmp_path / "copy")


def test_a_dead_server_stalls_nothing_and_the_next_run_catches_it_up(copy, tracked, data, capsys):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    assert small_sweep(data, copy, tracking_uri=uri).status()["ok"] == 2
    assert "MLflow is not up to date" in capsys.readouterr().err

    server = [*SCSWEEP[:-1], "mlflow", "server", "--port", port, "--workers", 1]
    quiet = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    with serving(server, port, cwd=copy.parent, env=quiet):
        small_sweep(data, copy, tracking_uri=uri)
        assert "not up to date" not in capsys.readouterr().err
        assert contents(runs_in(None, uri)[1]) == contents(runs_in(tracked)[1])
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
    synced(copy)
    run = runs_in(copy)[1]["a / pca / seed 0"].info
    page = f"experiments/{run.experiment_id}/runs/{run.run_id}"
    # Only root can make the namespaces, and Chromium needs --no-sandbox there.
    command = isolated([SCSWEEP[0], "-c", BROWSE, copy, page, tmp_path / "profile"])
    shown = subprocess.run(command, capture_output=True, text=True, timeout=240).stdout
    assert "a / pca / seed 0" in shown
    assert "held_out" in shown
