"""A 200 × 32 grid of tiny simulated datasets: what orchestration costs, and whether random kills change anything.

python -m benchmarks.overnight calm OUT_DIR [SUITES]
python -m benchmarks.overnight chaos OUT_DIR [SUITES]

`calm` runs on a private Ray and then runs again. `chaos`, after `calm` and as root, runs on three nodes inside new
network and process namespaces, kills workers, nodes and the driver, and compares the outcome with the calm run's.
"""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import scsweep
from tests.helpers import SCSWEEP, isolated, shards, wait_for
from tests.system.clusters.rig import HOST, RAY, kill_family, ray_variables

N_DATASETS, N_METHODS, N_KILLS = 200, 32, 56
N_RUNS = N_DATASETS * N_METHODS
WINDOW = "def window(data, *, first: int = 0):\n    return data.X[:, first : first + 10]\n"


def command(folder: Path, name: str, suites: str) -> list[str]:
    from scsweep.cohort.examples import simulate

    (folder / "data").mkdir(parents=True, exist_ok=True)
    files = [f"data/simulated_{index}.h5ad" for index in range(N_DATASETS)]
    for index, file in enumerate(files):
        if not (folder / file).exists():
            simulate("rna", 50, index).write_h5ad(folder / file)
    (folder / "window.py").write_text(WINDOW)
    methods = [{"method": "window.py:window", "grid": {"first": list(range(N_METHODS))}}]
    (folder / "sweep.yaml").write_text(f"datasets: {files}\nmethods: {methods}\ncontrols: false\n")
    return [
        *SCSWEEP,
        "run",
        str(folder / "sweep.yaml"),
        "--out",
        str(folder / name),
        *["--suites", suites] * bool(suites),
    ]


def n_embedded(out: Path) -> int:
    with suppress(FileNotFoundError):
        return len(os.listdir(out / "shards/embeddings"))  # noqa: PTH208
    return 0


def calm(folder: Path, suites: str) -> None:
    run, out, memory = command(folder, "calm", suites), folder / "calm", {}
    start = time.perf_counter()
    driver = psutil.Popen(run, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while driver.poll() is None:
        with suppress(psutil.NoSuchProcess):
            if (done := n_embedded(out)) < N_RUNS:
                memory[done * 5 // N_RUNS] = round(driver.memory_info().rss / 2**20)
        time.sleep(1)
    wall, results = time.perf_counter() - start, scsweep.load(out)
    assert results.status()["ok"] == N_RUNS
    from scsweep.tasks.store.shards import Store

    preparing = sum(Store(out).require("cells", key).info["seconds"] for key in Store(out).keys("cells"))
    work, cores = (
        preparing + results.cells()[["embed_seconds", "score_seconds"]].sum().sum(),
        len(os.sched_getaffinity(0)),
    )
    print(f"{wall:.0f} s on {cores} cores, of which the tasks' own work is {work / cores:.0f} s")
    overhead = 1000 * (wall - work / cores) / N_RUNS
    print(f"all else: {overhead:.1f} ms a run, or {overhead * cores:.1f} core-ms")
    print(f"the driver's MB after each fifth of the runs: {list(memory.values())}")
    start = time.perf_counter()
    again = subprocess.run([sys.executable, "-X", "importtime", *run[1:]], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in again.stderr.splitlines()}
    print(f"running it again: {time.perf_counter() - start:.1f} s; Ray imported: {'ray' in imported}")


def chaos(folder: Path, suites: str) -> None:
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    os.environ.update(ray_variables(folder), PYTHONUNBUFFERED="1")
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    quiet = {"stdout": (folder / "nodes.log").open("w"), "stderr": subprocess.STDOUT}
    node, address = [RAY, "start", "--block", "--object-store-memory=300000000"], f"--address={HOST}:6379"
    subprocess.run([RAY, "get-auth-token", "--generate"], check=True, **quiet)
    psutil.Popen([*node, "--head", "--num-cpus=0", "--include-dashboard=false"], **quiet)
    nodes: list[psutil.Popen] = []

    def n_started() -> int:
        return (folder / "nodes.log").read_text().count("Ray runtime started")

    def add_node() -> None:
        """One at a time, since nodes of one host would race for its ports."""
        before = n_started()
        nodes.append(psutil.Popen([*node, address, "--num-cpus=1"], **quiet))
        wait_for(lambda: n_started() > before, 60)

    wait_for(n_started)
    add_node()
    add_node()
    run, out, rng = [*command(folder, "chaos", suites), address], folder / "chaos", random.Random(0)
    log = (folder / "chaos.log").open("w")
    driver, kills, first_seen = psutil.Popen(run, stdout=log, stderr=log), Counter(), {}

    for milestone in sorted(rng.sample(range(N_RUNS - 200), N_KILLS)):
        wait_for(lambda: time.sleep(0.1) or n_embedded(out) >= milestone or driver.poll() is not None, 600)  # noqa: B023
        victim = rng.choices(["worker", "node", "driver"], [6, 2, 2])[0]
        if victim == "driver":
            driver.kill()
            driver.wait()
            first_seen = shards(out) | first_seen
            driver = psutil.Popen(run, stdout=log, stderr=log)
        elif victim == "node":
            kill_family(nodes.pop(0))
            add_node()
        else:
            wait_for(lambda: time.sleep(0.1) or kill_a_busy_worker(rng))
        kills[victim] += 1
    assert driver.wait() == 0
    assert first_seen.items() <= shards(out).items(), "a stored shard was written twice"
    print(f"{kills.total()} kills: {dict(kills)}; attempts: {dict(Counter(scsweep.load(out).attempts()['cause']))}")
    compare(folder / "calm", out)


def kill_a_busy_worker(rng: random.Random) -> bool:
    busy = [p for p in psutil.process_iter(["cmdline"]) if "".join(p.info["cmdline"] or []).startswith("ray::work")]
    with suppress(psutil.NoSuchProcess, IndexError):
        rng.choice(busy).kill()
        return True
    return False


def compare(first: Path, second: Path) -> None:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    from mlflow import MlflowClient

    from scsweep.orchestrator.tracking.layout import sqlite_uri

    table = scsweep.load(first).table()
    assert table.equals(scsweep.load(second).table())
    assert {path.name for path in shards(first, "embeddings")} == {path.name for path in shards(second, "embeddings")}
    client, token, runs = MlflowClient(sqlite_uri(second / "mlflow.db")), None, []
    experiment = client.get_experiment_by_name("scsweep").experiment_id
    while token or not runs:
        page = client.search_runs([experiment], "tags.status = 'ok'", page_token=token)
        runs, token = [*runs, *((run.info.run_name, run.data.metrics) for run in page)], page.token
    tracked = dict(runs)
    assert len(runs) == len(tracked) == N_RUNS
    for row in table.itertuples():
        value = tracked[f"{row.dataset} / {row.method} / seed {row.seed}"].get(row.metric, np.nan)
        assert np.array_equal(value, row.value, equal_nan=True)
    print(f"{N_RUNS} runs, each once and equal to the calm run's, in the shards and in MLflow")


if __name__ == "__main__":
    part, arguments = sys.argv[1], (Path(sys.argv[2]).absolute(), "".join(sys.argv[3:]))
    if part == "chaos":
        sys.exit(subprocess.call(isolated([sys.executable, "-m", "benchmarks.overnight", "inside", *sys.argv[2:]])))
    {"calm": calm, "inside": chaos}[part](*arguments)
