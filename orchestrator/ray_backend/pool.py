"""Sending work to Ray: CPU work as tasks on warm workers, and GPU work to actors that hold a share."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from scsweep.orchestrator.planning.resources import Request
from scsweep.util.threads import thread_variables

from . import worker
from .nodes import Nodes

# Long enough to bridge the preparing of a dataset; an idle actor keeps its memory and its node.
_IDLE_SECONDS = 30
_FIRST_ACTORS = 4


@dataclass(eq=False)
class Actor:
    handle: Any
    request: Request
    ready: ray.ObjectRef
    used: bool = False
    idle_since: float = 0

    def serves(self, request: Request) -> bool:
        same = (self.request.cpus, self.request.gpu_share) == (request.cpus, request.gpu_share)
        return same and self.request.memory_gb >= request.memory_gb and not (request.fresh and self.used)


class Pool:
    def __init__(self, environment: dict[str, str], nodes: Nodes) -> None:
        self._environment, self._nodes, self._code = environment, nodes, worker.code_digest()
        # The driver owns retries.
        self._warm = ray.remote(max_retries=0)(worker.work)
        self._cold = ray.remote(max_retries=0, max_calls=1)(worker.work)
        self._configured = lru_cache(256)(self._configure)
        self._gpu_worker = ray.remote(worker.GpuWorker)
        self._starting: list[Actor] = []
        self._idle: list[Actor] = []
        self._busy: dict[Any, Actor] = {}

    def submit(self, request: Request, function: Callable[..., Any], *args: Any, at_home: bool = False) -> Any:
        """A stream of what `worker.work` yields. A GPU request needs `has_actor` to hold."""
        if request.gpu_share:
            actor = next(actor for actor in self._idle if actor.serves(request))
            self._idle.remove(actor)
            stream, actor.used = actor.handle.work.remote(self._code, function, *args), True
            self._busy[stream] = actor
            return stream
        configure = self._configure if request.fresh else self._configured
        return configure(request, at_home).remote(self._code, function, *args)

    def _configure(self, request: Request, at_home: bool) -> Any:
        options = self._options(request, new_process=request.fresh)
        if at_home:
            # A head that offers no CPUs still reads the files.
            options["num_cpus"] = min(request.cpus, self._nodes.home.cpus)
            options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(self._nodes.home_id, soft=False)
        return (self._cold if request.fresh else self._warm).options(**options)

    def _options(self, request: Request, *, new_process: bool) -> dict[str, Any]:
        variables = self._environment | thread_variables(request.cpus)
        if new_process:  # Ray reuses a worker only for an equal environment.
            variables["SCSWEEP_PROCESS"] = uuid.uuid4().hex
        return {
            "num_cpus": request.cpus,
            "memory": int(request.memory_gb * 2**30),
            "runtime_env": {"env_vars": variables},
        }

    @property
    def n_on_gpus(self) -> int:
        return len(self._busy)

    @property
    def awaited(self) -> list[ray.ObjectRef]:
        return [actor.ready for actor in self._starting]

    def notice_started(self) -> None:
        for actor in [actor for actor in self._starting if ray.wait([actor.ready], timeout=0)[0]]:
            # One that died on starting fails its first task, which records why.
            self._starting.remove(actor)
            self._idle.append(actor)
            actor.idle_since = time.monotonic()

    def has_actor(self, request: Request, n_queued: int) -> bool:
        """Whether an idle actor serves the request. If none does, others make room and more are started."""
        if any(actor.serves(request) for actor in self._idle):
            return True
        self._end(lambda actor: not actor.serves(request))
        # Those that find no room wait in Ray, which is what makes an autoscaler add nodes.
        while len(self._starting) < min(n_queued, max(_FIRST_ACTORS, len(self._busy))):
            # Its first thread reserves no CPU, so that scoring never waits for training to end.
            options = self._options(request, new_process=True) | {"num_cpus": request.cpus - 1}
            handle = self._gpu_worker.options(num_gpus=request.gpu_share, **options).remote(request.gpu_share)
            self._starting.append(Actor(handle, request, handle.__ray_ready__.remote()))
        return False

    def shrink(self, *, fully: bool) -> None:
        """For when no GPU work is queued."""
        stale = time.monotonic() - _IDLE_SECONDS
        self._end(lambda actor: fully or actor in self._starting or actor.idle_since < stale)

    def _end(self, unwanted: Callable[[Actor], bool]) -> None:
        for actors in (self._idle, self._starting):
            for actor in list(filter(unwanted, actors)):
                actors.remove(actor)
                ray.kill(actor.handle)

    def release(self, stream: Any, *, failed: bool) -> None:
        if (actor := self._busy.pop(stream, None)) is None:
            return
        if failed:  # A CUDA error can spoil the process.
            ray.kill(actor.handle)
        else:
            actor.idle_since = time.monotonic()
            self._idle.append(actor)

    def cancel(self, stream: Any) -> None:
        if stream in self._busy:
            self.release(stream, failed=True)
        else:
            ray.cancel(stream, force=True)
