"""Reading a sweep's MLflow store, as a user would."""

from mlflow import MlflowClient

from scsweep.orchestrator.tracking.layout import sqlite_uri


def client_of(folder):
    return MlflowClient(sqlite_uri(folder / "mlflow.db"))


def runs_in(folder, uri=None):
    """The one parent run, and its children by name."""
    client = MlflowClient(uri) if uri else client_of(folder)
    runs = client.search_runs([client.get_experiment_by_name("scsweep").experiment_id])
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    children = {run.info.run_name: run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id}
    assert len(children) == len(runs) - 1, "duplicates"
    return parent, children
