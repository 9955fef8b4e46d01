"""Writing runs to MLflow: through its client for any store, and in bulk for the sweep's own database."""

import time
import uuid
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag, ViewType
from mlflow.store.tracking.dbmodels import models

from .records import Lineage, MlflowRecord
from .tracker import ARTIFACTS, DATABASE, follow_move, sqlite_uri

EXPERIMENT = "scsweep"
SWEEP, CELL, MIRRORED = "scsweep.sweep", "scsweep.cell", "scsweep.mirrored"
_CONTEXT = ("mlflow.data.context", "training")


class Known(NamedTuple):
    run_id: str
    active: bool
    state: str | None


class RunStore:
    def __init__(self, uri: str, folder: Path) -> None:
        self.client = MlflowClient(uri)
        experiment = self.client.get_experiment_by_name(EXPERIMENT)
        if experiment is None:
            # Without a server to choose, MLflow would put artifacts in the working folder.
            served = uri.startswith(("http", "databricks"))
            self.client.create_experiment(EXPERIMENT, None if served else (folder / ARTIFACTS).as_uri())
            experiment = self.client.get_experiment_by_name(EXPERIMENT)
        elif experiment.lifecycle_stage != "active":
            self.client.restore_experiment(experiment.experiment_id)
        self.experiment = experiment

    def known(self, sweep_id: str) -> dict[str, Known]:
        """The sweep's runs, deleted ones too, by the identity of their cells."""
        found, token = {}, None
        while True:
            query = f"tags.`{SWEEP}` = '{sweep_id}'"
            page = self.client.search_runs([self.experiment.experiment_id], query, ViewType.ALL, page_token=token)
            for run in page:
                active = run.info.lifecycle_stage == "active"
                found[run.data.tags[CELL]] = Known(run.info.run_id, active, run.data.tags.get(MIRRORED))
            if not (token := page.token):
                return found

    def create(self, records: list[MlflowRecord], tags: Mapping[str, str]) -> list[str]:
        run_ids = []
        for record in records:
            own = {**tags, CELL: record.identity}
            run_ids.append(
                self.client.create_run(self.experiment.experiment_id, record.start, own, record.name).info.run_id
            )
            self.update(run_ids[-1], record)
        return run_ids

    def update(self, run_id: str, record: MlflowRecord) -> None:
        self.client.log_batch(
            run_id,
            [Metric(name, value, record.end or _now(), 0) for name, value in record.metrics.items()],
            [Param(*item) for item in record.parameters.items()],
            [RunTag(*item) for item in record.tags.items()],
        )
        if lineage := record.lineage:
            dataset = Dataset(lineage.name, lineage.digest, "local", lineage.source, profile=lineage.profile)
            self.client.log_inputs(run_id, [DatasetInput(dataset, [InputTag(*_CONTEXT)])])
        if record.traceback:
            self.client.log_text(run_id, record.traceback, "traceback.txt")
        self.client.set_terminated(run_id, record.status, record.end)
        # Last, so that a run that a kill left half-written is written again.
        self.client.set_tag(run_id, MIRRORED, record.state)


class EmbeddedRunStore(RunStore):
    """The client takes five transactions for a run, which is many times the rest of a cell's overhead."""

    def __init__(self, folder: Path) -> None:
        database = folder / DATABASE
        if not database.exists():
            # Built aside: a kill during MLflow's migrations leaves a database that it cannot open.
            partial = folder / f".{DATABASE}.partial"
            for leftover in folder.glob(f"{partial.name}*"):
                leftover.unlink()
            MlflowClient(sqlite_uri(partial)).search_experiments()
            partial.rename(database)
        follow_move(folder)
        super().__init__(sqlite_uri(database), folder)
        url = sqlalchemy.URL.create("sqlite", database=str(database))
        self._engine = sqlalchemy.create_engine(url, connect_args={"timeout": 20})
        self._datasets: dict[Lineage, str] = {}

    def known(self, sweep_id: str) -> dict[str, Known]:
        runs, tags = models.SqlRun.__table__, models.SqlTag.__table__
        query = sqlalchemy.select(runs.c.run_uuid, runs.c.lifecycle_stage, tags.c.key, tags.c.value).join(tags)
        found: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        with self._engine.connect() as connection:
            for run_id, stage, key, value in connection.execute(query.where(tags.c.key.in_([SWEEP, CELL, MIRRORED]))):
                found[run_id, stage][key] = value
        return {
            own[CELL]: Known(run_id, stage == "active", own.get(MIRRORED))
            for (run_id, stage), own in found.items()
            if own.get(SWEEP) == sweep_id
        }

    def create(self, records: list[MlflowRecord], tags: Mapping[str, str]) -> list[str]:
        run_ids = [uuid.uuid4().hex for _ in records]
        rows: dict[Any, list[Any]] = defaultdict(list)
        with self._engine.begin() as connection:
            for run_id, record in zip(run_ids, records, strict=True):
                for model, new in self._rows(connection, run_id, record, tags).items():
                    rows[model] += new
            for model, new in rows.items():
                if new:
                    connection.execute(sqlalchemy.insert(model.__table__), new)
        for run_id, record in zip(run_ids, records, strict=True):
            if record.traceback:
                self.update(run_id, record)
        return run_ids

    def _rows(
        self, connection: Any, run_id: str, record: MlflowRecord, tags: Mapping[str, str]
    ) -> dict[Any, list[Any]]:
        end, own = record.end or _now(), {**tags, **record.tags, CELL: record.identity, "mlflow.runName": record.name}
        if not record.traceback:  # That is a file, and the run is whole only once it is there.
            own[MIRRORED] = record.state
        run = {"run_uuid": run_id, "name": record.name, "status": record.status, "user_id": "unknown"}
        run |= {"source_type": "UNKNOWN", "source_name": "", "entry_point_name": "", "source_version": ""}
        run |= {"artifact_uri": f"{self.experiment.artifact_location}/{run_id}/artifacts", "lifecycle_stage": "active"}
        times = {
            "start_time": record.start or end,
            "end_time": end,
            "experiment_id": int(self.experiment.experiment_id),
        }
        metric = {"run_uuid": run_id, "timestamp": end, "step": 0, "is_nan": False}
        metrics = [{**metric, "key": key, "value": value} for key, value in record.metrics.items()]
        rows: dict[Any, list[Any]] = {
            models.SqlRun: [{**run, **times}],
            models.SqlMetric: metrics,
            models.SqlLatestMetric: metrics,
            models.SqlParam: [{"run_uuid": run_id, "key": k, "value": v} for k, v in record.parameters.items()],
            models.SqlTag: [{"run_uuid": run_id, "key": k, "value": v} for k, v in own.items()],
        }
        if record.lineage:
            link = {"input_uuid": uuid.uuid4().hex}
            source = {"source_type": "DATASET", "source_id": self._dataset(connection, record.lineage)}
            rows[models.SqlInput] = [{**link, **source, "destination_type": "RUN", "destination_id": run_id}]
            rows[models.SqlInputTag] = [{**link, "name": _CONTEXT[0], "value": _CONTEXT[1]}]
        return rows

    def _dataset(self, connection: Any, lineage: Lineage) -> str:
        if lineage not in self._datasets:
            table = models.SqlDataset.__table__
            key = {"experiment_id": int(self.experiment.experiment_id), "name": lineage.name, "digest": lineage.digest}
            rest = {
                "dataset_source_type": "local",
                "dataset_source": lineage.source,
                "dataset_profile": lineage.profile,
            }
            row = {**key, **rest, "dataset_uuid": uuid.uuid4().hex}
            connection.execute(sqlalchemy.insert(table).prefix_with("OR IGNORE"), row)
            self._datasets[lineage] = connection.scalar(sqlalchemy.select(table.c.dataset_uuid).filter_by(**key))
        return self._datasets[lineage]


def _now() -> int:
    return int(1000 * time.time())
