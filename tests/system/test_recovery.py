"""Memory, time and disk running out, on real Ray."""

import json
import os
import sys
from pathlib import Path

import psutil
import pytest
import torch

import scsweep
from scsweep.orchestrator.execution.measurement import cause_of
from tests.helpers import cli, isolated, run_ok, wait_for
from tests.mlflow_runs import runs_in


def sweep(data, out, methods, **options):
    return scsweep.run(data / "a.h5ad", methods, out=out, controls=False, suites="held_out", **options)


def needs_three_gb(data):
    data.notes["pid"] = os.getpid()
    data.notes["gb"] = float(os.environ["SCSWEEP_MEMORY_GB"])
    if data.notes["gb"] < 3:
        raise MemoryError
    return data.X


def test_out_of_memory_comes_back_fresh_with_twice_as_much_and_later_cells_start_there(tmp_path, data, warm_ray):
    results = sweep(data, tmp_path, [needs_three_gb], seeds=[0, 1], workers=1)
    attempts = results.attempts()
    assert attempts[["seed", "attempt", "cause", "memory_gb"]].to_numpy().tolist() == [
        [0, 1, "memory", 1],
        [0, 2, "memory", 2],
        [0, 3, "ok", 4],
    ]
    assert attempts["pid"].is_unique
    wait_for(lambda: not psutil.pid_exists(attempts["pid"].iloc[-1]))
    assert list(results.cells()["note.gb"]) == [4, 4]
    assert "embed 2  memory" in cli("status", tmp_path).stdout
    tracked = runs_in(tmp_path)[1]["a / needs_three_gb / seed 0"].data
    assert (tracked.metrics["failed_attempts"], json.loads(tracked.tags["attempt.2"])["memory_gb"]) == (2, 2)
    assert sweep(data, tmp_path, [needs_three_gb], seeds=[2]).attempts().empty, "the next run remembers"


@pytest.fixture
def small_cgroup():
    """A memory group inside this process's own, in which the kernel kills at 100 MB."""
    own = [line.split(":")[2] for line in Path("/proc/self/cgroup").read_text().splitlines() if ":memory:" in line]
    group = Path(f"/sys/fs/cgroup/memory{''.join(own)}/scsweep-test-{os.getpid()}")
    try:
        group.mkdir()
    except OSError:
        pytest.skip("needs the right to make a version 1 memory cgroup")
    (group / "memory.limit_in_bytes").write_text(str(10**8))
    (group / "memory.swappiness").write_text("0")
    yield group
    wait_for(lambda: not (group / "cgroup.procs").read_text())
    group.rmdir()


def test_a_kill_by_the_kernel_is_survived(tmp_path, data, warm_ray, small_cgroup):
    def confined(data):
        if float(os.environ["SCSWEEP_MEMORY_GB"]) < 2:
            (small_cgroup / "cgroup.procs").write_text(str(os.getpid()))
        return data.X + len(b"x" * 3 * 10**8) / 10**8

    attempts = sweep(data, tmp_path, [confined]).attempts()
    assert attempts[["cause", "memory_gb"]].to_numpy().tolist() == [["crash", 1], ["ok", 2]]
    assert "oom_kill 1" in (small_cgroup / "memory.oom_control").read_text()


def test_a_hang_is_stopped_and_time_spent_queueing_does_not_count(tmp_path, data, warm_ray):
    def hangs(data):
        return sum(range(10**14))  # In C, holding the interpreter's lock.

    @scsweep.method(seconds=1, resources=lambda cells, features: {"time_limit": cells / 20})
    def queued(data):
        return data.X

    results = sweep(data, tmp_path, [queued, hangs], seeds=[0, 1], settings={"hangs.time_limit": 5})
    assert results.cells().groupby("method")["status"].agg(set).to_dict() == {"hangs": {"failed"}, "queued": {"ok"}}
    assert results.cells()["reason"].dropna().str.contains("time limit of 5 s.*hangs.time_limit").all()
    attempts = results.attempts()
    assert list(attempts["cause"]) == ["time", "time"]
    wait_for(lambda: not any(map(psutil.pid_exists, attempts["pid"])))


def test_a_request_that_no_node_can_meet_fails_alone_and_others_are_granted(tmp_path, data, warm_ray):
    @scsweep.method(gpu=True, resources={"cpus": 2})
    def wide(data):
        assert torch.get_num_threads() == 2
        return data.X

    results = sweep(data, tmp_path, ["pca", "ica", wide], settings={"pca.memory_gb": 10**6, "ica.cpus": 3})
    reasons = results.cells().set_index("method")["reason"]
    assert "No node can give 3 CPU, 1 GB: they offer at most 2 CPUs" in reasons["ica"]
    assert "No node can give 1 CPU, 1e+06 GB" in reasons["pca"]
    assert results.status()["ok"] == 1


def wrapped(error):
    outer = RuntimeError("training failed")
    outer.__cause__ = error
    return outer


def test_causes():
    with pytest.raises(RuntimeError) as from_torch:
        torch.empty(2**60, dtype=torch.uint8)
    assert cause_of(from_torch.value) == cause_of(wrapped(MemoryError())) == cause_of(OSError(12, "no")) == "memory"
    assert (
        cause_of(torch.OutOfMemoryError())
        == cause_of(wrapped(RuntimeError("CUDA error: out of memory")))
        == "gpu_memory"
    )
    assert cause_of(wrapped(ValueError("memory"))) == "error"


FULL_DISK = """
import subprocess, sys
from pathlib import Path
import scsweep
from scsweep.orchestrator.scheduling import result_writer
from tests.helpers import shards

data, disk = map(Path, sys.argv[1:])
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk], check=True)
result_writer.PATIENCE_SECONDS = 2

def fills(data, *, seed):
    if seed == 2 and not (disk / "freed").exists():
        subprocess.run(f"cat /dev/zero > {disk}/filler", shell=True)
    return data.X + seed

def run():
    return scsweep.run(data, [fills], seeds=range(4), out=disk / "out", controls=False, suites="held_out", workers=1)

try:
    run()
    sys.exit("the disk did not fill")
except OSError as error:
    assert "No space left" in str(error), error
assert scsweep.load(disk / "out").status() == {"ok": 2, "failed": 0, "skipped": 0, "pending": 2}
kept = shards(disk / "out")
(disk / "filler").unlink()
(disk / "freed").touch()
assert run().status()["ok"] == 4
assert kept.items() <= shards(disk / "out").items()
"""


def test_a_full_disk_loses_no_finished_cell(tmp_path, data):
    run = run_ok(isolated([sys.executable, "-c", FULL_DISK, data / "a.h5ad", tmp_path]))
    assert "Trying again for 2 s" in run.stderr
    assert "MLflow is not up to date" not in run.stderr
