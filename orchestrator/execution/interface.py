"""The interface between the scheduler and whatever runs its jobs: Ray, this process, or a test's fake."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from scsweep.orchestrator.planning.requests import Request
from scsweep.util.urls import without_secrets

Cause = Literal["error", "time", "memory", "gpu_memory", "crash", "lost"]


class Failure(NamedTuple):
    cause: Cause
    reason: str
    traceback: str = ""
    unmeasured: bool = False
    """Whether it says nothing about the method, as when its environment could not be built."""


@dataclass(frozen=True)
class Outcome:
    """A value, a failure or the reason for a skip, with the time and memory that it took."""

    info: dict[str, Any]
    value: Any = None
    failure: Failure | None = None
    skipped: str | None = None

    def __post_init__(self) -> None:
        # Every error's text passes here before it is shown or stored.
        if self.failure:
            object.__setattr__(self, "failure", Failure(*without_secrets(list(self.failure))))
        object.__setattr__(self, "skipped", without_secrets(self.skipped))


Outcomes = dict[str, Outcome]
"""By the key of the shard that each belongs in. A score job has one for each suite."""


class JobResult(NamedTuple):
    outcomes: Outcomes
    kept: Mapping[str, Any] = {}
    """Large objects for later jobs. They stay with the executor, and the scheduler gets only a handle of each."""


class WorkerContext(NamedTuple):
    driver_code: str
    """The digest of the driver's scsweep."""
    interactive: bool = False
    """Whether the job has the user's terminal, so that its output is shown and a debugger works."""


@dataclass(frozen=True, eq=False)
class Job:
    """One call of ``function(context, arguments, inputs)``."""

    function: Callable[[WorkerContext, Any, Mapping[str, Any]], JobResult]
    arguments: Any
    request: Request
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """Handles of what earlier jobs kept. The function gets the objects themselves."""
    on_driver_node: bool = False
    starts_own_process: bool = False
    """Whether its work is done in a new process anyway, so that a warm worker serves a request for a fresh one."""


class Started(NamedTuple):
    job: Job
    where: dict[str, Any]
    """``node``, ``pid`` and ``started``."""


class Finished(NamedTuple):
    job: Job
    result: JobResult


class Died(NamedTuple):
    """The job gave no result, as when its process or its node was lost."""

    job: Job
    failure: Failure


Event = Started | Finished | Died


class NodeSize(NamedTuple):
    cpus: float
    memory_gb: float
    gpus: float

    def fits(self, request: Request) -> bool:
        return self.cpus >= request.cpus and self.memory_gb >= request.memory_gb and self.gpus >= request.gpu_share


class Cluster(NamedTuple):
    nodes: Mapping[str, NodeSize]
    """Those that are alive, by id."""
    driver_node: str
    launchable: Sequence[NodeSize] = ()
    """The kinds of node that an autoscaler may still add."""


class Executor(ABC):
    """It runs each job at most once. Retries and time limits are the scheduler's."""

    starts_new_processes = True
    """Where it cannot, another attempt would fail as the first did."""
    embed_grace_seconds: float = 0
    """How much longer than its time limit an embed job gets, where the worker keeps that limit itself."""

    @abstractmethod
    def cluster(self) -> Cluster: ...

    @abstractmethod
    def submit(self, job: Job) -> None:
        """Run the job once there is room. For one with a GPU share, `reserve_gpu_worker` must have agreed."""

    @abstractmethod
    def wait(self, seconds: float) -> list[Event]:
        """What has happened since the last call, after waiting at most so long for something to."""

    @abstractmethod
    def cancel(self, job: Job) -> None:
        """End a job. It gives no further event."""

    def reserve_gpu_worker(self, request: Request, n_queued: int) -> bool:
        """Whether a worker with that share is ready. If none is, some are started for the `n_queued` jobs."""
        return True

    def release_gpu_workers(self, *, more_to_come: bool) -> None:  # noqa: B027
        """Called while no GPU job is queued, to free the shares of idle workers."""

    def now(self) -> float:
        return time.monotonic()
