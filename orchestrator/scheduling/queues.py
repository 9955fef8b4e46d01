"""Attempts that are ready to start, in the order in which they should."""

import heapq
import itertools
from typing import Any

from scsweep.orchestrator.planning.plan import Plan

from .attempt import Attempt


class AttemptQueue:
    """Retries first, then large datasets, then slow methods, so that no long task runs alone at the end."""

    def __init__(self, plan: Plan, seconds_by_method: dict[str, float]) -> None:
        self._datasets = plan.manifest.datasets
        self._seconds_by_method = seconds_by_method
        self._heap: list[tuple[Any, Attempt]] = []
        self._arrival = itertools.count()

    def __len__(self) -> int:
        return len(self._heap)

    def push(self, attempt: Attempt) -> None:
        run = attempt.task.run
        priority = (
            attempt.number == 1,
            -self._datasets[run.dataset].n_cells,
            -self._seconds_by_method[run.method],
            next(self._arrival),
        )
        heapq.heappush(self._heap, (priority, attempt))

    def peek(self) -> Attempt:
        return self._heap[0][1]

    def pop(self) -> Attempt:
        return heapq.heappop(self._heap)[1]
