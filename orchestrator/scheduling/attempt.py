"""One attempt at a task, as the driver follows it."""

import time
from dataclasses import dataclass, field
from typing import Any

import ray
from ray import exceptions

from scsweep.orchestrator.planning.plan import Task
from scsweep.orchestrator.planning.resources import Cause, Request
from scsweep.orchestrator.ray_backend.nodes import Nodes
from scsweep.orchestrator.ray_backend.worker import Outcome, Outcomes


@dataclass(eq=False)
class Attempt:
    task: Task
    request: Request
    grace: float = 0
    """Seconds beyond the time limit."""
    stream: Any = None
    where: dict[str, Any] = field(default_factory=dict)
    """Node, process and time, once the worker has begun."""
    began: float | None = None
    received: list[ray.ObjectRef] = field(default_factory=list)

    def advance(self, nodes: Nodes) -> Outcomes | None:
        """Take the stream's next item, which must be ready. Gives the outcomes once the stream has ended."""
        try:
            if (reference := next(self.stream, None)) is None:
                ray.get(self.stream.completed())  # Raises if an error ended the stream.
                return ray.get(self.received[0])
            if self.began is None:
                self.where, self.began = ray.get(reference), time.monotonic()
            else:
                self.received.append(reference)
        except exceptions.RayError as error:
            return self.failed(*self._explained(error, nodes), str(error))
        return None

    @property
    def overdue(self) -> bool:
        return self.began is not None and time.monotonic() - self.began > self.request.time_limit + self.grace

    def failed(self, cause: Cause, reason: str, traceback: str = "") -> Outcomes:
        info = {"started": time.time()} if self.began is None else {"seconds": time.monotonic() - self.began}
        return dict.fromkeys(self.task.suites or [""], Outcome(info, None, reason, traceback, cause))

    def _explained(self, error: Exception, nodes: Nodes) -> tuple[Cause, str]:
        inner = error.cause if isinstance(error, exceptions.RayTaskError) else error
        if isinstance(inner, exceptions.OutOfMemoryError):
            return "memory", "Ray ended the worker because its node was running out of memory."
        if isinstance(inner, exceptions.RuntimeEnvSetupError):
            return "error", "Ray could not set up the worker's environment."
        if isinstance(inner, exceptions.RayError) and not isinstance(inner, exceptions.RaySystemError):
            died = isinstance(inner, exceptions.WorkerCrashedError | exceptions.RayActorError)
            if died and (not self.where or nodes.is_alive(self.where["node"])):
                return "crash", "The worker process died: it crashed, or was killed for its memory."
            return "lost", f"The worker's node was lost ({type(inner).__name__})."
        last_line = str(inner).strip().rpartition("\n")[2]
        return "error", f"The worker could not load the task ({last_line}). Install the driver's scsweep on every node."
