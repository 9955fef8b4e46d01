"""The memory of a sweep whose method gives 700,000 × 3,072 numbers: storing and scoring, and then resuming.

python -m benchmarks.wide DIR [CELLS]

The cells are simulated and have few genes, so that the embedding is what counts. Memory is that of all the sweep's
processes, without the pages of files, which the system drops when it needs room. It takes 30 GB of disk.
"""

import shutil
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.atlas import watched
from benchmarks.timing import SCSWEEP

WIDTH = 3072
_GENES = 200
_TYPES = 8
_METHOD = f"""
import numpy as np


def wide(data, *, seed):
    directions = np.random.default_rng(seed).standard_normal((data.X.shape[1], {WIDTH}), np.float32)
    return data.X.astype(np.float32) @ directions
"""


def write_cells(path: Path, n_cells: int) -> None:
    rng = np.random.default_rng(0)
    types = rng.integers(_TYPES, size=n_cells)
    rates = rng.lognormal(-2, 1, (_TYPES, _GENES))
    counts = sparse.vstack([sparse.csr_matrix(rng.poisson(rates[part])) for part in np.array_split(types, 20)])
    obs = pd.DataFrame({"cell_type": types.astype(str)}, [f"cell{number}" for number in range(n_cells)])
    var = pd.DataFrame(index=[f"GENE{number}" for number in range(_GENES)])
    anndata.AnnData(counts.astype(np.float32), obs, var).write_h5ad(path)


def main(folder: Path, n_cells: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_cells(folder / "cells.h5ad", n_cells)
    (folder / "wide_method.py").write_text(_METHOD)
    shutil.rmtree(folder / "sweep", ignore_errors=True)
    command = [*SCSWEEP, "run", folder / "cells.h5ad", "--methods", f"{folder}/wide_method.py:wide"]
    command += ["--no-controls", "--set", "min_features=1", "--out", folder / "sweep"]
    print(f"one copy: {n_cells * WIDTH * 4 / 1e9:.1f} GB")
    steps = {
        "embed, store and score": "score",
        "resume with another suite": "score,held_out",
        "resume": "score,held_out",
    }
    for name, suites in steps.items():
        seconds, gb = watched([*command, "--suites", suites], ("Pss_Anon", "Pss_Shmem"))
        print(f"{name}: {seconds:.0f} s, {gb:.1f} GB", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]) if sys.argv[2:] else 700_000)
