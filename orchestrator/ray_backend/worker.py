"""What runs in a Ray worker. A job is a stream, so that the driver learns when and where it has begun."""

import os
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import ray

from scsweep.orchestrator.execution.interface import JobResult, Outcomes, WorkerContext


class Call(NamedTuple):
    """A job without its inputs, which Ray fetches only as arguments of their own."""

    function: Callable[..., JobResult]
    context: WorkerContext
    arguments: Any
    input_names: list[str]


class Report(NamedTuple):
    outcomes: Outcomes
    kept_names: list[str]


def run_on_cpus(call: Call, *inputs: Any) -> Iterator[Any]:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray leaves GPUs visible to tasks that hold no share of one.
    yield _whereabouts()
    yield from _results(call, inputs)


class GpuWorker:
    """An actor, so that it keeps its card and its warm imports. Only the process of each run starts CUDA."""

    def run(self, call: Call, *inputs: Any) -> Iterator[Any]:
        yield _whereabouts()
        yield from _results(call, inputs)


def _whereabouts() -> dict[str, Any]:
    return {"node": ray.get_runtime_context().get_node_id(), "pid": os.getpid(), "started": time.time()}


def _results(call: Call, inputs: tuple[Any, ...]) -> Iterator[Any]:
    """Each kept object as an item of its own, which the driver never fetches, and then the report."""
    granted = ray.get_runtime_context().get_assigned_resources()
    os.environ["SCSWEEP_MEMORY_GB"] = f"{granted.get('memory', 0) / 2**30:g}"
    os.environ["SCSWEEP_GPU_SHARE"] = f"{granted.get('GPU', 0):g}"
    result = call.function(call.context, call.arguments, dict(zip(call.input_names, inputs, strict=True)))
    for kept in result.kept.values():  # noqa: UP028  (Ray calls `send`, which only a generator has.)
        yield kept
    yield Report(result.outcomes, list(result.kept))
