"""Each data file's outline and digests, remembered in the sweep's folder while the file is unchanged."""

import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from scsweep.cohort.columns import BATCH
from scsweep.cohort.load import READER_VERSION
from scsweep.tasks.pipeline import read_dataset_cells
from scsweep.tasks.store.files import Files
from scsweep.tasks.store.manifest import DatasetRecord
from scsweep.tasks.store.owned import OwnedFiles
from scsweep.util.hashing import digest, file_sha256, file_stamp
from scsweep.version import __version__

FILE_INDEX = "files.json"
_HASHED_AT_ONCE = 4
_VERSION = f"{__version__}, reader {READER_VERSION}"


class FileIndex:
    _entries: dict[str, dict[str, Any]]

    def __init__(self, store: Files, paths: Iterable[str], earlier: FileIndex | None = None) -> None:
        self._store = store
        try:
            self._remembered = json.loads(store.get(FILE_INDEX) or "{}").get(_VERSION, {})
        except ValueError:  # It is only a cache.
            self._remembered = {}
        if earlier:
            self._remembered |= earlier._entries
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
        def read() -> dict[str, Any]:
            from scsweep.cohort.readers.h5ad import read_outline

            return read_outline(Path(path))

        return self.remembered(path, ["outline"], read)

    def cells(self, record: DatasetRecord) -> tuple[str, dict[str, str], int]:
        """Digests of the cells' names and of each role's column, and the number of batches."""

        def read() -> tuple[str, dict[str, str], int]:
            from scsweep.cohort.readers.content import text_digest

            cells = read_dataset_cells(Path(record.path), record)
            columns = {role: text_digest(cells[role]) for role in record.columns}
            return text_digest(cells["cell"]), columns, cells[BATCH].nunique(dropna=False)

        return self.remembered(record.path, ["cells", record.columns, record.table_digests], read)

    def counts(self, record: DatasetRecord) -> tuple[str, str]:
        """Digests of the counts and of their features."""

        def read() -> tuple[str, str]:
            from scsweep.cohort.readers.content import counts_digests

            return counts_digests(Path(record.path), str(record.modality), record.layer)

        return self.remembered(record.path, ["counts", record.modality, record.layer], read)

    def embedding(self, path: str, name: str) -> str:
        """The digest of an entry of `obsm`."""

        def read() -> str:
            from scsweep.cohort.readers.content import embedding_digest

            return embedding_digest(Path(path), name)

        return self.remembered(path, ["obsm", name], read)

    def remembered[Fact](self, path: str, question: list[Any], read: Callable[[], Fact]) -> Fact:
        """`read` is called once for a file as it is. It imports its reader, which a finished sweep then never loads."""
        known = self._entries[path].setdefault("facts", {})
        key = digest(question)
        if key not in known:
            known[key] = read()
        return known[key]

    def _entry(self, path: str) -> dict[str, Any]:
        stamp = file_stamp(Path(path))
        remembered = self._remembered.get(path, {})
        if remembered.get("stamp") == stamp:
            return remembered
        try:
            return {"stamp": stamp, "sha256": file_sha256(Path(path))}
        except PermissionError:  # Reading the outline reports this, for that dataset alone.
            return {"stamp": stamp, "sha256": None}
