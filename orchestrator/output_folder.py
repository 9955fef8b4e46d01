"""Which files in a sweep's folder are scsweep's, and keeping a launch or an export off all others."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from rich.console import Console

from scsweep.analysis.exports import VIEWS
from scsweep.analysis.report.files import REPORT, remove_report
from scsweep.errors import UsageError
from scsweep.tasks.store.manifest import MANIFEST, Manifest
from scsweep.tasks.store.owned import SET_ASIDE, OwnedFiles, set_aside
from scsweep.tasks.store.shards import Kind, Store

from .planning.file_index import FILE_INDEX
from .scheduling.retry import LEARNED
from .tracking.layout import ARTIFACTS, BACKUP, DATABASE

VIEWS_DIGEST = ".views"
_BOOKKEEPING = (MANIFEST, FILE_INDEX, LEARNED, VIEWS_DIGEST)
_RECORDED = (*VIEWS, *_BOOKKEEPING)
_UNRECORDED = ("shards", DATABASE, ARTIFACTS, BACKUP)
"""A shard holds its own checksum, and users add to MLflow's store."""


def check_output_folder(store: Store) -> None:
    """Refuse a folder in which a launch would touch a user's file."""
    if store.local.exists() and not store.local.is_dir():
        raise UsageError(f"{store.root} is a file. Give a folder as --out.")
    owned = OwnedFiles(store)
    if owned.is_recorded:
        # A damaged manifest is refused when it is read, with its own advice.
        if store.has(MANIFEST):
            Manifest.load(store)
        owned.require_own(_RECORDED)
    elif not _holds_a_sweep(store) and (taken := list(filter(store.has, (*_RECORDED, *_UNRECORDED)))):
        raise UsageError(f"{store.root} holds no sweep, and its {taken[0]} would be overwritten. Choose another --out.")


def claim_output_folder(store: Store, console: Console) -> None:
    """Start the record of scsweep's files, which a release before 0.3.0 did not keep."""
    store.remove_partial_writes()
    owned = OwnedFiles(store)
    if owned.is_recorded:
        return
    # Nothing says whether a user edited these.
    if kept := set_aside(store, VIEWS, store):
        console.print(f"The tables that an earlier release wrote are now in {kept}.")
    owned.adopt(_BOOKKEEPING)


def remove_outdated_report(store: Store, previous: Manifest | None, manifest: Manifest, console: Console) -> None:
    if previous and previous.model_dump(exclude={"launch_id"}) == manifest.model_dump(exclude={"launch_id"}):
        return
    if (store.local / REPORT).is_dir() and (message := remove_report(store.local / REPORT, store.local)):
        console.print(message)


def files_of_sweep(folder: Path, manifest: Manifest) -> Iterator[Path]:
    """The files and folders that are a sweep's own, or its data's."""
    for name in (*_RECORDED, *_UNRECORDED, SET_ASIDE):
        yield folder / name
    for dataset in manifest.datasets.values():
        yield from map(Path, filter(None, (dataset.path, dataset.source, dataset.cell_table)))
        source = Path(dataset.source)
        if source.is_file():  # A matrix is read with the lists beside it.
            yield from (source.parent / name for name in dataset.files_read)


def _holds_a_sweep(store: Store) -> bool:
    """A sweep whose manifest was deleted still has its shards."""
    if store.has(MANIFEST):
        return True
    if not store.is_remote and not (store.local / "shards").is_dir():
        return False
    keys = ((kind, key) for kind in get_args(Kind) for key in store.keys(kind) if re.fullmatch(r"[0-9a-f]{32}", key))
    return any(store.intact(kind, key) for kind, key in keys)
