"""Time and peak memory of every built-in method on simulated cells, on one thread.

python -m benchmarks.methods DIR [--cells 3000,30000] [--epochs N] [METHOD ...]

Each method has a new process, and is warmed on 300 cells for one epoch. Programs are left out.
"""

import argparse
import logging
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.simulated import simulated_file
from benchmarks.timing import in_new_process, peak_gb, pin_this_process, timed
from scsweep.methods.arguments import resolve_settings
from scsweep.methods.groups import BUILTIN
from scsweep.methods.program import Program
from scsweep.methods.shipping.bundle import pack
from scsweep.tasks.embed.stage import embed


def prepared_file(folder: Path, modality: str, n_cells: int) -> Path:
    from scsweep.cohort.readers.h5ad import read_counts
    from scsweep.tasks.prepare.recipe import Recipe
    from scsweep.tasks.prepare.stage import prepare

    if not (target := folder / f"prepared_{modality}_{n_cells}.pickle").exists():
        counts = read_counts(simulated_file(folder, modality, n_cells), modality)
        target.write_bytes(pickle.dumps(prepare(counts, modality, Recipe().for_modality(modality))))
    return target


def measure(name: str, sources: list[Path], epochs: int | None) -> str:
    def run(prepared: object, settings: dict[str, int]) -> float:
        packed = pack(BUILTIN[name], resolve_settings(BUILTIN[name], settings))
        return timed(lambda: embed(prepared, np.arange(len(prepared.cells)) % 4, packed, 0))

    logging.disable(logging.INFO)
    line = ""
    for source in sources:
        with source.open("rb") as file:
            prepared = pickle.load(file)
        if not line:
            by_cell = ("cells", "counts", "lognorm", "pcs", "depth")
            run(replace(prepared, **{part: getattr(prepared, part)[:300] for part in by_cell}), {"epochs": 1})
        seconds = run(prepared, {"epochs": epochs} if epochs else {})
        line += f"  {len(prepared.cells):,} cells {seconds:6.1f} s {peak_gb():5.2f} GB"
    return line


if __name__ == "__main__":
    pin_this_process()
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("methods", nargs="*")
    parser.add_argument("--cells", default="3000,30000")
    parser.add_argument("--epochs", type=int)
    given = parser.parse_intermixed_args()
    for name in given.methods or [name for name, m in BUILTIN.items() if not isinstance(m.function, Program)]:
        method = BUILTIN[name]
        # Components have the same shape in both modalities; the other inputs do not.
        for modality in [max(method.modalities)] if method.input == "pcs" else sorted(method.modalities):
            files = [in_new_process(prepared_file, given.folder, modality, int(n)) for n in given.cells.split(",")]
            print(f"{name:20} {modality:5}{in_new_process(measure, name, files, given.epochs)}", flush=True)
