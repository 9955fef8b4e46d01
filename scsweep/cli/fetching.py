"""`scsweep fetch`: datasets as h5ad files in a folder, with their cohort table."""

import filecmp
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from shlex import quote
from typing import Any

import pandas as pd

from scsweep.cohort.cohort_table import read_cohort
from scsweep.cohort.dataset import Dataset, by_modality, check_names
from scsweep.cohort.load import LoadedDataset
from scsweep.cohort.sources import datasets_in
from scsweep.errors import DatasetError
from scsweep.orchestrator.downloads import load_showing_progress
from scsweep.util.console import plain_console
from scsweep.util.spreadsheets import to_csv
from scsweep.util.urls import public_name

_SPENT = {"files": None, "orientation": None, "round_counts": False, "sha256": None}


def fetch_sources(sources: Sequence[str], out: Path, files: str | None, *, table_only: bool) -> bool:
    """Whether all could be had. Rows that the folder's table has already stay, with the user's edits."""
    console, table, out = plain_console(), out / "cohort.csv", out.absolute()
    asked = {dataset.id: dataset for dataset in datasets_in(sources, Path(), {"files": files} if files else {})}
    rows = {dataset.id: dataset for dataset in read_cohort(table)} if table.exists() else {}
    wanted = [
        rows.setdefault(name, d) for name, d in asked.items() if not {f"{name}_rna", f"{name}_atac"} <= rows.keys()
    ]
    # A file that has gone is fetched again, and the table lacks a URL's secret part.
    wanted = [d if isinstance(d.path, Path) and d.path.exists() else _refreshed(d, asked[d.id]) for d in wanted]
    missing = [] if table_only else [dataset for dataset in wanted if not isinstance(dataset.path, Path)]
    out.mkdir(parents=True, exist_ok=True)
    problems = 0
    for item in load_showing_progress(missing, plain_console(stderr=True)):
        try:
            parts, notes = _placed(item, out)
        except DatasetError as error:
            console.print(
                f"{'restricted' if item.dataset.restricted else 'unavailable'} {item.dataset.id}: {error}", style="red"
            )
            problems += 1
            continue
        for dataset in parts:
            if dataset.id not in asked:
                rows.pop(dataset.id.rpartition("_")[0], None)
            rows[dataset.id] = dataset
            console.print(f"ok {dataset.id}" + "".join(f"; {note}" for note in notes))
    check_names(list(rows.values()))
    _write(table, list(rows.values()), out)
    here = sum(isinstance(dataset.path, Path) for dataset in rows.values())
    console.print(f"{here} of {len(rows)} datasets are on this machine. Next: scsweep check {quote(str(table))}")
    return not problems


def _refreshed(row: Dataset, asked: Dataset) -> Dataset:
    if isinstance(row.path, str) and row.path != public_name(str(asked.path)):
        return row
    return row.model_copy(
        update={"path": asked.path} | {name: getattr(row, name) or getattr(asked, name) for name in _SPENT}
    )


def _placed(item: LoadedDataset, out: Path) -> tuple[list[Dataset], list[str]]:
    from scsweep.cohort.readers.h5ad import read_outline

    if item.problem:
        raise DatasetError(item.problem)
    cached, target = (
        Path(str(item.dataset.path)),
        out / (re.sub(r"[^\w.-]", "_", item.dataset.id).lstrip(".") + ".h5ad"),
    )
    parts, notes = by_modality(item.dataset, read_outline(cached))
    if not target.exists():
        shutil.copyfile(cached, target.with_suffix(".partial"))
        target.with_suffix(".partial").replace(target)
    elif not filecmp.cmp(cached, target, shallow=False):
        raise DatasetError(f"{target} exists and holds something else. Move it away, or give the dataset another id.")
    update = _SPENT | {"path": target, "fetched_from": item.source}
    return [part.model_copy(update=update) for part in parts], [*item.facts["notes"], *notes]


def _write(table: Path, datasets: list[Dataset], out: Path) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, Path):
            return f"./{value.relative_to(out).as_posix()}" if value.is_relative_to(out) else str(value)
        return "yes" if value is True else value

    rows = [{k: cell(v) for k, v in d.model_dump().items() if v is not None and v is not False} for d in datasets]
    for row, dataset in zip(rows, datasets, strict=True):
        row["path"] = public_name(row.get("path", ""))
        # A blank key would mean "none", so one that is simply unset is marked.
        row |= {key: "auto" for key in ("label_key", "batch_key") if getattr(dataset, key) is None}
    frame = pd.DataFrame(rows, dtype=object)
    unset = [key for key in ("label_key", "batch_key") if frame[key].eq("auto").all()]
    partial = table.with_suffix(".partial")
    partial.write_text(to_csv(frame.drop(columns=unset)), encoding="utf-8")
    partial.replace(table)
