"""`sweep.json`: the grid of the latest run, and the content keys under which its results are stored."""

import json
from typing import Any

from pydantic import BaseModel

from scsweep.errors import UsageError

from .shards import FORMAT_VERSION, Store, check_format

MANIFEST = "sweep.json"


class DatasetRecord(BaseModel):
    path: str
    """The h5ad file that was read."""
    source: str = ""
    """What the user named."""
    sha256: str | None = None
    modality: str | None = None
    study: str | None = None
    label_key: str | None = None
    batch_key: str | None = None
    layer: str | None = None
    cell_table: str | None = None
    table_digests: dict[str, str] = {}
    """Of the label and batch columns that come from the cell table."""
    restricted: bool = False
    exclude: str | None = None
    notes: list[str] = []
    obsm: list[str] = []
    n_cells: int = 0
    n_features: int = 0
    n_entries: int = 0
    """Sizes in the file, before any filter. The entries of a dense matrix are estimated."""
    recipe: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    prepare_key: str = ""
    cells_key: str = ""
    problem: str | None = None
    """Why the file could not even be planned; it then has no keys."""

    @property
    def labels(self) -> str | None:
        """What stands for the labels in keys, beside the file's own hash."""
        return self.table_digests.get(self.label_key or "", self.label_key)

    @property
    def batches(self) -> str | None:
        return self.table_digests.get(self.batch_key or "", self.batch_key)


class MethodRecord(BaseModel):
    identity: str
    input: str
    modalities: list[str]
    settings: dict[str, Any]
    family: str = ""
    description: str = ""
    citation: str = ""
    control: bool = False
    sees_held_out: bool = False


class Run(BaseModel):
    dataset: str
    method: str
    seed: int
    embed_key: str = ""
    score_keys: dict[str, str] = {}
    """By suite."""
    skipped: str | None = None

    def __str__(self) -> str:
        return f"{self.dataset} / {self.method} / seed {self.seed}"


class Manifest(BaseModel):
    format: int = FORMAT_VERSION
    sweep_id: str
    run_id: str
    """New for each run. Only this run's failures count, since each run tries failed cells again."""
    datasets: dict[str, DatasetRecord]
    methods: dict[str, MethodRecord]
    seeds: list[int]
    group_studies: bool = True
    """False counts every dataset as independent."""
    suites: dict[str, dict[str, str | None]]
    """Suite → metric → which direction is better."""
    scoring: dict[str, Any]
    cells: list[Run]

    def save(self, store: Store) -> None:
        store.put(MANIFEST, self.model_dump_json(indent=1).encode())

    @classmethod
    def load(cls, store: Store) -> "Manifest":
        content = store.get(MANIFEST)
        if content is None:
            raise UsageError(f"{store.root} holds no sweep. Give the folder that was passed as --out.")
        try:
            fields = json.loads(content)
            check_format(fields["format"], str(store.root))
            return cls.model_validate(fields)
        except UsageError:
            raise
        except (ValueError, KeyError, TypeError):
            raise UsageError(
                f"{MANIFEST} in {store.root} is damaged. Delete it and run the sweep again; finished cells are kept."
            ) from None
