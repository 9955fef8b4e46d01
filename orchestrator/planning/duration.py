"""Roughly how long a plan's tasks take on CPUs, before any has been timed."""

from collections import Counter
from collections.abc import Sequence

from scsweep.cohort.columns import LABEL

from .plan import Plan
from .tasks import Task

_CELLS_TIMED = 3000
_SECONDS_TO_START = 20
_ENTRIES_PREPARED_PER_SECOND = 3e6
_SECONDS_TO_SCORE = {"labels": 3.0, "paper": 6.0, "stability": 2.0}
"""One embedding of 3,000 cells. Other suites, and `labels` without labels, take about half a second."""
_MOST_CELLS_SCORED = 20_000
# scvi-tools' own schedule is 400 epochs up to this many cells, and as many steps in all above it.
_CELLS_AT_FULL_SCHEDULE = 20_000
_FULL_SCHEDULE = 400


def seconds_by_method(plan: Plan, tasks: Sequence[Task]) -> dict[str, float]:
    """Of embedding and scoring, on one CPU."""
    seconds: Counter[str] = Counter()
    for task in tasks:
        if task.stage != "prepare":
            seconds[task.run.method] += round(_task_seconds(plan, task))
    return dict(seconds)


def total_seconds(plan: Plan, tasks: Sequence[Task], workers: int) -> float:
    seconds = [_task_seconds(plan, task) for task in tasks]
    return _SECONDS_TO_START + max(sum(seconds) / workers, max(seconds, default=0))


def in_words(seconds: float) -> str:
    if seconds < 60:
        return "under a minute"
    if seconds < 90:
        return "about a minute"
    minutes = round(seconds / 60)
    if minutes < 100:
        return f"about {minutes if minutes < 10 else 5 * round(minutes / 5)} minutes"
    return f"about {round(minutes / 60)} hours"


def _task_seconds(plan: Plan, task: Task) -> float:
    dataset = plan.manifest.datasets[task.run.dataset]
    if task.stage == "prepare":
        return dataset.n_entries / _ENTRIES_PREPARED_PER_SECOND
    if task.stage == "score":
        suites = [suite for suite in task.score_keys if suite != "labels" or LABEL in dataset.columns]
        seconds = sum(_SECONDS_TO_SCORE.get(suite, 0.5) for suite in suites)
        return seconds * min(dataset.n_cells, _MOST_CELLS_SCORED) / _CELLS_TIMED
    method = plan.configuration.methods[task.run.method]
    cells: float = dataset.n_cells
    if "epochs" in method.settings and method.input in ("counts", "all_counts") and not method.program:
        epochs = method.settings["epochs"]
        cells = min(cells, _CELLS_AT_FULL_SCHEDULE) if epochs is None else cells * epochs / _FULL_SCHEDULE
    return method.seconds * cells / _CELLS_TIMED
