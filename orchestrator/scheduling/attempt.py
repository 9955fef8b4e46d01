"""One attempt at a task."""

import time
from dataclasses import dataclass, field
from typing import Any

from scsweep.orchestrator.execution.interface import Cause, Failure, Outcome, Outcomes
from scsweep.orchestrator.planning.requests import Request
from scsweep.orchestrator.planning.tasks import Task


@dataclass(eq=False)
class Attempt:
    task: Task
    request: Request
    """While the attempt is queued, what it would like. Once it is submitted, what it asked for."""
    score_keys: dict[str, str]
    """Those of the task's scores that no earlier attempt has stored."""
    earlier_causes: tuple[Cause, ...] = ()
    where: dict[str, Any] = field(default_factory=dict)
    """Node, process and time, once a worker has begun it."""
    began: float | None = None
    """On the executor's clock."""

    @property
    def number(self) -> int:
        return len(self.earlier_causes) + 1

    def failed_with(self, failure: Failure, now: float) -> Outcomes:
        """The outcomes of an attempt that gave none of its own."""
        info = {"started": time.time()} if self.began is None else {"seconds": now - self.began}
        keys = list(self.score_keys.values()) or [self.task.key]
        return dict.fromkeys(keys, Outcome(info, failure=failure))
