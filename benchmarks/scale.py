"""Peak memory and time of every built-in method on 100,000 simulated cells, on a short schedule.

python -m benchmarks.scale OUT_DIR [METHOD ...]

Each method runs on one thread in a new process, whose whole peak is measured.
"""

import multiprocessing
import os
import pickle
import sys
import time
from pathlib import Path

from scsweep.methods.builtin import BUILTIN
from scsweep.tasks.threads import WORKER_ENVIRONMENT

N_CELLS, CHUNK = 100_000, 5000


def prepare_simulated(modality: str, target: Path) -> None:
    import numpy as np
    from scipy import sparse

    from scsweep.cohort.counts import Counts
    from scsweep.tasks.prepare import prepare
    from scsweep.tasks.settings import Recipe

    # Enough features that the default 2,000 genes or 25,000 peaks are selected.
    n_features, rng = 5000 if modality == "rna" else 32_000, np.random.default_rng(0)
    profiles = rng.lognormal(0, 1, n_features) * rng.lognormal(0, 0.7, (20, n_features))
    profiles /= profiles.sum(axis=1, keepdims=True)
    blocks = []
    for profile in profiles:
        hits = rng.choice(n_features, (CHUNK, 1200), p=profile)
        block = sparse.csr_matrix(
            (np.ones(hits.size, np.float32), hits.ravel(), np.arange(CHUNK + 1) * 1200), (CHUNK, n_features)
        )
        block.sum_duplicates()
        blocks.append(block)
    none = np.zeros(n_features, bool)
    counts = Counts(sparse.vstack(blocks, "csr"), np.arange(n_features).astype(str), none, "X", none)
    target.write_bytes(pickle.dumps(prepare(counts, modality, Recipe().for_modality(modality))))


def measure(name: str, source: Path) -> None:
    import logging
    import warnings

    import numpy as np

    from scsweep.methods.packing import pack
    from scsweep.methods.settings import resolve_settings
    from scsweep.tasks.embed import embed

    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    with source.open("rb") as file:
        prepared = pickle.load(file)
    method, start = BUILTIN[name], time.perf_counter()
    batches = (np.arange(len(prepared.cells)) % 4).astype(str)
    z = embed(prepared, batches, pack(method, resolve_settings(method, {"epochs": 1})), 0).array
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    print(
        f"{name:20} {prepared.modality:5} {z.shape} {peak / 1e9:5.2f} GB {time.perf_counter() - start:6.1f} s",
        flush=True,
    )


def in_new_process(function: object, *args: object) -> None:
    process = multiprocessing.get_context("spawn").Process(target=function, args=args)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"{args[0]} failed")


if __name__ == "__main__":
    os.environ.update(WORKER_ENVIRONMENT)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or BUILTIN:
        method = BUILTIN[name]
        # Components have the same shape in both modalities; the other inputs do not.
        for modality in [max(method.modalities)] if method.input == "pcs" else sorted(method.modalities):
            source = folder / f"simulated_{modality}.pickle"
            if not source.exists():
                in_new_process(prepare_simulated, modality, source)
            in_new_process(measure, name, source)
