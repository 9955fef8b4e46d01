"""Each data file's hash and outline, remembered in the sweep's folder while the file is unchanged."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from scsweep.cohort.columns import BATCH
from scsweep.cohort.load import READER_VERSION
from scsweep.tasks.pipeline import read_dataset_cells
from scsweep.tasks.store.files import Files
from scsweep.tasks.store.manifest import DatasetRecord
from scsweep.tasks.store.owned import OwnedFiles
from scsweep.util.hashing import file_sha256, file_stamp
from scsweep.version import __version__

FILE_INDEX = "files.json"
_HASHED_AT_ONCE = 4
_VERSION = f"{__version__}, reader {READER_VERSION}"


class FileIndex:
    def __init__(self, store: Files, paths: Iterable[str]) -> None:
        self._store = store
        try:
            self._remembered = json.loads(store.get(FILE_INDEX) or "{}").get(_VERSION, {})
        except ValueError:  # It is only a cache.
            self._remembered = {}
        unique = sorted(set(paths))
        with ThreadPoolExecutor(_HASHED_AT_ONCE) as pool:
            self._entries = dict(zip(unique, pool.map(self._entry, unique), strict=True))

    def save(self) -> None:
        OwnedFiles(self._store).write({FILE_INDEX: json.dumps({_VERSION: self._entries}).encode()})

    def stamp(self, path: str) -> list[int]:
        return self._entries[path]["stamp"]

    def sha256(self, path: str) -> str | None:
        return self._entries[path]["sha256"]

    def outline(self, path: str) -> dict[str, Any]:
        entry = self._entries[path]
        if "outline" not in entry:
            from scsweep.cohort.readers.h5ad import read_outline  # A finished sweep need not import anndata.

            entry["outline"] = read_outline(Path(path))
        return entry["outline"]

    def n_batches(self, record: DatasetRecord) -> int:
        """Raises `DatasetError` if the record's cell columns cannot be read."""
        known = self._entries[record.path].setdefault("n_batches", {})
        if record.cells_key not in known:
            cells = read_dataset_cells(Path(record.path), record)
            known[record.cells_key] = cells[BATCH].nunique(dropna=False)
        return known[record.cells_key]

    def _entry(self, path: str) -> dict[str, Any]:
        stamp = file_stamp(Path(path))
        remembered = self._remembered.get(path, {})
        if remembered.get("stamp") == stamp:
            return remembered
        try:
            return {"stamp": stamp, "sha256": file_sha256(Path(path))}
        except PermissionError:  # Reading the outline reports this, for that dataset alone.
            return {"stamp": stamp, "sha256": None}
