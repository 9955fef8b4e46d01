"""What planning learns from each data file: its hash and outline, remembered while it is unchanged."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from scsweep.cohort.cell_table import CellTable
from scsweep.cohort.columns import choose_columns
from scsweep.cohort.dataset import Dataset, by_modality, check_names
from scsweep.cohort.load import LoadedDataset
from scsweep.errors import DatasetError
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.store import keys
from scsweep.tasks.store.manifest import DatasetRecord
from scsweep.tasks.store.shards import Store
from scsweep.util.hashing import file_stamp
from scsweep.version import __version__

SURVEY = "files.json"


class FileIndex:
    def __init__(self, store: Store, gathered: Sequence[LoadedDataset]) -> None:
        self._store, self._gathered = store, gathered
        try:
            self._remembered = json.loads(store.get(SURVEY) or "{}").get(__version__, {})
        except ValueError:  # It is only a cache.
            self._remembered = {}
        paths = sorted({Path(str(item.dataset.path)) for item in gathered if not item.problem})
        with ThreadPoolExecutor(4) as pool:
            self._files = dict(zip(map(str, paths), pool.map(self._hashed, paths), strict=True))

    def save(self) -> None:
        self._store.put(SURVEY, json.dumps({__version__: self._files}).encode())

    def stamp(self, path: str) -> list[int]:
        return self._files[path]["stamp"]

    def records(self, recipe: Recipe) -> dict[str, DatasetRecord]:
        """Each dataset with its modality, columns, recipe and keys settled, or with its problem."""
        found = [pair for item in self._gathered for pair in self._records(item, recipe)]
        check_names([dataset for dataset, _ in found])
        return {dataset.id: record for dataset, record in found}

    def _records(self, item: LoadedDataset, recipe: Recipe) -> list[tuple[Dataset, DatasetRecord]]:
        record = DatasetRecord(
            **item.dataset.model_dump(include={"modality", "study", "layer", "restricted", "exclude"}),
            path=item.source if item.problem else str(item.dataset.path),
            source=item.source,
            metadata=item.dataset.model_extra or {},
            problem=item.problem,
        )
        if item.problem:
            return [(item.dataset, record)]
        file = self._files[record.path]
        record.sha256 = file["sha256"]
        try:
            if "outline" not in file:
                from scsweep.cohort.readers.h5ad import read_outline  # A finished sweep need not import anndata.

                file["outline"] = read_outline(Path(record.path))
            parts, record.notes = by_modality(item.dataset, file["outline"])
            return [(part, _settled(record.model_copy(), part, file["outline"], recipe)) for part in parts]
        except DatasetError as error:
            record.problem = str(error)
            return [(item.dataset, record)]

    def _hashed(self, path: Path) -> dict[str, Any]:
        stamp, known = file_stamp(path), self._remembered.get(str(path), {})
        if known.get("stamp") == stamp:
            return known
        try:
            with path.open("rb") as file:
                return {"stamp": stamp, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
        except PermissionError:  # Reading the outline reports this, for that dataset alone.
            return {"stamp": stamp, "sha256": None}


def _settled(record: DatasetRecord, dataset: Dataset, outline: dict[str, Any], recipe: Recipe) -> DatasetRecord:
    assert dataset.modality and record.sha256
    table = CellTable.read(dataset.cell_table) if dataset.cell_table else None
    columns = [*(table.columns if table else ()), *outline["columns"]]
    record.label_key, record.batch_key = map(choose_columns(dataset, columns).get, ("label", "batch"))
    if table:
        table.require_use((record.label_key, record.batch_key))
        record.cell_table = str(dataset.cell_table)
        record.table_digests = {
            c: table.digest(c) for c in (record.label_key, record.batch_key) if c and c in table.columns
        }
    record.modality, record.obsm = dataset.modality, outline["obsm"]
    record.n_cells, record.n_features, record.n_entries = outline["size"]
    if dataset.min_features is not None:
        recipe = recipe.model_copy(update={"min_features": dataset.min_features})
    recipe = recipe.for_modality(dataset.modality)
    record.recipe = recipe.model_dump()
    record.prepare_key = keys.prepare_key(record.sha256, dataset.modality, dataset.layer, recipe)
    record.cells_key = keys.cells_key(record.prepare_key, record.labels, record.batches)
    return record
