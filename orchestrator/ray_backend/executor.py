"""Running jobs on Ray: CPU work as tasks on warm workers, and GPU work on actors that hold a share."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from scsweep.orchestrator.execution.interface import (
    Cluster,
    Died,
    Event,
    Executor,
    Failure,
    Finished,
    Job,
    JobResult,
    Started,
    WorkerContext,
)
from scsweep.orchestrator.execution.provenance import code_digest
from scsweep.orchestrator.planning.requests import Request
from scsweep.util.threads import thread_variables

from . import IN_A_RAY_JOB
from .connect import connected
from .nodes import Nodes
from .pool import Actor, GpuPool
from .worker import Call, Report, run_on_cpus


@contextmanager
def ray_executor(address: str | None, workers: int | None) -> Iterator[RayExecutor]:
    """On the cluster at `address`, the one that this process is on already, or else a private Ray."""
    if IN_A_RAY_JOB in os.environ and not ray.is_initialized():
        address = address or "auto"
    joined = bool(address) or ray.is_initialized()
    with connected(address, workers) as environment:
        yield RayExecutor(environment, Nodes(joined=joined))


@dataclass
class _Submitted:
    job: Job
    actor: Actor | None
    node: str | None = None
    """Known once the job has begun."""
    items: list[ray.ObjectRef] = field(default_factory=list)
    """What its stream has given since."""


class RayExecutor(Executor):
    embed_grace_seconds = 600  # To import libraries, and to copy the data and the embedding.

    def __init__(self, environment: dict[str, str], nodes: Nodes) -> None:
        self._environment = environment
        self._nodes = nodes
        self._context = WorkerContext(code_digest())
        # The scheduler owns retries.
        self._warm_task = ray.remote(max_retries=0)(run_on_cpus)
        self._single_use_task = ray.remote(max_retries=0, max_calls=1)(run_on_cpus)
        self._cached_cpu_task = lru_cache(256)(self._cpu_task)
        self._pool = GpuPool(partial(self._options, new_process=True))
        self._by_stream: dict[Any, _Submitted] = {}

    def cluster(self) -> Cluster:
        return self._nodes.cluster()

    def reserve_gpu_worker(self, request: Request, n_queued: int) -> bool:
        return self._pool.reserve(request, n_queued)

    def release_gpu_workers(self, *, more_to_come: bool) -> None:
        self._pool.shrink(fully=not more_to_come)

    def submit(self, job: Job) -> None:
        request = job.request
        call = Call(job.function, self._context, job.arguments, list(job.inputs))
        actor = None
        if request.gpu_share:
            actor = self._pool.take(request)
            stream = actor.handle.run.remote(call, *job.inputs.values())
        else:
            if job.starts_own_process:
                request = request._replace(fresh=False)
            configure = self._cpu_task if request.fresh else self._cached_cpu_task
            stream = configure(request, on_driver_node=job.on_driver_node).remote(call, *job.inputs.values())
        self._by_stream[stream] = _Submitted(job, actor)

    def wait(self, seconds: float) -> list[Event]:
        if awaited := [*self._by_stream, *self._pool.awaited]:
            ray.wait(awaited, timeout=seconds, fetch_local=False)
        self._pool.notice_started()
        events = []
        streams = list(self._by_stream)
        while ready := _with_an_item(streams):
            events += [event for stream in ready if (event := self._read_item(stream))]
            streams = [stream for stream in ready if stream in self._by_stream]
        return events

    def cancel(self, job: Job) -> None:
        for stream, submitted in list(self._by_stream.items()):
            if submitted.job is job:
                if submitted.actor is None:
                    ray.cancel(stream, force=True)
                self._close(stream, succeeded=False)

    def _cpu_task(self, request: Request, *, on_driver_node: bool) -> Any:
        options = self._options(request, new_process=request.fresh)
        if on_driver_node:
            cluster = self.cluster()
            # A head that offers no CPUs still reads the files.
            options["num_cpus"] = min(request.cpus, cluster.nodes[cluster.driver_node].cpus)
            options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(cluster.driver_node, soft=False)
        task = self._single_use_task if request.fresh else self._warm_task
        return task.options(**options)

    def _options(self, request: Request, *, new_process: bool) -> dict[str, Any]:
        variables = self._environment | thread_variables(request.cpus)
        if new_process:  # Ray reuses a worker only for an equal environment.
            variables["SCSWEEP_PROCESS"] = uuid.uuid4().hex
        return {
            "num_cpus": request.cpus,
            "memory": int(request.memory_gb * 2**30),
            "runtime_env": {"env_vars": variables},
        }

    def _read_item(self, stream: Any) -> Event | None:
        """Take the stream's next item, which must be ready."""
        submitted = self._by_stream[stream]
        try:
            item = next(stream, None)
            if item is None:
                return self._finished(stream)
            if submitted.node is None:
                where = ray.get(item)
                submitted.node = where["node"]
                return Started(submitted.job, where)
        except exceptions.RayError as error:
            self._close(stream, succeeded=False)
            return Died(submitted.job, self._explain(error, submitted.node))
        submitted.items.append(item)
        return None

    def _finished(self, stream: Any) -> Finished:
        ray.get(stream.completed())  # Raises if the worker was lost.
        submitted = self._by_stream[stream]
        *kept, last = submitted.items
        report: Report = ray.get(last)  # Raises if an exception ended the stream.
        self._close(stream, succeeded=not any(outcome.failure for outcome in report.outcomes.values()))
        return Finished(submitted.job, JobResult(report.outcomes, dict(zip(report.kept_names, kept, strict=True))))

    def _close(self, stream: Any, *, succeeded: bool) -> None:
        if actor := self._by_stream.pop(stream).actor:
            self._pool.give_back(actor, reusable=succeeded)

    def _explain(self, error: Exception, node: str | None) -> Failure:
        inner = error.cause if isinstance(error, exceptions.RayTaskError) else error
        details = str(error)
        if isinstance(inner, exceptions.OutOfMemoryError):
            return Failure("memory", "Ray ended the worker because its node was running out of memory.", details)
        if isinstance(inner, exceptions.RuntimeEnvSetupError):
            return Failure("error", "Ray could not set up the worker's environment.", details, unmeasured=True)
        if isinstance(inner, exceptions.RayError) and not isinstance(inner, exceptions.RaySystemError):
            process_died = isinstance(inner, exceptions.WorkerCrashedError | exceptions.RayActorError)
            if process_died and (node is None or self._nodes.is_alive(node)):
                return Failure("crash", "The worker process died: it crashed, or was killed for its memory.", details)
            return Failure("lost", f"The worker's node was lost ({type(inner).__name__}).", details)
        last_line = str(inner).strip().rpartition("\n")[2]
        reason = f"The worker could not load the task ({last_line}). Install the driver's scsweep on every node."
        return Failure("error", reason, details, unmeasured=True)


def _with_an_item(streams: list[Any]) -> list[Any]:
    if not streams:
        return []
    ready, _ = ray.wait(streams, num_returns=len(streams), timeout=0, fetch_local=False)
    return ready
