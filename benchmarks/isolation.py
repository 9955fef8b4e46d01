"""What a process of its own costs a run: ``python -m benchmarks.isolation [CELLS]``.

Each method runs on the same simulated cells, in this warm process and in a child of a fork server. Ray takes no part.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import scsweep
from scsweep.cohort.examples import simulate
from scsweep.cohort.readers.h5ad import read_counts
from scsweep.methods.arguments import resolve_settings
from scsweep.methods.groups import BUILTIN
from scsweep.methods.shipping.bundle import pack
from scsweep.orchestrator.execution.function_runs import EmbedArguments, run_isolated
from scsweep.tasks.embed.external.job import Allowance
from scsweep.tasks.embed.stage import embed
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import Prepared, prepare
from scsweep.util.threads import WORKER_ENVIRONMENT

REPEATS = 7


def leading_genes(data: scsweep.Data) -> Any:
    return data.X[:, :10].toarray()


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(prepared: Prepared, method: Any, settings: dict[str, Any]) -> None:
    packed = pack(method, resolve_settings(method, settings))
    arguments = EmbedArguments("", packed, 0, None, Allowance(threads=1, gpu_share=0, seconds=3600, launch_id=""))

    def isolated() -> None:
        outcome = run_isolated(arguments, prepared)
        assert outcome.failure is None, outcome.failure

    def warm() -> None:
        embed(prepared, None, packed, 0)

    first = seconds_of(isolated)
    warm()
    pairs = [(seconds_of(warm), seconds_of(isolated)) for _ in range(REPEATS)]
    here, there = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(f"| {method.name} | {here:.3f} | {there:.3f} | {there - here:.3f} | {first:.1f} |")


def main() -> None:
    n_cells = int(sys.argv[1]) if len(sys.argv) > 1 else 3000
    os.environ.update(WORKER_ENVIRONMENT)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "simulated.h5ad"
        simulate("rna", n_cells, 0).write_h5ad(path)
        prepared = prepare(read_counts(path, "rna"), "rna", Recipe().for_modality("rna"))
    print(f"Seconds a run on {n_cells:,} simulated cells, as the median of {REPEATS}\n")
    print("| Method | In a warm process | Isolated | Added | First run, which may start a server |")
    print("|---|---|---|---|---|")
    measure(prepared, BUILTIN["pca"], {})
    measure(prepared, scsweep.method(leading_genes, input="lognorm"), {})
    measure(prepared, BUILTIN["tsvd"], {})
    measure(prepared, BUILTIN["ccvgae"], {"epochs": 2})


if __name__ == "__main__":
    main()
