"""Reading and writing the runs of one experiment, through MLflow's public client."""

import os
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Experiment, InputTag, Metric, Param, Run, RunTag, ViewType

from scsweep.errors import UsageError

from .layout import ARTIFACTS, EXPERIMENT, IDENTITY_TAG, NAME_TAG, STATE_TAG, SWEEP_TAG, TRACEBACK
from .records import TAG_LENGTH, Lineage, MlflowRecord, TrackedRun

TRACEBACK_TAG = "scsweep.traceback"
_RUNNING = "RUNNING"


class RunStore:
    """Each method that changes a run keeps its `TrackedRun` in step."""

    def __init__(self, client: MlflowClient, experiment: Experiment) -> None:
        self.client = client
        self.experiment_id = experiment.experiment_id
        self.artifact_problem: str | None = None
        """Why files cannot be stored. After one failure no other is tried, since each may take long."""
        if experiment.lifecycle_stage != "active":
            client.restore_experiment(self.experiment_id)

    @classmethod
    def at(cls, uri: str, folder: Path) -> Self:
        """The store that ``--tracking-uri`` names. `folder` takes the artifacts if it has no server."""
        name = _experiment_name(uri)
        client = MlflowClient(uri)
        if experiment := client.get_experiment_by_name(name):
            return cls(client, experiment)
        # With no server to choose, MLflow would put artifacts in the working folder.
        location = None if uri.startswith(("http", "databricks")) else (folder / ARTIFACTS).as_uri()
        return cls(client, client.get_experiment(client.create_experiment(name, location)))

    def runs(self, sweep_id: str | None = None) -> list[TrackedRun]:
        """Those in the bin too."""
        query = f"tags.`{SWEEP_TAG}` = '{sweep_id}'" if sweep_id else ""
        found: list[TrackedRun] = []
        token = None
        while True:
            page = self.client.search_runs([self.experiment_id], query, ViewType.ALL, page_token=token)
            found += map(_tracked, page)
            token = page.token
            if not token:
                return found

    def start(self, name: str, tags: Mapping[str, str], start: int | None = None) -> TrackedRun:
        return _tracked(self.client.create_run(self.experiment_id, start, dict(tags), name))

    def create(self, record: MlflowRecord, tags: Mapping[str, str]) -> TrackedRun:
        """Four calls. The run counts as whole only after the last, which sets its status."""
        own_tags = {**tags, **record.tags, IDENTITY_TAG: record.identity, STATE_TAG: record.state}
        run = self.start(record.name, own_tags, record.start)
        self._fill(run, record)
        return run

    def update(self, run: TrackedRun, record: MlflowRecord) -> None:
        """Does nothing to a run that is whole and current."""
        if run.tags.get(STATE_TAG) == record.state and run.status != _RUNNING:
            return
        for name in list(run.tags):
            if name.startswith(("skipped.", TRACEBACK_TAG)) and name not in record.tags:
                self.delete_tag(run, name)
        self.set_tags(run, record.tags)
        self._fill(run, record)
        # Last, so that a run that a kill left half-written is written again.
        self.set_tags(run, {STATE_TAG: record.state})

    def _fill(self, run: TrackedRun, record: MlflowRecord) -> None:
        timestamp = record.end or int(1000 * time.time())
        metrics = [Metric(name, value, timestamp, 0) for name, value in record.metrics.items()]
        self.log(run, metrics, record.parameters, record.lineage)
        if record.traceback:
            self.put_traceback(run, record.traceback)
        self.end(run, record.status, record.end)

    def log(self, run: TrackedRun, metrics: list[Metric], parameters: dict[str, str], lineage: list[Lineage]) -> None:
        self.client.log_batch(run.run_id, metrics, [Param(*item) for item in parameters.items()])
        if lineage:
            self.client.log_inputs(run.run_id, list(map(_dataset_input, lineage)))
        run.parameters = parameters
        run.lineage = lineage

    def end(self, run: TrackedRun, status: str, end: int | None = None) -> None:
        self.client.set_terminated(run.run_id, status, end)
        run.status = status

    def set_tags(self, run: TrackedRun, tags: Mapping[str, str]) -> None:
        changed = {name: value for name, value in tags.items() if run.tags.get(name) != value}
        self.client.log_batch(run.run_id, tags=[RunTag(*item) for item in changed.items()])
        run.tags |= changed
        run.name = run.tags.get(NAME_TAG, run.name)

    def delete_tag(self, run: TrackedRun, name: str) -> None:
        if name in run.tags:
            self.client.delete_tag(run.run_id, name)
            del run.tags[name]

    def move_to_bin(self, run: TrackedRun) -> None:
        self.client.delete_run(run.run_id)
        run.active = False

    def restore(self, run: TrackedRun) -> None:
        if not run.active:
            self.client.restore_run(run.run_id)
            run.active = True

    def put_traceback(self, run: TrackedRun, text: str) -> None:
        if not self._try_upload(lambda: self.client.log_text(run.run_id, text, TRACEBACK)):
            self.set_tags(run, {TRACEBACK_TAG: text[-TAG_LENGTH:]})

    def traceback(self, run: TrackedRun) -> str:
        """Empty where there is none, or it cannot be reached."""
        with suppress(Exception), tempfile.TemporaryDirectory() as folder:
            return Path(self.client.download_artifacts(run.run_id, TRACEBACK, folder)).read_text(encoding="utf-8")
        return ""

    def put_files(self, run: TrackedRun, files: Mapping[str, bytes]) -> bool:
        """Gives whether they were stored."""
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                path = Path(folder, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            return not files or self._try_upload(lambda: self.client.log_artifacts(run.run_id, folder))

    def uploads(self, run: TrackedRun) -> list[str]:
        """The files and folders that users added to a run. None are seen where artifacts cannot be reached."""
        with suppress(Exception):  # Each kind of artifact store has errors of its own.
            return [item.path for item in self.client.list_artifacts(run.run_id) if item.path != TRACEBACK]
        return []

    def copy_uploads(self, source: TrackedRun, target: TrackedRun, names: list[str]) -> bool:
        """Gives whether they were copied."""

        def copy() -> None:
            with tempfile.TemporaryDirectory() as folder:
                for name in names:
                    self.client.download_artifacts(source.run_id, name, folder)
                self.client.log_artifacts(target.run_id, folder)

        return not names or self._try_upload(copy)

    def _try_upload(self, upload: Callable[[], None]) -> bool:
        if self.artifact_problem is None:
            try:
                upload()
            except Exception as error:  # A server may take runs from a client that cannot reach its artifacts.
                self.artifact_problem = f"{type(error).__name__}: {error}"
        return self.artifact_problem is None


def _experiment_name(uri: str) -> str:
    if not uri.startswith("databricks"):
        return EXPERIMENT
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "")
    if not name.startswith("/"):
        raise UsageError(
            "Databricks names an experiment by a workspace path. Set MLFLOW_EXPERIMENT_NAME to one, "
            "such as /Users/NAME/scsweep."
        )
    return name


def _tracked(run: Run) -> TrackedRun:
    datasets = [item.dataset for item in run.inputs.dataset_inputs] if run.inputs else []
    return TrackedRun(
        run_id=run.info.run_id,
        name=run.info.run_name,
        status=run.info.status,
        active=run.info.lifecycle_stage == "active",
        parameters=dict(run.data.params),
        tags=dict(run.data.tags),
        lineage=[Lineage(dataset.name, dataset.digest, dataset.source, dataset.profile) for dataset in datasets],
    )


def _dataset_input(lineage: Lineage) -> DatasetInput:
    dataset = Dataset(
        lineage.name, lineage.digest, lineage.source_type, lineage.source, lineage.schema, lineage.profile
    )
    return DatasetInput(dataset, [InputTag(*tag) for tag in lineage.tags])
