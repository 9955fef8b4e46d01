"""A head without CPUs, and workers with declared GPUs that cannot see the data."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import ray

import scsweep
from tests.helpers import wait_for
from tests.system.clusters.rig import HOST, RAY, enter, kill_family

data, scratch = enter()
START = [RAY, "start", "--block", "--disable-usage-stats", "--object-store-memory=200000000"]


def add_node(*options, **variables):
    hidden = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs tmpfs {data} && exec "$@"', "sh"]
    return psutil.Popen([*hidden, *START, f"--address={HOST}:6379", *options], env=os.environ | variables)


def sweep(name, methods, **options):
    return scsweep.run(data / "a.h5ad", methods, out=scratch / name, controls=False, suites="held_out", **options)


def assigned():
    """What Ray granted to the worker."""
    return {"GPU": float(os.environ["SCSWEEP_GPU_SHARE"]), "memory": float(os.environ["SCSWEEP_MEMORY_GB"]) * 2**30}


# As `ray up` leaves it: one GPU worker may come.
(scratch / "ray_bootstrap_config.yaml").write_text(
    "{max_workers: 1, available_node_types: {gpu: {resources: {CPU: 1, GPU: 1}}}}"
)
subprocess.run([RAY, "get-auth-token", "--generate"], check=True, capture_output=True)
subprocess.Popen([*START, "--head", "--num-cpus=0", "--include-dashboard=false"])
wait_for(lambda: subprocess.run([RAY, "health-check", f"--address={HOST}:6379"], capture_output=True).returncode == 0)
ray.init(f"{HOST}:6379")
threads = ThreadPoolExecutor(1)


@scsweep.method(gpu=True)
def quarter(cells, *, seed):
    assert (assigned()["GPU"], os.environ["CUDA_VISIBLE_DEVICES"], list(data.iterdir())) == (0.25, "0", [])
    cells.notes["start"] = time.time()
    (scratch / f"began-{seed}").touch()
    while len(list(scratch.glob("began-*"))) < 4:
        time.sleep(0.1)
    time.sleep(2)
    cells.notes["end"] = time.time()
    return cells.X


def on_cpu(cells):
    assert (assigned()["GPU"], os.environ["CUDA_VISIBLE_DEVICES"]) == (0, "")
    return cells.X


# The sweep waits for the cluster to grow. Four quarters then run at once, and the fifth waits.
running = threads.submit(sweep, "shares", [quarter, on_cpu], seeds=range(5))
wait_for(lambda: any(scratch.glob("shares/shards/cells/*")) or running.done())
first = add_node("--num-cpus=1", "--num-gpus=1")
assert running.result().status()["ok"] == 10
times = running.result().cells().query("method == 'quarter'").sort_values("note.start")
assert times["note.start"].iloc[3] < times["note.end"].min() <= times["note.start"].iloc[4]


@scsweep.method(gpu=True)
def needs_half(cells):
    import torch

    cells.notes["share"] = assigned()["GPU"]
    if assigned()["GPU"] < 0.5:
        raise torch.OutOfMemoryError("CUDA out of memory.")
    return cells.X


results = sweep("cold", [needs_half], seeds=[0, 1], workers=1)
attempts = results.attempts()
assert attempts[["cause", "gpu_share"]].to_numpy().tolist() == [["gpu_memory", 0.25], ["ok", 0.5]]
assert attempts["pid"].is_unique
assert list(results.cells()["note.share"]) == [0.5, 0.5]
assert "No node can give 2 CPU" in sweep("too-wide", ["pca"], settings={"cpus": 2}).cells()["reason"][0]


def greedy(cells):
    """Its first attempt outlives its node. Its second takes memory until it is killed for it."""
    if not (scratch / "running").exists():
        (scratch / "running").touch()
        time.sleep(600)
    hoard = []
    while assigned()["memory"] < 2**31 and len(hoard) < 60:
        hoard.append(b"x" * 2**27)
        time.sleep(0.1)
    return cells.X


running = threads.submit(sweep, "kills", [greedy])
wait_for(lambda: (scratch / "running").exists() or running.done())
kill_family(first)
memory = psutil.virtual_memory()
add_node("--num-cpus=1", RAY_memory_usage_threshold=str(1 - (memory.available - 3 * 2**30) / memory.total))
attempts = running.result().attempts()
assert attempts[["cause", "memory_gb"]].to_numpy().tolist() == [["lost", 1], ["memory", 1], ["ok", 2]], (
    attempts.to_string()
)
assert attempts["node"].nunique() == 2
