"""What the scenarios share. Each runs in namespaces of its own, whose end takes every process with it."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

import scsweep
from tests.helpers import shards, wait_for

HOST = "192.0.2.1"
RAY = str(Path(sys.executable).parent / "ray")
# From the third seed on, the method waits for a file that the test makes after the interruption.
GATED = """
import os, time

def gated(data, *, seed: int, gate: str):
    while seed >= 2 and not os.path.exists(gate):
        time.sleep(0.1)
    return data.X[:, seed : seed + 5]
"""


def enter():
    """Gives the data folder and a scratch folder, which becomes the home."""
    data, scratch = map(Path, sys.argv[1:])
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    os.environ.update(ray_variables(scratch), PATH=f"{Path(RAY).parent}:{os.environ['PATH']}")
    os.chdir(scratch)
    (scratch / "gated.py").write_text(GATED)
    return data, scratch


def ray_variables(home):
    return {
        "HOME": str(home),
        "RAY_TMPDIR": "/run",  # Short enough for socket paths.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    }


def gated_sweep(data, scratch, out):
    options = (
        f"--methods {scratch}/gated.py:gated --set gate={out}.gate --seeds 0,1,2,3 --suites geometry --no-controls"
    )
    return [str(data / "a.h5ad"), *options.split(), "--workers", "1", "--out", str(out)]


def interrupt_and_resume(out, start, interrupt):
    """`start` gives a process that runs `gated_sweep`."""
    first = start()
    wait_for(lambda: len(shards(out, "scores")) == 2 or first.poll() is not None)
    interrupt(first)
    first.wait(60)
    wait_for((out / "results.parquet").exists)
    assert scsweep.load(out).status() == {"ok": 2, "failed": 0, "skipped": 0, "pending": 2}
    kept = shards(out)
    Path(f"{out}.gate").touch()
    assert start().wait(200) == 0
    assert scsweep.load(out).status()["ok"] == 4
    assert kept.items() <= shards(out).items()


def kill_family(process):
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            member.kill()
