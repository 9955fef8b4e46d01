"""Time a training step of each encoder beside a plain PyTorch Geometric loop of the same model, on one thread.

python -m benchmarks.training [COUNTS.h5ad | PCS.npy] [--encoders gat,gcn]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import plain_model
from benchmarks.timing import alternating, pin_this_process
from scsweep.methods.builtin.encoders import ENCODERS
from scsweep.methods.contract import Data
from scsweep.methods.groups import BUILTIN

STEPS = 200


def components(path: Path | None) -> np.ndarray:
    """Of at most 3,000 cells."""
    if path is not None and path.suffix == ".npy":
        return np.load(path)[:3000]
    from benchmarks.scoring import leading_components

    return leading_components(path, 50)


def ours(encoder: str, pcs: np.ndarray, steps: int) -> np.ndarray:
    return BUILTIN["ccvgae"](
        Data(pcs, pcs, "rna", np.array([])), seed=0, encoder=encoder, epochs=steps // 10, device="cpu"
    )


def plain(encoder: str, pcs: np.ndarray, steps: int) -> np.ndarray:
    return plain_model.fit_transform(encoder, pcs, Data(pcs, pcs, "rna", np.array([])).graph, steps, 0)


def compare_steps(pcs: np.ndarray, encoders: list[str]) -> None:
    """A run of 10 steps is subtracted, which leaves out the graph, the set-up and the final pass."""
    for encoder in encoders:
        runs: list[Callable[[], Any]] = [
            partial(way, encoder, pcs, n) for way in (plain, ours) for n in (10, STEPS + 10)
        ]
        runs[0](), runs[2]()
        seconds = alternating(runs, repeats=3)
        slow, fast = (1000 * (seconds[i + 1] - seconds[i]) / STEPS for i in (0, 2))
        print(f"step of {encoder:12} plain {slow:6.2f} ms  scsweep {fast:5.2f} ms  {slow / fast:4.1f}×", flush=True)


if __name__ == "__main__":
    pin_this_process()
    parser = argparse.ArgumentParser()
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--encoders", default=",".join(ENCODERS))
    given = parser.parse_args()
    points = components(given.file)
    compare_steps(points, given.encoders.split(","))
