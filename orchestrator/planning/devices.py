"""Settling which methods use GPUs, once it is known whether there are any."""

from collections.abc import Iterable
from dataclasses import replace

from .plan import Plan
from .tasks import Task


def gpu_methods_to_run(plan: Plan, tasks: Iterable[Task]) -> set[str]:
    """Only these depend on the machine. A method that has finished stays on the device that it finished on."""
    to_run = {plan.manifest.runs[index].method for task in tasks if task.stage == "embed" for index in task.run_indices}
    return set(filter(plan.grid.can_use_gpu, to_run))


def on_available_devices(plan: Plan, methods: set[str], *, has_gpu: bool) -> Plan:
    """Without a GPU, a method that has begun on one waits for another, rather than starting again on CPUs."""
    if has_gpu:
        on_gpus = plan.on_gpus | methods
    else:
        on_gpus = plan.on_gpus - {method for method in methods if not plan.grid.n_stored(method, on_gpu=True)}
    return replace(plan, on_gpus=on_gpus, manifest=plan.manifest.model_copy(update={"runs": plan.grid.runs(on_gpus)}))
