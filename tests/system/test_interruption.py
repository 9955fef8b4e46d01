"""The installed command, killed and resumed."""

import json
import random
import signal
import subprocess
import time
from contextlib import suppress

import pandas as pd
import psutil
import pytest

from tests.helpers import SCSWEEP, cli, shards, wait_for
from tests.mlflow_runs import runs_in


def arguments(data, out, step=1):
    files = [data / name for name in ("a.h5ad", "b.h5ad", "peaks.h5ad")][::step]
    methods, seeds = (",".join(names[::step]) for names in (["harmony", "pca", "lsi"], ["0", "1"]))
    return [
        "run",
        *map(str, files),
        "--methods",
        methods,
        "--seeds",
        seeds,
        "--no-controls",
        "--out",
        str(out),
    ]


@pytest.fixture(scope="module")
def calm(tmp_path_factory, data):
    """An uninterrupted run, with the grid in reverse and one worker."""
    out = tmp_path_factory.mktemp("calm")
    run = cli(*arguments(data, out, step=-1), "--workers", "1")
    assert run.returncode == 0, run.stderr
    assert "[12/12 done, 0 failed, " in run.stderr
    assert "\x1b" not in run.stderr
    return pd.read_parquet(out / "results.parquet")


def interrupt(data, out, signal_number, moment, whole_family=False):
    """Signal the driver when `moment` holds. Returns its exit code and the processes that it had started."""
    driver = psutil.Popen(
        [*SCSWEEP, *arguments(data, out)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # A shell starts its background jobs with this signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(moment)
    family = driver.children(recursive=True)
    driver.send_signal(signal_number)
    code = driver.wait(60)
    for process in family if whole_family else ():
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return code, family


def gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_sigkill_at_any_moment_loses_and_repeats_nothing(tmp_path, data, calm):
    def after(condition, delay):
        return lambda: condition() and not time.sleep(delay)

    rng, kept, orphans = random.Random(0), {}, []
    moments = [
        (tmp_path / "sweep.json").exists,
        lambda: any(tmp_path.glob(".mlflow.db.partial*")),
        lambda: shards(tmp_path, "embeddings"),
        lambda: len(shards(tmp_path, "scores")) >= 6,
        (tmp_path / "results.parquet").exists,
    ]
    for index, moment in enumerate(moments):
        # The first two are power cuts, which also stop MLflow halfway through making its database.
        code, family = interrupt(data, tmp_path, signal.SIGKILL, after(moment, rng.uniform(0, 0.1)), index < 2)
        orphans += family
        assert code == -signal.SIGKILL
        assert sum(json.loads(cli("status", tmp_path, "--json").stdout).values()) == 18
        now = shards(tmp_path, "embeddings") | shards(tmp_path, "scores")
        assert kept.items() <= now.items()
        kept = now
    assert cli(*arguments(data, tmp_path)).returncode == 0
    assert kept.items() <= shards(tmp_path).items()
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "results.parquet"), calm, check_exact=True)
    parent, children = runs_in(tmp_path)
    assert len(children) == 12
    assert {run.info.status for run in (parent, *children.values())} == {"FINISHED"}
    wait_for(lambda: all(map(gone, orphans)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_cleanly_with_partial_results(tmp_path, data, number):
    code, family = interrupt(data, tmp_path, number, lambda: len(shards(tmp_path, "scores")) >= 8)
    assert code == 128 + number
    wait_for(lambda: all(map(gone, family)), 5)
    counts = json.loads(cli("status", tmp_path, "--json").stdout)
    assert counts["pending"] > 0 == counts["failed"]
    assert pd.read_parquet(tmp_path / "results.parquet").query("metric == 'asw'")["value"].count() >= counts["ok"] > 0
    assert " pending" in cli("compare", tmp_path).stdout
