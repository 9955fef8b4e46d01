"""The CPUs, memory, GPU share and time that a task asks for at first."""

import math
from typing import NamedTuple

from scsweep.orchestrator.config.resources import ResourceSettings
from scsweep.tasks.store.manifest import DatasetRecord

from .plan import Plan
from .tasks import Task

_PROCESS_GB = 0.75
_SMALLEST_CARD_GB = 16
_SECONDS_PER_100K_CELLS = 6 * 3600


class Request(NamedTuple):
    cpus: int
    memory_gb: float
    gpu_share: float
    time_limit: float
    fresh: bool = False
    """Whether it needs a process that has run nothing else."""

    def __str__(self) -> str:
        return f"{self.cpus} CPU, {self.memory_gb:g} GB" + (f", {self.gpu_share:g} GPU" if self.gpu_share else "")

    @property
    def usable_gpu_share(self) -> float:
        """The rest of a share is left for the process's CUDA context, which torch does not count."""
        return 0.9 * self.gpu_share if self.gpu_share < 1 else 1.0


def stated_resources(plan: Plan, task: Task) -> ResourceSettings:
    if task.stage != "embed":
        return plan.configuration.stage_resources[task.stage]
    dataset = plan.manifest.datasets[task.run.dataset]
    return plan.configuration.method_resources[task.run.method](dataset.n_cells, dataset.n_features)


def first_request(plan: Plan, task: Task) -> Request:
    """What was stated, and an estimate for the rest."""
    dataset = plan.manifest.datasets[task.run.dataset]
    method = plan.configuration.methods[task.run.method]
    is_embed = task.stage == "embed"
    memory_gb = _PROCESS_GB + _peak_bytes(dataset, method.input if is_embed else task.stage) / 2**30
    stated = stated_resources(plan, task).model_dump(exclude_none=True)
    estimate = Request(
        cpus=1,
        # In coarse steps, since Ray reuses a worker soonest for an equal request.
        memory_gb=math.ceil(2 * memory_gb) / 2 + stated.pop("extra_memory_gb", 0),
        gpu_share=_gpu_share(memory_gb) if method.gpu else 0,
        time_limit=_SECONDS_PER_100K_CELLS * max(1, math.ceil(dataset.n_cells / 1e5)),
    )
    request = estimate._replace(**stated)
    return request if is_embed and task.run.method in plan.on_gpus else request._replace(gpu_share=0)


def _peak_bytes(dataset: DatasetRecord, work: str) -> float:
    """`work` is a stage, or the input of a method. The figures are a little above the built-in methods' peaks."""
    cells = dataset.n_cells
    features = min(dataset.n_features, dataset.recipe["n_features"])
    # Selected features are detected about three times as often as the average one.
    selected_entries = dataset.n_entries * min(1, 3 * features / max(dataset.n_features, 1))
    return {
        "prepare": 10 * dataset.n_entries + 12 * selected_entries + 30e3 * min(cells, 20_000),
        "score": 100e3 * min(cells, 3000) + 1e3 * cells,
        "pcs": 20e3 * cells,
        "counts": 20e3 * cells + 24 * selected_entries,
        "lognorm": 20e3 * cells + 24 * selected_entries,
        "scaled": 20 * features * cells,
        "all_counts": 20e3 * cells + 24 * dataset.n_entries,
    }[work]


def _gpu_share(memory_gb: float) -> float:
    return next((share for share in (0.25, 0.5) if memory_gb <= share * _SMALLEST_CARD_GB), 1)
