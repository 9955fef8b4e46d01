"""Settling which methods use GPUs, once it is known whether there are any."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from .plan import Plan
from .tasks import Task, missing_tasks

NO_GPU = "There is no GPU, and one method's runs are not split between GPUs and CPUs, which draw other random numbers."


def on_available_devices(plan: Plan, has_gpu: Callable[[], bool]) -> tuple[Plan, list[Task]]:
    """The plan to follow, and its missing tasks. `has_gpu` is asked only if a GPU method has runs to do."""
    tasks = missing_tasks(plan)
    runs = [plan.manifest.runs[index] for task in tasks if task.stage == "embed" for index in task.run_indices]
    # A method that has finished stays on the device that it finished on.
    unfinished = set(filter(plan.grid.can_use_gpu, {run.method for run in runs}))
    if not unfinished:
        return plan, tasks
    if has_gpu():
        on_gpus = plan.on_gpus | unfinished
    else:
        # One that has begun on a GPU waits for another, rather than starting again on CPUs unasked.
        on_gpus = plan.on_gpus - {method for method in unfinished if not plan.grid.n_stored(method, on_gpu=True)}
    if on_gpus == plan.on_gpus:
        return plan, tasks
    manifest = plan.manifest.model_copy(update={"runs": plan.grid.runs(on_gpus)})
    plan = replace(plan, on_gpus=on_gpus, manifest=manifest)
    return plan, missing_tasks(plan)


def waited_in_vain(runs: pd.DataFrame) -> bool:
    """Whether some method of `Results.cells` has no result because the GPU that was expected never came."""
    tried = runs[runs["status"].ne("skipped")]
    lacked_gpu = tried["reason"].astype(str).str.startswith(NO_GPU)
    return not set(tried.loc[lacked_gpu, "method"]) <= set(tried.loc[tried["status"].eq("ok"), "method"])
