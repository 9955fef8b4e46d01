"""A bar for each download on a terminal, and plain lines elsewhere."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from scsweep.cohort.dataset import Dataset
from scsweep.cohort.load import LoadedDataset, load_datasets
from scsweep.util.download import OnProgress


def load_showing_progress(datasets: Sequence[Dataset], console: Console, *, fetch: bool = True) -> list[LoadedDataset]:
    if not any(isinstance(dataset.path, str) for dataset in datasets):
        return load_datasets(datasets, lambda *_: None)
    with showing_progress(console) as show:
        return load_datasets(datasets, show, fetch=fetch)


@contextmanager
def showing_progress(console: Console) -> Iterator[OnProgress]:
    columns = (progress.BarColumn(20), progress.DownloadColumn(), progress.TransferSpeedColumn())
    name_column = progress.TextColumn("{task.description}", markup=False)
    rows: dict[str, progress.TaskID] = {}
    bars = progress.Progress(*columns, name_column, console=console, transient=True, disable=not console.is_terminal)

    def show(name: str, have: int, total: int | None) -> None:
        if name not in rows:
            rows[name] = bars.add_task(name, total=total)
            console.print(f"downloading {name}" + (f" ({total / 1e6:,.1f} MB)" if total else ""))
        bars.update(rows[name], completed=have, visible=have != total)

    with bars:
        yield show
