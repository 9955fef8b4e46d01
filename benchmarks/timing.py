"""What the benchmarks share: one thread, runs that take turns, and the peak memory of a new process."""

import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from scsweep.util.threads import WORKER_ENVIRONMENT

SCSWEEP = [sys.executable, "-P", "-m", "scsweep"]


def pin_this_process() -> None:
    """Start again as a sweep's worker would, if this process was not. Both sides of a comparison then run so."""
    warnings.simplefilter("ignore")
    if not WORKER_ENVIRONMENT.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | WORKER_ENVIRONMENT)


def timed(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def alternating(runs: Sequence[Callable[[], Any]], repeats: int) -> list[float]:
    """The median seconds of each."""
    return list(map(median, zip(*([timed(run) for run in runs] for _ in range(repeats)), strict=True)))


def peak_gb() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), warnings.simplefilter, ("ignore",)) as pool:
        return pool.submit(function, *args).result()
