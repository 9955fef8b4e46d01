"""Where a sweep's MLflow store is, and the names in it. This file does not import MLflow."""

import sys
from pathlib import Path
from urllib.parse import quote

DATABASE = "mlflow.db"
ARTIFACTS = "mlflow-artifacts"
BACKUP = "mlflow.db.backup"
LOCK = ".mlflow.lock"

EXPERIMENT = "scsweep"
SWEEP_TAG = "scsweep.sweep"
IDENTITY_TAG = "scsweep.cell"
STATE_TAG = "scsweep.mirrored"
OUTDATED_TAG = "scsweep.outdated"
RESTRICTED_TAG = "scsweep.restricted"
PARENT_TAG = "mlflow.parentRunId"
NAME_TAG = "mlflow.runName"
PARENT = "parent"
"""The identity of the run that stands for the whole sweep."""
TRACEBACK = "traceback.txt"

OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
}
# -P keeps the user's own files in the working folder from shadowing modules.
RUN_MODULE = (sys.executable, "-P", "-m")


def sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(database.as_posix())}"
