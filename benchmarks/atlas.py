"""`ccvgae` and `pca` with all default scores on 70,000 and 700,000 simulated cells × 30,000 genes.

python -m benchmarks.atlas DIR [CELLS ...]

Memory is that of all the sweep's processes, with what they share counted once. The larger file takes 6 GB of disk.
"""

import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from sklearn.neighbors import NearestNeighbors

import scsweep
from benchmarks.preparing import with_scsweep
from benchmarks.simulated import simulated_file
from benchmarks.timing import SCSWEEP, in_new_process, pin_this_process
from scsweep.methods.graphs.neighbour_search import nearest_neighbours


def watched(command: list[object], kinds: tuple[str, ...] = ("Pss",)) -> tuple[float, float]:
    """Seconds, and peak GB of those kinds of memory, as Linux names them."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            rollups = [Path(f"/proc/{p.pid}/smaps_rollup") for p in [process, *process.children(recursive=True)]]
            peak = max(peak, sum(_proportional_kb(rollup, kind) for rollup in rollups for kind in kinds))
        time.sleep(0.5)
    if process.returncode:
        sys.exit(f"{command} exited with {process.returncode}")
    return time.perf_counter() - start, peak * 1024 / 1e9


def _proportional_kb(rollup: Path, kind: str) -> int:
    with suppress(OSError, IndexError):
        return int(rollup.read_text().partition(f"\n{kind}:")[2].split()[0])
    return 0


def recall(path: Path) -> tuple[float, float]:
    """Of 15 neighbours, on other cells than the search tunes itself on; and the search's seconds."""
    pcs, start = with_scsweep(path, "rna"), time.perf_counter()
    found, seconds = nearest_neighbours(pcs, 15)[1], time.perf_counter() - start
    rows = np.random.default_rng(1).choice(len(pcs), 2000, replace=False)
    exact = NearestNeighbors(algorithm="brute").fit(pcs).kneighbors(pcs[rows], 16, return_distance=False)[:, 1:]
    return (found[rows][:, :, None] == exact[:, None]).any(axis=2).mean(), seconds


if __name__ == "__main__":
    pin_this_process()
    folder = Path(sys.argv[1])
    for n_cells in [*map(int, sys.argv[2:])] or [70_000, 700_000]:
        file, out = simulated_file(folder, "rna", n_cells), folder / f"atlas_{n_cells}"
        shutil.rmtree(out, ignore_errors=True)
        seconds, gb = watched([*SCSWEEP, "run", file, "--methods", "ccvgae,pca", "--out", out])
        print(f"{n_cells:,} cells: {seconds:.0f} s, {gb:.1f} GB")
        print(scsweep.load(out).cells()[["method", "status", "embed_seconds", "score_seconds", "peak_memory_mb"]])
        print("recall {:.3f}, in {:.0f} s".format(*in_new_process(recall, file)), flush=True)
