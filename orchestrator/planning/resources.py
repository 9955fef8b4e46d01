"""What a task asks for, and what it asks for after it fails."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from scsweep.methods.contract import Input
from scsweep.tasks.store.files import Files
from scsweep.tasks.store.manifest import DatasetRecord

Cause = Literal["error", "time", "memory", "gpu_memory", "crash", "lost"]
MEMORY_ATTEMPTS = 4
LOST_ATTEMPTS = 10
_LEARNED = "resources.json"
_GB = 2**30
_SMALLEST_CARD_GB = 16
_HOURS_PER_100K_CELLS = 6


class ResourceSettings(BaseModel):
    """What a user or a method's declaration states. The rest is estimated."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    cpus: int | None = Field(None, ge=1, description="CPUs and threads: 1")
    memory_gb: float | None = Field(None, gt=0, description="Memory to reserve: estimated from the dataset's size")
    gpu_share: float | None = Field(None, ge=0, le=1, description="Share of one GPU: 0.25, or more on large datasets")
    time_limit: float | None = Field(None, gt=0, description="Seconds for a task: 6 hours per 100,000 cells, or part")


class Request(NamedTuple):
    cpus: int
    memory_gb: float
    gpu_share: float
    time_limit: float
    fresh: bool = False
    """Whether it needs a process that has run nothing else."""

    def __str__(self) -> str:
        return f"{self.cpus} CPU, {self.memory_gb:g} GB" + (f", {self.gpu_share:g} GPU" if self.gpu_share else "")


def usable(gpu_share: float) -> float:
    """The rest of a share is left for the process's CUDA context, which torch does not count."""
    return 0.9 * gpu_share if gpu_share < 1 else 1.0


def estimate(
    dataset: DatasetRecord, work: Literal["prepare", "score"] | Input, wishes: ResourceSettings, gpu: bool
) -> Request:
    """`work` is a stage, or the input of a method. Sizes per cell are a little above the built-in methods' peaks."""
    cells, features = dataset.n_cells, min(dataset.n_features, dataset.recipe["n_features"])
    selected = dataset.n_entries * min(1, 3 * features / max(dataset.n_features, 1))
    size = {
        "prepare": 10 * dataset.n_entries + 12 * selected + 30e3 * min(cells, 20_000),
        "score": 100e3 * min(cells, 3000) + 1e3 * cells,
        "pcs": 20e3 * cells,
        "counts": 20e3 * cells + 24 * selected,
        "lognorm": 20e3 * cells + 24 * selected,
        "scaled": 20 * features * cells,
        "all_counts": 20e3 * cells + 24 * dataset.n_entries,
    }[work] / _GB + 0.75
    share = next((share for share in (0.25, 0.5) if size <= share * _SMALLEST_CARD_GB), 1) if gpu else 0
    # In coarse steps, since Ray reuses a worker soonest for an equal request.
    estimated = Request(
        1, math.ceil(2 * size) / 2, share, 3600 * _HOURS_PER_100K_CELLS * max(1, math.ceil(cells / 1e5))
    )
    return estimated._replace(**wishes.model_dump(exclude_none=True))


def after_failure(request: Request, causes: Sequence[Cause], largest_gb: float) -> Request | None:
    """The next attempt's request, or None to give up. `causes` are those of all attempts so far."""
    counts = Counter(causes)
    match causes[-1]:
        case "lost":
            return request if counts["lost"] < LOST_ATTEMPTS else None
        case "gpu_memory":
            larger = request._replace(gpu_share=min(1, 2 * request.gpu_share), fresh=True)
            return None if larger == request else larger
        # A kill by the kernel looks like any other crash.
        case "memory" | "crash" if (n := counts["memory"] + counts["crash"]) < MEMORY_ATTEMPTS:
            last = n == MEMORY_ATTEMPTS - 1 and math.isfinite(largest_gb)
            memory = largest_gb if last else min(largest_gb, 2 * request.memory_gb)
            larger = request._replace(memory_gb=max(memory, request.memory_gb), fresh=True)
            return None if larger == request and causes[-1] == "memory" else larger
    return None


class LearnedResources:
    """What it took to get past an out-of-memory failure, by method and size of dataset. Kept between runs."""

    def __init__(self, files: Files) -> None:
        self._files = files
        try:
            self._known: dict[str, Mapping[str, Any]] = json.loads(files.get(_LEARNED) or "{}")
        except ValueError:  # It is only a cache.
            self._known = {}

    def apply(self, owner: str, dataset: DatasetRecord, request: Request) -> Request:
        known = self._known.get(_lesson(owner, dataset), {})
        return request._replace(
            memory_gb=max(request.memory_gb, known.get("memory_gb", 0)),
            gpu_share=request.gpu_share and max(request.gpu_share, known.get("gpu_share", 0)),
        )

    def learn(
        self, owner: str, dataset: DatasetRecord, request: Request, causes: Sequence[Cause], peak_mb: float
    ) -> None:
        # After a crash, only a peak that the request before could not have held shows that memory was the cause.
        if {"memory", "gpu_memory"} & set(causes) or ("crash" in causes and peak_mb / 1024 > request.memory_gb / 2):
            request = self.apply(owner, dataset, request)
            self._known[_lesson(owner, dataset)] = {"memory_gb": request.memory_gb, "gpu_share": request.gpu_share}
            self._files.put(_LEARNED, json.dumps(self._known, indent=1).encode())


def _lesson(owner: str, dataset: DatasetRecord) -> str:
    return f"{owner}, {dataset.modality}, up to {2 ** dataset.n_cells.bit_length()} cells"
