"""Progress on standard error: a bar on a terminal, plain lines elsewhere."""

from collections import Counter, defaultdict, deque
from datetime import timedelta
from statistics import median
from typing import Self

from rich import progress
from rich.console import Console

from scsweep.tasks.store.manifest import Run

from .planning.tasks import Task, runs_waiting

_TIMES_KEPT = 21
_Kind = tuple[str, str]


def _kind(task: Task) -> _Kind:
    """Tasks of one kind take about equally long."""
    return task.stage, task.run.method if task.stage == "embed" else ""


class Progress:
    def __init__(self, tasks: list[Task], console: Console, *, plain: bool = False) -> None:
        """`plain` asks for lines on a terminal too, for when a log or a debugger writes there."""
        self._console = console
        self._total = len(runs_waiting(tasks))
        self._done = 0
        self._failed = 0
        self._running = 0
        self._slots: float = 1
        self._tasks_left = Counter(map(_kind, tasks))
        self._seconds: dict[_Kind, deque[float]] = defaultdict(lambda: deque(maxlen=_TIMES_KEPT))
        self._has_bar = (console.is_terminal or console.is_jupyter) and not console.quiet and not plain
        self._bar = progress.Progress(
            progress.BarColumn(bar_width=20),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}"),
            console=console,
            disable=not self._has_bar,
            refresh_per_second=2,
        )
        self._row = self._bar.add_task("starting Ray", total=self._total)

    def __enter__(self) -> Self:
        if self._has_bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._has_bar:
            self.update(0, self._slots)
            self._bar.stop()

    def warn(self, line: str) -> None:
        self._console.print(line, style="yellow")

    def update(self, running: int, slots: float) -> None:
        self._running = running
        self._slots = slots
        self._bar.update(self._row, completed=self._done + self._failed, description=self._summary())

    def task_ended(self, task: Task, seconds: float | None) -> None:
        """`seconds` is None for a task that failed or never ran."""
        self._tasks_left[_kind(task)] -= 1
        if seconds is not None:
            self._seconds[_kind(task)].append(seconds)

    def run_ended(self, run: Run, failure: str | None, skipped: str | None) -> None:
        if failure:
            self._failed += 1
            line = f"failed {run}: {failure}"
        else:
            self._done += 1
            line = f"skipped {run}: {skipped}" if skipped else f"ok     {run}"
        if not self._has_bar:
            self._console.print(f"[{self._summary()}] {line}")
        elif failure:
            self._console.print(line, style="red")

    def _summary(self) -> str:
        counts = f"{self._done}/{self._total} done, {self._failed} failed, {self._running} running"
        typical = {kind: median(seconds) for kind, seconds in self._seconds.items()}
        if all(stage == "prepare" for stage, _ in typical):
            return counts
        of_unseen_kinds = median(typical.values())
        work = sum(count * typical.get(kind, of_unseen_kinds) for kind, count in self._tasks_left.items())
        return f"{counts}, {timedelta(seconds=round(work / self._slots))} left"
