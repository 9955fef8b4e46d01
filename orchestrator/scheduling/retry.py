"""What a task asks for after it fails, and remembering what worked."""

import json
import math
from collections.abc import Sequence

from scsweep.orchestrator.execution.interface import Cause
from scsweep.orchestrator.planning.requests import Request
from scsweep.tasks.store.files import Files
from scsweep.tasks.store.manifest import DatasetRecord
from scsweep.tasks.store.owned import OwnedFiles

MEMORY_ATTEMPTS = 4
LOST_ATTEMPTS = 10
LEARNED = "resources.json"


def next_request(request: Request, causes: Sequence[Cause], largest_gb: float) -> Request | None:
    """The next attempt's request, or None to give up. `causes` are those of all attempts so far."""
    match causes[-1]:
        case "lost":
            return request if causes.count("lost") < LOST_ATTEMPTS else None
        case "gpu_memory":
            larger = request._replace(gpu_share=min(1, 2 * request.gpu_share), fresh=True)
            return None if larger == request else larger
        case "memory" | "crash":  # A kill by the kernel looks like any other crash.
            return _with_more_memory(request, causes, largest_gb)
    return None


def _with_more_memory(request: Request, causes: Sequence[Cause], largest_gb: float) -> Request | None:
    attempts_left = MEMORY_ATTEMPTS - causes.count("memory") - causes.count("crash")
    if attempts_left <= 0:
        return None
    memory_gb = min(largest_gb, 2 * request.memory_gb)
    if attempts_left == 1 and math.isfinite(largest_gb):
        memory_gb = largest_gb
    larger = request._replace(memory_gb=max(memory_gb, request.memory_gb), fresh=True)
    # A crash may not happen twice, but the same memory would run out again.
    return None if larger == request and causes[-1] == "memory" else larger


class LearnedResources:
    """What it took to get past an out-of-memory failure, by method and size of dataset. It is kept with the sweep."""

    def __init__(self, files: Files) -> None:
        self._files = files
        try:
            self._known: dict[str, dict[str, float]] = json.loads(files.get(LEARNED) or "{}")
        except ValueError:  # It is only a cache.
            self._known = {}

    def apply(self, name: str, dataset: DatasetRecord, request: Request) -> Request:
        known = self._known.get(_entry_name(name, dataset), {})
        request = request._replace(memory_gb=max(request.memory_gb, known.get("memory_gb", 0)))
        if request.gpu_share:
            request = request._replace(gpu_share=max(request.gpu_share, known.get("gpu_share", 0)))
        return request

    def learn(
        self, name: str, dataset: DatasetRecord, request: Request, earlier_causes: Sequence[Cause], peak_mb: float
    ) -> None:
        """`request` has just succeeded, with that peak."""
        ran_out = "memory" in earlier_causes or "gpu_memory" in earlier_causes
        # After a crash, only a peak that the request before could not have held shows that memory was the cause.
        was_killed_for_memory = "crash" in earlier_causes and peak_mb / 1024 > request.memory_gb / 2
        if ran_out or was_killed_for_memory:
            request = self.apply(name, dataset, request)
            self._known[_entry_name(name, dataset)] = {"memory_gb": request.memory_gb, "gpu_share": request.gpu_share}
            OwnedFiles(self._files).write({LEARNED: json.dumps(self._known, indent=1).encode()})


def _entry_name(name: str, dataset: DatasetRecord) -> str:
    return f"{name}, {dataset.modality}, up to {2 ** dataset.n_cells.bit_length()} cells"
