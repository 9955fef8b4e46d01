"""Time the 20 metrics beside the plain way: one thread, warm, in one process.

python -m benchmarks.scoring [COUNTS.h5ad ...]

Scores the first 10 components of up to 3,000 cells of each file, or of simulated cells.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import scsweep
from benchmarks import plain
from benchmarks.simulated import simulated_file
from benchmarks.timing import alternating, pin_this_process
from scsweep.cohort.readers.h5ad import read_counts, read_outline
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import prepare


def leading_components(path: Path | None, n: int = 10) -> np.ndarray:
    with tempfile.TemporaryDirectory() as scratch:
        path = path or simulated_file(Path(scratch), "rna", 3000)
        (modality,) = read_outline(path)["modalities"]
        pcs = prepare(read_counts(path, modality), modality, Recipe(min_features=50).for_modality(modality)).pcs
    return np.random.default_rng(0).permutation(pcs[:, :n])[:3000]


def compare(name: str, z: np.ndarray) -> None:
    ways = [plain.all_metrics, partial(scsweep.score, suites="paper")]
    theirs, ours = (way(z) for way in ways)
    slow, fast = alternating([partial(way, z) for way in ways], repeats=2)
    print(f"the 20 metrics of {name}: {len(z)} cells, plain {slow:.2f} s, scsweep {fast:.2f} s, {slow / fast:.1f}×")
    for metric in ("asw", "umap_overall", "tsne_overall", "intrinsic_overall"):
        print(f"  {metric:18} plain {theirs[metric]:.4f}  scsweep {ours[metric]:.4f}", flush=True)


if __name__ == "__main__":
    pin_this_process()
    for file in [*map(Path, sys.argv[1:])] or [None]:
        compare(file.stem if file else "simulated cells", leading_components(file))
