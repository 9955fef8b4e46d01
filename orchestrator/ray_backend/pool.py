"""The Ray actors that hold GPU shares."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray

from scsweep.orchestrator.planning.requests import Request

from . import compat
from .worker import GpuWorker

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
        same_share = self.request.cpus == request.cpus and self.request.gpu_share == request.gpu_share
        is_fresh_enough = not (request.fresh and self.used)
        return same_share and is_fresh_enough and self.request.memory_gb >= request.memory_gb


class GpuPool:
    def __init__(self, options_for: Callable[[Request], dict[str, Any]]) -> None:
        """`options_for` gives Ray's options for a new process with that request."""
        self._options_for = options_for
        self._actor_class = ray.remote(GpuWorker)
        self._starting: list[Actor] = []
        self._idle: list[Actor] = []
        self._n_busy = 0

    @property
    def awaited(self) -> list[ray.ObjectRef]:
        return [actor.ready for actor in self._starting]

    def notice_started(self) -> None:
        """An actor that died on starting counts too. It fails its first job, which records why."""
        for actor in list(self._starting):
            ready, _ = ray.wait([actor.ready], timeout=0)
            if ready:
                self._starting.remove(actor)
                self._set_idle(actor)

    def reserve(self, request: Request, n_queued: int) -> bool:
        """Whether an idle actor serves the request. If none does, others make room and more are started."""
        if any(actor.serves(request) for actor in self._idle):
            return True
        self._end(lambda actor: not actor.serves(request))
        # Those that find no room wait in Ray, which is what makes an autoscaler add nodes.
        while len(self._starting) < min(n_queued, max(_FIRST_ACTORS, self._n_busy)):
            # Its first thread reserves no CPU, so that scoring never waits for training to end.
            options = self._options_for(request) | {"num_cpus": request.cpus - 1, "num_gpus": request.gpu_share}
            handle = self._actor_class.options(**options).remote()
            self._starting.append(Actor(handle, request, compat.when_ready(handle)))
        return False

    def take(self, request: Request) -> Actor:
        actor = next(actor for actor in self._idle if actor.serves(request))
        self._idle.remove(actor)
        self._n_busy += 1
        actor.used = True
        return actor

    def give_back(self, actor: Actor, *, reusable: bool) -> None:
        self._n_busy -= 1
        if reusable:
            self._set_idle(actor)
        else:
            ray.kill(actor.handle)

    def shrink(self, *, fully: bool) -> None:
        stale = time.monotonic() - _IDLE_SECONDS
        self._end(lambda actor: fully or actor in self._starting or actor.idle_since < stale)

    def _set_idle(self, actor: Actor) -> None:
        actor.idle_since = time.monotonic()
        self._idle.append(actor)

    def _end(self, is_unwanted: Callable[[Actor], bool]) -> None:
        for actors in (self._idle, self._starting):
            for actor in list(filter(is_unwanted, actors)):
                actors.remove(actor)
                ray.kill(actor.handle)
