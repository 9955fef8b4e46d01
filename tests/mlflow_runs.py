"""Reading a sweep's MLflow store, as a user would."""

import io

from mlflow import MlflowClient

import scsweep
from scsweep.orchestrator.tracking.layout import sqlite_uri
from scsweep.orchestrator.tracking.messages import Reporter
from scsweep.orchestrator.tracking.mirror import Mirror
from scsweep.tasks.store.shards import Store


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


def contents(children):
    """What two stores of one sweep agree on. Runs that failed are tried again by every launch."""
    return {
        name: run.info.status == "FINISHED"
        and (
            (run.data.metrics, run.data.params, run.inputs.to_dictionary()),
            (run.info.start_time, run.info.end_time, run.info.user_id, run.info.lifecycle_stage),
            {key: value for key, value in run.data.tags.items() if key != "mlflow.parentRunId"},
        )
        for name, run in children.items()
    }


def synced(folder, uri=""):
    """What the sync process does at a sweep's end, in this process. Gives its messages."""
    messages = io.StringIO()
    Mirror(Store(folder), uri, folder, Reporter(messages)).finish()
    return messages.getvalue()


def broken(data):
    raise KeyError("gone")


def small_sweep(data, out, **options):
    """Two runs that succeed, two that fail and two that are skipped."""
    options = {"seeds": [0, 1], "suites": "held_out", "controls": False, "workers": 0} | options
    return scsweep.run(data / "a.h5ad", ["pca", "lsi", broken], out=out, **options)
