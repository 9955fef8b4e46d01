"""Time the autoencoders on a GPU, on simulated arrays: steps beside the plain loop, and runs that share the card.

python -m benchmarks.gpu [steps] [sharing]
"""

import multiprocessing
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import cache, partial
from threading import Barrier

import torch

from benchmarks import plain_model
from benchmarks.autoencoders import AUTOENCODERS, Parts, parts_of, simulated
from benchmarks.timing import alternating, pin_this_process, timed
from scsweep.methods.builtin.torch_state import reproducible
from scsweep.methods.builtin.vgae import training
from scsweep.methods.builtin.vgae.model import Autoencoder

MODELS = ("couvae", "ccvgae", "ccvgae-genes")
SIZES = (3000, 100_000)
SHARED = (("couvae", 3000), ("ccvgae", 3000), ("ccvgae", 50_000))
PROCESSES = (1, 2, 4, 8)
STEPS = 200
_GB = 1e9


def ours(parts: Parts, device: str, steps: int) -> None:
    x, sampler, architecture, weights = parts
    with reproducible(0, device):
        model = Autoencoder(x.shape[1], architecture).to(device)
        training.train(training.Learner(model, weights, x.shape[0], 1e-4), x, sampler, steps // 10, 10)


def plain(parts: Parts, x: torch.Tensor, edges: list[torch.Tensor], steps: int) -> None:
    model = plain_model.PlainModel(parts.architecture.encoder, x.shape[1], parts.architecture.negative_binomial)
    plain_model.train(model.cuda(), x, edges, steps)
    torch.cuda.synchronize()


def step_milliseconds(loop: Callable[[int], None], steps: int) -> float:
    """A loop of 10 steps is subtracted, which leaves out the set-up."""
    loop(10)
    short, long = alternating([partial(loop, 10), partial(loop, steps + 10)], repeats=3)
    return 1000 * (long - short) / steps


def compare_steps(name: str, n_cells: int) -> None:
    parts = parts_of(name, simulated(name, n_cells)[0])
    # Copying the input to the card would add more noise than the short loops can bear.
    on_card = parts._replace(x=training._dense_on("cuda", parts.x))
    edges = plain_model.edges_on("cuda", parts.sampler.graph)
    slow = step_milliseconds(partial(plain, parts, on_card.x, edges), STEPS)
    fast = step_milliseconds(partial(ours, on_card, "cuda"), STEPS)
    times = f"plain {slow:5.2f} ms  scsweep {fast:5.2f} ms"
    print(f"step of {name:12} {n_cells:7,} cells  {times}  {slow / fast:4.1f}×", flush=True)


_input = cache(simulated)


def _warm_up(everyone: Barrier) -> None:
    warnings.simplefilter("ignore")
    for name, n_cells in SHARED:
        AUTOENCODERS[name](_input(name, n_cells)[0], seed=0, epochs=1, device="cuda")
    everyone.wait(timeout=300)


def _whole_run(name: str, n_cells: int, device: str, seed: int) -> float:
    """With default settings, from building the graph to the embedding. Gives the most GB that torch held."""
    torch.cuda.reset_peak_memory_stats()
    AUTOENCODERS[name](_input(name, n_cells)[0], seed=seed, device=device)
    return torch.cuda.max_memory_reserved() / _GB


def _share(pool: Executor, name: str, n_cells: int, n_processes: int) -> None:
    peaks: list[float] = []
    seconds = timed(lambda: peaks.extend(pool.map(partial(_whole_run, name, n_cells, "cuda"), range(n_processes))))
    print(
        f"{name:7} {n_cells:7,} cells  {n_processes} at once  {seconds:5.1f} s  "
        f"{60 * n_processes / seconds:5.1f} runs a minute  torch holds {max(peaks):.2f} GB each",
        flush=True,
    )


def compare_sharing() -> None:
    """Warm processes, as a sweep's GPU workers are. Those that have no run stay idle."""
    spawn = multiprocessing.get_context("spawn")
    most = max(PROCESSES)
    free_before, _ = torch.cuda.mem_get_info()
    with ProcessPoolExecutor(most, spawn, _warm_up, (spawn.Barrier(most),)) as pool:
        list(pool.map(abs, range(most)))  # Starts every process.
        free, _ = torch.cuda.mem_get_info()
        print(f"an idle process holds {(free_before - free) / most / _GB:.2f} GB of the card", flush=True)
        for name, n_cells in SHARED:
            for n_processes in PROCESSES:
                _share(pool, name, n_cells, n_processes)
        on_cpu = [pool.submit(timed, partial(_whole_run, *case, "cpu", 0)) for case in SHARED]
        for (name, n_cells), seconds in zip(SHARED, on_cpu, strict=True):
            print(f"{name:7} {n_cells:7,} cells  one CPU core  {seconds.result():5.1f} s", flush=True)


if __name__ == "__main__":
    pin_this_process()
    wanted = sys.argv[1:] or ["steps", "sharing"]
    if set(wanted) - {"steps", "sharing"}:
        sys.exit(__doc__)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    if "steps" in wanted:
        for model_name in MODELS:
            for size in SIZES:
                compare_steps(model_name, size)
    if "sharing" in wanted:
        compare_sharing()
