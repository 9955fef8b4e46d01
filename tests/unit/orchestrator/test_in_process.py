"""`--workers 0`, `--no-tracking` and `--verbose`."""

import subprocess
import sys

import pytest

import scsweep
from scsweep.orchestrator.execution.interface import WorkerContext
from scsweep.orchestrator.execution.measurement import measured
from scsweep.orchestrator.execution.provenance import code_digest
from tests.helpers import SCSWEEP

STOPS = "def stops(data):\n    width = 3\n    breakpoint()\n    return data.X[:, :width]\n"


def debugged(folder, data, typed):
    (folder / "mine.py").write_text(STOPS)
    options = "--methods mine.py:stops --workers 0 --no-tracking --no-controls --suites stability --verbose --out out"
    command = [sys.executable, "-X", "importtime", *SCSWEEP[1:], "run", data / "a.h5ad", *options.split()]
    return subprocess.run(command, cwd=folder, input=typed, capture_output=True, text=True, timeout=300)


def test_a_breakpoint_works_and_neither_ray_nor_mlflow_is_touched(tmp_path, data):
    run = debugged(tmp_path, data, "p width * 14, data.X.shape\nc\n")
    assert run.returncode == 0, run.stderr
    assert "(42, (80, 50))" in run.stdout
    assert scsweep.load(tmp_path / "out").embedding("a", "stops").shape == (80, 3)
    assert "submitting embed of a / stops / seed 42" in run.stderr
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"ray", "mlflow"}
    assert not list((tmp_path / "out").glob("mlflow*"))


def test_quitting_the_debugger_stops_the_sweep(tmp_path, data):
    assert debugged(tmp_path, data, "q\n").returncode == 130
    assert scsweep.load(tmp_path / "out").status()["pending"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": -1}, "at least 0"),
        ({"workers": 0, "address": "auto"}, "Leave out --address"),
        ({"tracking": False, "tracking_uri": "sqlite:///x"}, "Tracking is off"),
        ({"lable_key": "x"}, "Did you mean 'label_key'"),
    ],
)
def test_options_that_cannot_be_followed(tmp_path, data, options, message):
    with pytest.raises(scsweep.UsageError, match=message):
        scsweep.run(data / "a.h5ad", out=tmp_path, **options)


def test_a_worker_with_other_code_refuses_the_task():
    assert "differs from the driver's" in measured(WorkerContext("another"), int, "1").failure.reason
    assert measured(WorkerContext(code_digest()), int, "1").value == 1
