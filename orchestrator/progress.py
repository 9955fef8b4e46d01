"""Progress on standard error: a bar on a terminal, plain lines elsewhere."""

from collections import Counter, defaultdict
from datetime import timedelta
from statistics import median
from typing import Self

from rich import progress
from rich.console import Console

from scsweep.tasks.store.manifest import Run

from .planning.plan import Task


def _kind(task: Task) -> tuple[str, str]:
    """Tasks of one kind take about equally long."""
    return task.stage, task.cell.method if task.stage == "embed" else ""


class Progress:
    def __init__(self, tasks: list[Task], console: Console) -> None:
        self._console = console
        self._total = len({index for task in tasks for index in task.waiting})
        self._done = self._failed = self._running = 0
        self._slots = 1
        self._left = Counter(map(_kind, tasks))
        self._seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._bar = progress.Progress(
            progress.BarColumn(bar_width=20),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}"),
            console=console,
            disable=not (console.is_terminal or console.is_jupyter) or console.quiet,
            refresh_per_second=2,
        )
        self._row = self._bar.add_task("starting Ray", total=self._total)

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self.update(0, self._slots)
            self._bar.stop()

    def tell(self, line: str) -> None:
        self._console.print(line, style="yellow")

    def update(self, running: int, slots: int) -> None:
        self._running, self._slots = running, slots
        self._bar.update(self._row, completed=self._done + self._failed, description=self._summary())

    def task_ended(self, task: Task, seconds: float | None) -> None:
        """`seconds` is None for a task that failed or never ran."""
        self._left[_kind(task)] -= 1
        if seconds is not None:
            self._seconds[_kind(task)] = [*self._seconds[_kind(task)][-20:], seconds]

    def cell_ended(self, cell: Run, failure: str | None, skipped: str | None) -> None:
        self._done += not failure
        self._failed += bool(failure)
        line = f"failed {cell}: {failure}" if failure else f"skipped {cell}: {skipped}" if skipped else f"ok     {cell}"
        if self._bar.disable:
            self._console.print(f"[{self._summary()}] {line}")
        elif failure:
            self._console.print(line, style="red")

    def _summary(self) -> str:
        counts = f"{self._done}/{self._total} done, {self._failed} failed, {self._running} running"
        typical = {kind: median(seconds) for kind, seconds in self._seconds.items()}
        if not any(stage != "prepare" for stage, _ in typical):
            return counts
        unseen = median(typical.values())
        work = sum(count * typical.get(kind, unseen) for kind, count in self._left.items())
        return f"{counts}, {timedelta(seconds=round(work / self._slots))} left"
