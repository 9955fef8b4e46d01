"""What runs in a Ray worker: one stage, measured, with its failure caught and described."""

import errno
import hashlib
import importlib.metadata
import io
import os
import platform
import re
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import ray

from scsweep.errors import DatasetError, EmbeddingError, NotApplicable, ProgramError
from scsweep.orchestrator.planning.resources import Cause, usable
from scsweep.tasks.embed.external.job import embed_by_program
from scsweep.tasks.embed.stage import embed
from scsweep.tasks.pipeline import PrepareOrder, prepare_file
from scsweep.tasks.prepare.recipe import Scoring
from scsweep.tasks.score.inputs import Evidence, ScoreInput
from scsweep.tasks.score.registry import SUITES
from scsweep.tasks.score.stage import score
from scsweep.version import __version__

_KEPT_OUTPUT = 4000
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "torch", "torch-geometric", "openTSNE", "leidenalg", "igraph")
_GPU_EXHAUSTED = re.compile(r"(CUDA|HIP)( error:)? out of memory|CU\w+_ALLOC_FAILED|RESOURCE_EXHAUSTED: Out of memory")
_HOST_EXHAUSTED = re.compile(r"can't allocate memory|std::bad_alloc|cannot allocate vector|(?<!OutOf)MemoryError\b")


@dataclass(frozen=True)
class Outcome:
    info: dict[str, Any]
    value: Any = None
    failure: str | None = None
    traceback: str = ""
    cause: Cause = "error"
    skipped: str | None = None


Outcomes = dict[str, Outcome]
"""By suite for a score task, and under "" for the others."""


def work(driver_code: str, stage: Callable[..., Iterator[Any]], *args: Any) -> Iterator[Any]:
    """Run a stage on CPUs. Yields where it has started, then its `Outcomes`, then any objects that it keeps."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray leaves GPUs visible to tasks that hold no share of one.
    yield _whereabouts()
    yield from stage(driver_code, *args)


class GpuWorker:
    """An actor, since a process that has started CUDA keeps its card for life."""

    def __init__(self, share: float) -> None:
        self._share = share

    def work(self, driver_code: str, stage: Callable[..., Iterator[Any]], *args: Any) -> Iterator[Any]:
        yield _whereabouts()
        from torch import cuda

        if stage is not running_program and cuda.is_available():  # A program has a CUDA context of its own.
            cuda.set_per_process_memory_fraction(usable(self._share))
        (outcomes,) = stage(driver_code, *args)
        outcome = outcomes[""]
        if cuda.is_initialized() and not outcome.failure:
            if peak := cuda.max_memory_allocated():
                outcome.info.update(device=cuda.get_device_name(), peak_gpu_memory_mb=peak / 2**20)
            cuda.empty_cache()
            cuda.reset_peak_memory_stats()
        yield outcomes


def preparing(driver_code: str, order: PrepareOrder) -> Iterator[Any]:
    """The matrices and the evidence are objects of their own, so that each goes only to the tasks that read it."""
    outcome = measured(driver_code, prepare_file, order)
    if outcome.failure:
        yield {"": outcome}
    else:
        prepared, evidence, tables, summary = outcome.value
        yield {"": Outcome(outcome.info | summary, tables)}
        yield prepared
        yield evidence


def embedding(driver_code: str, *args: Any) -> Iterator[Outcomes]:
    yield {"": measured(driver_code, embed, *args)}


def running_program(driver_code: str, *args: Any) -> Iterator[Outcomes]:
    outcome = measured(driver_code, embed_by_program, *args)
    if outcome.value:
        (embedded, facts), info = outcome.value, outcome.info
        info["seconds"] -= facts["setup_seconds"]
        info["peak_memory_mb"] += facts.pop("program_memory_mb")
        outcome = Outcome(info | facts, embedded)
    yield {"": outcome}


def scoring(
    driver_code: str,
    subject: ScoreInput,
    evidence: dict[str | None, Evidence] | None,
    batch_key: str | None,
    suites: list[str],
    settings: Scoring,
) -> Iterator[Outcomes]:
    """Each suite succeeds or fails alone."""
    if evidence is not None:
        subject = replace(subject, evidence=evidence[batch_key])
    yield {name: measured(driver_code, score, subject, SUITES[name], settings) for name in suites}


def _whereabouts() -> dict[str, Any]:
    return {"node": ray.get_runtime_context().get_node_id(), "pid": os.getpid(), "started": time.time()}


def measured(driver_code: str, function: Callable[..., Any], *args: Any) -> Outcome:
    info: dict[str, Any] = {"started": time.time(), **_provenance()}
    if driver_code != code_digest():
        return Outcome(info, failure="This worker's scsweep differs from the driver's. Install the same one on both.")
    output, start = io.StringIO(), time.perf_counter()
    try:
        with _peak_memory(info), redirect_stdout(output), redirect_stderr(output):
            return Outcome(info, function(*args))
    except NotApplicable as reason:
        return Outcome(info, skipped=str(reason) or "the method does not apply")
    except (DatasetError, EmbeddingError) as error:
        return Outcome(info, failure=str(error))
    except ProgramError as error:
        cause: Cause = "time" if error.overdue else "crash" if error.killed else cause_of(error)
        return Outcome(info, None, str(error), f"Log:\n{error.log}" if error.log else "", cause)
    except (Exception, SystemExit) as error:
        printed = f"\nOutput:\n{output.getvalue()[-_KEPT_OUTPUT:]}" if output.tell() else ""
        return Outcome(
            info, None, f"{type(error).__name__}: {error}", traceback.format_exc() + printed, cause_of(error)
        )
    finally:
        info["seconds"] = time.perf_counter() - start


def cause_of(error: BaseException) -> Cause:
    """Libraries often wrap the error that says that memory ran out."""
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in seen:
        kind = type(link)
        if _HOST_EXHAUSTED.search(str(link)):
            return "memory"
        if _GPU_EXHAUSTED.search(str(link)) or (
            kind.__name__ == "OutOfMemoryError" and kind.__module__.startswith(("torch", "cupy"))
        ):
            return "gpu_memory"
        if isinstance(link, MemoryError) or (isinstance(link, OSError) and link.errno == errno.ENOMEM):
            return "memory"
        seen.append(link)
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return "error"


@contextmanager
def _peak_memory(info: dict[str, Any]) -> Iterator[None]:
    """Sampled, because the kernel's own peak covers the whole life of a warm worker."""
    process, stop = psutil.Process(), threading.Event()

    def sample() -> None:
        info["peak_memory_mb"] = max(info.get("peak_memory_mb", 0), process.memory_info().rss / 2**20)

    def watch() -> None:
        while not stop.wait(0.05):
            sample()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
        sample()


@cache
def code_digest() -> str:
    """Of the code that workers run, so that none stores another version's results under our keys."""
    root, folders = Path(__file__).parents[2], ("cohort", "methods", "orchestrator", "tasks")
    files = sorted(path for folder in folders for path in (root / folder).rglob("*.py"))
    return hashlib.sha256("".join(path.read_text(encoding="utf-8") for path in files).encode()).hexdigest()[:12]


@cache
def _provenance() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "scsweep_version": f"{__version__}+{code_digest()}",
        "python": platform.python_version(),
        "libraries": {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "cpu": models[0] if models else platform.machine(),
        "device": "cpu",
    }
