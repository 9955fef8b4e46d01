import os
import subprocess
import sys

import numpy as np
import pytest

import scsweep
from tests.helpers import ROOT, cli

FOLDERS = {"orchestrator", "analysis", "tasks", "methods", "cohort"}


def test_public_names():
    assert scsweep.__all__ == [
        *("Data", "Metric", "NotApplicable", "Published", "Results", "Suite", "SuiteResult", "UsageError"),
        *("choose", "load", "method", "plot_scib_table", "program", "register_suite", "run", "scib_table", "score"),
    ]
    assert all(getattr(scsweep, name).__doc__ for name in scsweep.__all__)


def test_score_says_why_a_value_is_missing_and_refuses_bad_input():
    z = np.random.default_rng(0).normal(size=(60, 2))
    values = scsweep.score(z)
    assert "the spectrum metrics need 3 dimensions" in values.attrs["reasons"]["anisotropy"]
    assert set(values.index[values.isna()]) == set(values.attrs["reasons"])
    with pytest.raises(scsweep.UsageError, match="labels has shape"):
        scsweep.score(z, labels=["a"])
    with pytest.raises(scsweep.UsageError, match="NaN"):
        scsweep.score(z * np.nan)


def installed(source, target):
    """An environment in which scsweep is `source`, not the checkout."""
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", target, source], check=True, capture_output=True)
    environment = os.environ | {"PYTHONPATH": str(target)}
    where = [sys.executable, "-P", "-c", "import scsweep.orchestrator.driver as d; print(d.__file__)"]
    assert subprocess.check_output(where, env=environment, text=True).startswith(str(target))
    return environment


def test_a_built_wheel_runs_beside_a_users_own_modules(tmp_path, data):
    subprocess.run([sys.executable, "-m", "build", "-n", "-o", tmp_path, ROOT], check=True, capture_output=True)
    environment = installed(next(tmp_path.glob("*.whl")), tmp_path / "site")
    for name in FOLDERS:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user was imported')")
    sweep = ["run", data / "a.h5ad", "--methods", "pca", "--suites", "held_out", "--no-controls", "--out", "out"]
    for arguments in (sweep, ["report", "out"]):
        run = cli(*arguments, cwd=tmp_path, env=environment)
        assert run.returncode == 0, run.stderr
    assert scsweep.load(tmp_path / "out").status()["ok"] == 1
    assert (tmp_path / "out/report/index.html").exists()


@pytest.mark.long
def test_the_demo(tmp_path):
    run = cli("demo", cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert f"Open the atlas: {(tmp_path / 'runs/demo/report/index.html').as_uri()}\n" in run.stdout
    results = scsweep.load(tmp_path / "runs/demo")
    assert run.stdout.endswith(f"{results.answer()['text'].iloc[-1]}\n")
    assert results.status() == {"ok": 176, "failed": 0, "skipped": 16, "pending": 0}
    assert {name.partition("_")[0] for name in results.cells()["dataset"]} == {"pbmc68k", "simulated"}
    paired = results.compare(metrics=["asw", "ari", "held_out"])
    assert paired["note"].isna().all()
    assert set(paired.dropna(subset="winner")["modality"]) == {"rna", "atac"}


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_git_url_installs_every_folder(tmp_path):
    environment = installed(f"git+{ROOT.as_uri()}", tmp_path)
    assert {path.name for path in (tmp_path / "scsweep").iterdir()} >= FOLDERS
    assert b"ccvgae" in subprocess.check_output([tmp_path / "bin/scsweep", "list"], env=environment)
