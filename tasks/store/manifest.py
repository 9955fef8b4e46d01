"""`sweep.json`: the latest grid of runs, and the content keys under which their results are stored."""

import json
from collections.abc import Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field, model_validator

from scsweep.cohort.columns import BATCH, LABEL
from scsweep.errors import UsageError
from scsweep.tasks.score.declaration import Metric, Suite
from scsweep.tasks.score.registry import builtin_metrics

from .owned import OwnedFiles
from .shards import FORMAT_VERSION, Store, check_format

MANIFEST = "sweep.json"


class DatasetRecord(BaseModel):
    path: str
    """The h5ad file that was read."""
    source: str = ""
    """What the user named."""
    sha256: str | None = None
    counts_digest: str = ""
    features_digest: str = ""
    names_digest: str = ""
    column_digests: dict[str, str] = {}
    """By role."""
    obsm_digests: dict[str, str] = {}
    """Of the entries that methods read. Keys follow these five, and not the file's bytes."""
    modality: str | None = None
    study: str | None = None
    columns: dict[str, str] = {}
    """The cell column of each role that has one."""
    layer: str | None = None
    cell_table: str | None = None
    table_digests: dict[str, str] = {}
    """Of the columns that come from the cell table."""
    restricted: bool = False
    exclude: str | None = None
    notes: list[str] = []
    files_read: list[str] = []
    files_not_read: dict[str, str] = {}
    """The source's other files, each with the reason."""
    obsm: list[str] = []
    n_cells: int = 0
    n_features: int = 0
    n_entries: int = 0
    """Sizes in the file, before any filter. The entries of a dense matrix are estimated."""
    n_batches: int = 0
    """Before any filter. The cells without a batch count as one more."""
    recipe: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    prepare_key: str = ""
    cells_key: str = ""
    problem: str | None = None
    """Why the file could not even be planned; it then has no keys."""

    @model_validator(mode="before")
    @classmethod
    def _add_columns(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Before 0.3.0, a sweep stored only ``label_key`` and ``batch_key``."""
        stored = {role: fields[f"{role}_key"] for role in (LABEL, BATCH) if fields.get(f"{role}_key")}
        return {"columns": stored} | fields

    @computed_field
    def label_key(self) -> str | None:
        return self.columns.get(LABEL)

    @computed_field
    def batch_key(self) -> str | None:
        return self.columns.get(BATCH)

    def column_identities(self, roles: list[str]) -> dict[str, str]:
        """What stands for those roles' columns in keys: their content or, where nothing is stored, their names."""
        return {role: self.column_digests.get(role, column) for role, column in self.columns.items() if role in roles}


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
    """One dataset, method and seed."""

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
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format: int = FORMAT_VERSION
    sweep_id: str
    launch_id: str = Field(validation_alias="run_id", serialization_alias="run_id")
    """New each time that the sweep is started. Only this launch's failures count, since each tries them again."""
    datasets: dict[str, DatasetRecord]
    methods: dict[str, MethodRecord]
    seeds: list[int]
    preset: str | None = None
    group_studies: bool = True
    """False counts every dataset as independent."""
    suites: dict[str, dict[str, str | None]]
    """Suite → metric → which direction is better."""
    metrics: dict[str, Metric] = {}
    scoring: dict[str, Any]
    runs: list[Run] = Field(validation_alias="cells", serialization_alias="cells")

    @model_validator(mode="after")
    def _add_metrics(self) -> Self:
        """Before 0.3.0, a sweep had only built-in metrics, and did not describe them."""
        if not self.metrics:
            declared = builtin_metrics()
            self.metrics = {name: declared[name] for suite in self.suites.values() for name in suite}
        return self

    @staticmethod
    def describe_suites(suites: Sequence[Suite]) -> dict[str, Any]:
        """The fields ``suites`` and ``metrics``."""
        return {
            "suites": {suite.name: {metric.name: metric.better for metric in suite.metrics} for suite in suites},
            "metrics": {metric.name: metric for suite in suites for metric in suite.metrics},
        }

    def save(self, store: Store) -> None:
        OwnedFiles(store).write({MANIFEST: self.model_dump_json(indent=1).encode()})

    @classmethod
    def load(cls, store: Store) -> Manifest:
        content = store.get(MANIFEST)
        if content is None:
            raise UsageError(f"{store.root} holds no sweep. Give the folder that was passed as --out.")
        try:
            fields = json.loads(content)
            check_format(fields["format"], str(store.root))
            return cls.model_validate(fields)
        except UsageError:
            raise
        except ValueError, KeyError, TypeError:
            raise UsageError(
                f"{MANIFEST} in {store.root} is damaged. Delete it and run the sweep again; finished runs are kept."
            ) from None
