"""What MLflow costs: the wait after a large grid, and the time that it adds to a real sweep.

python -m benchmarks.tracking tail OUT_DIR [RUNS]
python -m benchmarks.tracking sweep OUT_DIR REPEATS ARGUMENT...

`tail` is the longest possible wait: none of the runs (6,400 by default) was written while the sweep ran. Each is a copy
of one real run with the default suites, on simulated cells with labels and batches.
`sweep` takes turns at `scsweep run ARGUMENT...` with and without tracking, each time into a new folder.
OUT_DIR must be new.
"""

import resource
import subprocess
import sys
from functools import partial
from itertools import count, product
from pathlib import Path

import scsweep
from benchmarks.timing import SCSWEEP, alternating, timed
from scsweep.analysis.exports import write_views
from scsweep.cohort.examples import simulate
from scsweep.orchestrator.tracking.tracker import Tracker
from scsweep.tasks.store.manifest import Manifest
from scsweep.tasks.store.shards import Store

N_METHODS = 32


def large_grid(folder: Path, n_runs: int) -> Store:
    data = simulate("rna", 200, 0)
    data.obs["batch"] = ["x", "y"] * 100
    data.write_h5ad(folder / "simulated.h5ad")
    scsweep.run(folder / "simulated.h5ad", "pca", out=folder / "grid", controls=False, workers=0, tracking=False)
    store = Store(folder / "grid")
    manifest = Manifest.load(store)
    (run,) = manifest.runs
    manifest.datasets = {f"dataset_{i}": manifest.datasets[run.dataset] for i in range(n_runs // N_METHODS)}
    manifest.methods = {f"method_{i}": manifest.methods[run.method] for i in range(N_METHODS)}
    manifest.runs = [
        run.model_copy(update={"dataset": dataset, "method": method})
        for dataset, method in product(manifest.datasets, manifest.methods)
    ]
    manifest.save(store)
    write_views(scsweep.load(store.root))
    print(f"{len(manifest.runs):,} runs with {len(manifest.metrics)} metrics")
    return store


def catch_up(store: Store) -> None:
    with Tracker(store, None) as tracker:
        if problem := tracker.finish():
            sys.exit(problem)


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def tail(folder: Path, n_runs: int) -> None:
    store = large_grid(folder, n_runs)
    n_runs = len(Manifest.load(store).runs)
    for name in ("writing every run", "with nothing to write"):
        cpu_before = children_cpu_seconds()
        seconds = timed(partial(catch_up, store))
        cpu = children_cpu_seconds() - cpu_before
        print(f"{name}: {seconds:.0f} s, or {1000 * seconds / n_runs:.1f} ms a run; {cpu:.0f} s of CPU")


def sweep(folder: Path, repeats: int, arguments: list[str]) -> None:
    numbers = count()

    def launch(*options: str) -> None:
        out = folder / f"sweep_{next(numbers)}"
        subprocess.run([*SCSWEEP, "run", *arguments, "--out", str(out), *options], check=True, capture_output=True)

    launch("--no-tracking")  # Fills the caches of conversions and compiled code.
    without, tracked = alternating([partial(launch, "--no-tracking"), launch], repeats)
    print(f"{sum(scsweep.load(folder / 'sweep_0').status().values())} runs; medians of {repeats}")
    print(f"without tracking {without:.1f} s, with it {tracked:.1f} s: {tracked / without - 1:+.1%}")


if __name__ == "__main__":
    part, out_dir, *rest = sys.argv[1:]
    Path(out_dir).mkdir(parents=True)
    if part == "tail":
        tail(Path(out_dir).absolute(), int(rest[0]) if rest else 6400)
    else:
        sweep(Path(out_dir).absolute(), int(rest[0]), rest[1:])
