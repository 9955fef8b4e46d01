"""`scsweep fetch`: datasets as h5ad files in a folder, with their cohort table."""

import filecmp
import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from shlex import quote
from typing import Any

from rich.console import Console

from scsweep.cohort.cohort_table import read_cohort
from scsweep.cohort.dataset import Dataset, by_modality, is_key_field
from scsweep.cohort.load import LoadedDataset
from scsweep.cohort.sources import datasets_in
from scsweep.cohort.table_editor import TableEditor
from scsweep.errors import DatasetError
from scsweep.orchestrator.announcement import files_by_reason
from scsweep.orchestrator.downloads import load_showing_progress
from scsweep.util.atomic import replacing
from scsweep.util.console import plain_console
from scsweep.util.urls import public_name

# The options that a conversion uses up, which the h5ad file that it gives must not get again.
_USED_UP = {"files": None, "orientation": None, "round_counts": False, "sha256": None, "layer": None}


def fetch_sources(sources: Sequence[str], out: Path, files: str | None, *, table_only: bool) -> bool:
    """Whether all could be had. In the folder's table, only the rows that were fetched change."""
    console = plain_console()
    table_path = out / "cohort.csv"
    out = out.absolute()
    table = TableEditor(table_path)
    listed = {dataset.id: dataset for dataset in table.datasets}
    asked = datasets_in(sources, Path(), {"files": files} if files else {})
    wanted = [_to_fetch(dataset, listed) for dataset in asked if not _is_listed_in_parts(dataset, listed)]
    missing = [] if table_only else [dataset for dataset in wanted if not isinstance(dataset.path, Path)]
    out.mkdir(parents=True, exist_ok=True)

    fetched: dict[str, list[Dataset]] = defaultdict(list)
    all_had = True
    for item in load_showing_progress(missing, plain_console(stderr=True)):
        try:
            fetched[item.part_of or item.dataset.id] += _placed(item, out, console)
        except DatasetError as error:
            state = "restricted" if item.dataset.restricted else "unavailable"
            console.print(f"{state} {item.dataset.id}: {error}", style="red")
            all_had = False

    for dataset in wanted:
        _enter(table, dataset, fetched[dataset.id], out)
    table.save()
    rows = read_cohort(table_path)
    here = sum(isinstance(dataset.path, Path) for dataset in rows)
    console.print(f"{here} of {len(rows)} datasets are on this machine. Next: scsweep check {quote(str(table_path))}")
    return all_had


def _is_here(dataset: Dataset) -> bool:
    return isinstance(dataset.path, Path) and dataset.path.exists()


def _is_listed_in_parts(dataset: Dataset, listed: dict[str, Dataset]) -> bool:
    """Whether an earlier fetch has given it a row for each modality or species, whose files are still here."""
    source = public_name(str(dataset.path))
    parts = [
        row
        for row in listed.values()
        if row.id.startswith(f"{dataset.id}_") and getattr(row, "fetched_from", None) == source
    ]
    return dataset.id not in listed and len(parts) > 1 and all(map(_is_here, parts))


def _to_fetch(asked: Dataset, listed: dict[str, Dataset]) -> Dataset:
    """The user's row, if there is one. It gets its source back if its file has gone, or its URL's secret part."""
    row = listed.get(asked.id, asked)
    has_own_source = isinstance(row.path, str) and row.path != public_name(str(asked.path))
    if _is_here(row) or has_own_source:
        return row
    options = {name: getattr(row, name) or getattr(asked, name) for name in _USED_UP}
    return row.model_copy(update={"path": asked.path, **options})


def _placed(item: LoadedDataset, out: Path, console: Console) -> list[Dataset]:
    from scsweep.cohort.readers.h5ad import read_outline

    if item.problem:
        raise DatasetError(item.problem)
    cached = Path(str(item.dataset.path))
    target = out / (re.sub(r"[^\w.-]", "_", item.dataset.id).lstrip(".") + ".h5ad")
    parts, notes = by_modality(item.dataset, read_outline(cached))
    if not target.exists():
        with replacing(target) as partial:
            shutil.copyfile(cached, partial)
    elif not filecmp.cmp(cached, target, shallow=False):
        raise DatasetError(f"{target} exists and holds something else. Move it away, or give the dataset another id.")
    for part in parts:
        console.print("; ".join([f"ok {part.id}", *item.facts["notes"], *notes]))
    for line in files_by_reason(item.facts["files_not_read"]):
        console.print(f"  not read: {line}")
    update = _USED_UP | {"path": target, "fetched_from": item.source}
    return [part.model_copy(update=update) for part in parts]


def _enter(table: TableEditor, dataset: Dataset, parts: list[Dataset], out: Path) -> None:
    """Give a dataset its rows. One that was not fetched keeps the row that it has."""
    positions = {row.id: position for position, row in enumerate(table.datasets)}
    if dataset.id in positions:
        if parts:
            row = table.datasets[positions[dataset.id]]
            own = [part for part in parts if part.id == row.id or part.id not in positions]
            table.replace(positions[dataset.id], [_changes(row, part, out) for part in own])
        return
    for part in parts or [dataset]:
        if part.id not in positions:
            table.add(_texts(part, out))


def _changes(row: Dataset, fetched: Dataset, out: Path) -> dict[str, str]:
    before = _texts(row, out)
    after = _texts(fetched, out)
    changes = {name: after.get(name, "") for name in before | after if before.get(name) != after.get(name)}
    # A table without ids names each dataset after its file.
    if Path(str(fetched.path)).stem != fetched.id:
        changes["id"] = fetched.id
    return changes


def _texts(dataset: Dataset, out: Path) -> dict[str, str]:
    def text(value: Any) -> str:
        if isinstance(value, Path):
            return f"./{value.relative_to(out).as_posix()}" if value.is_relative_to(out) else str(value)
        return "yes" if value is True else str(value)

    stated = {
        name: text(value) for name, value in dataset.model_dump().items() if value is not None and value is not False
    }
    stated["path"] = public_name(stated.get("path", ""))
    return {name: value for name, value in stated.items() if value or is_key_field(name)}
