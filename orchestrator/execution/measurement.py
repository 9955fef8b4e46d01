"""Calling one stage, with its time and memory measured and its failure described."""

import errno
import io
import re
import sys
import threading
import time
import traceback
from bdb import BdbQuit
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any

import psutil

from scsweep.errors import DatasetError, EmbeddingError, NotApplicable, ProgramError
from scsweep.tasks.embed.isolation.output import KEPT_BYTES, shortened

from .interface import Cause, Failure, Outcome, WorkerContext
from .provenance import code_digest, provenance

# A finished run's output is repeated in each of its score shards, so less is kept than in a traceback.
_STORED_OUTPUT_BYTES = 8000
_SAMPLE_SECONDS = 0.05
_GPU_EXHAUSTED = re.compile(r"(CUDA|HIP)( error:)? out of memory|CU\w+_ALLOC_FAILED|RESOURCE_EXHAUSTED: Out of memory")
_HOST_EXHAUSTED = re.compile(r"can't allocate memory|std::bad_alloc|cannot allocate vector|(?<!OutOf)MemoryError\b")
_OTHER_CODE = "This worker's scsweep differs from the driver's. Install the same one on both."


def measured(context: WorkerContext, function: Callable[..., Any], *args: Any) -> Outcome:
    """Call a stage in this process, and keep what it prints if it fails."""

    def call() -> Outcome:
        output = io.StringIO()
        with ExitStack() as stack:
            if not context.interactive:
                stack.enter_context(redirect_stdout(output))
                stack.enter_context(redirect_stderr(output))
            with peak_memory() as memory:
                outcome = attempted(partial(function, *args), interactive=context.interactive)
        outcome.info.update(memory)
        return with_output(outcome, output.getvalue()[-KEPT_BYTES:]) if outcome.failure else outcome

    return with_provenance(context, call)


def with_provenance(context: WorkerContext, call: Callable[[], Outcome]) -> Outcome:
    """`call` is made only if this worker has the driver's code."""
    info: dict[str, Any] = {"started": time.time(), **provenance()}
    if context.driver_code != code_digest():
        return Outcome(info, failure=Failure("error", _OTHER_CODE, unmeasured=True))
    outcome = call()
    return replace(outcome, info=info | outcome.info)


def attempted(function: Callable[[], Any], *, interactive: bool) -> Outcome:
    """Its value, skip or failure, with the time that it took and the GPU that it used."""
    info: dict[str, Any] = {}
    start = time.perf_counter()
    try:
        return Outcome(info, function())
    except NotApplicable as reason:
        return Outcome(info, skipped=str(reason) or "the method does not apply")
    except BaseException as error:
        if interactive and _is_debuggers_quit(error):
            raise KeyboardInterrupt from None  # Quitting the debugger stops the sweep, as Ctrl-C does.
        if interactive and not isinstance(error, Exception | SystemExit):
            raise
        return Outcome(info, failure=_failure(error))
    finally:
        info["seconds"] = time.perf_counter() - start
        _note_gpu_use(info)


def _is_debuggers_quit(error: BaseException) -> bool:
    """After `breakpoint()`, pdb quits by exiting."""
    *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
    raised_by_pdb = innermost.f_globals.get("__name__") == "pdb"
    return isinstance(error, BdbQuit) or (isinstance(error, SystemExit) and raised_by_pdb)


def with_output(outcome: Outcome, output: str) -> Outcome:
    if not output:
        return outcome
    outcome.info["output"] = shortened(output, _STORED_OUTPUT_BYTES)
    if failure := outcome.failure:
        return replace(outcome, failure=failure._replace(traceback=f"{failure.traceback}\nOutput:\n{output}".lstrip()))
    return outcome


def _failure(error: BaseException) -> Failure:
    if isinstance(error, DatasetError | EmbeddingError):
        return Failure("error", str(error))
    if isinstance(error, ProgramError):
        return Failure(cause_of(error), str(error), f"Log:\n{error.log}" if error.log else "", error.unmeasured)
    reason = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    return Failure(cause_of(error), reason, traceback.format_exc())


def cause_of(error: BaseException) -> Cause:
    if isinstance(error, ProgramError) and error.overdue:
        return "time"
    if isinstance(error, ProgramError) and error.killed:
        return "crash"
    # Libraries often wrap the error that says that memory ran out.
    for link in _chain(error):
        if _HOST_EXHAUSTED.search(str(link)):
            return "memory"
        if _GPU_EXHAUSTED.search(str(link)) or _is_gpu_memory_error(type(link)):
            return "gpu_memory"
        if isinstance(link, MemoryError) or (isinstance(link, OSError) and link.errno == errno.ENOMEM):
            return "memory"
    return "error"


def _is_gpu_memory_error(kind: type) -> bool:
    return kind.__name__ == "OutOfMemoryError" and kind.__module__.startswith(("torch", "cupy"))


def _chain(error: BaseException) -> list[BaseException]:
    """The error, and those that it was raised from."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ if link.__suppress_context__ else link.__context__
    return chain


def _note_gpu_use(info: dict[str, Any]) -> None:
    cuda = sys.modules.get("torch.cuda")
    if cuda is None or not cuda.is_initialized():
        return
    if peak := cuda.max_memory_allocated():
        info["device"] = cuda.get_device_name()
        info["peak_gpu_memory_mb"] = peak / 2**20
    cuda.reset_peak_memory_stats()


@contextmanager
def peak_memory() -> Iterator[dict[str, float]]:
    """Sampled, because the kernel's own peak covers the whole life of a warm worker."""
    info: dict[str, float] = {}
    process = psutil.Process()
    stop = threading.Event()

    def sample() -> None:
        info["peak_memory_mb"] = max(info.get("peak_memory_mb", 0), process.memory_info().rss / 2**20)

    def watch() -> None:
        while not stop.wait(_SAMPLE_SECONDS):
            sample()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield info
    finally:
        stop.set()
        watcher.join()
        sample()
