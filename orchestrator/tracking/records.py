"""A grid cell as an MLflow run."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from scsweep.tasks.store.manifest import Manifest, Run
from scsweep.tasks.store.status import RunResult
from scsweep.util.hashing import digest
from scsweep.version import __version__

# MLflow's limits.
_KEY, _PARAMETER, _TAG = 250, 6000, 8000


@dataclass(frozen=True)
class Lineage:
    name: str
    digest: str
    source: str
    profile: str


@dataclass(frozen=True)
class MlflowRecord:
    identity: str
    state: str
    """Changes whenever the run has to be written again."""
    name: str
    status: str
    start: int | None
    end: int | None
    metrics: dict[str, float]
    parameters: dict[str, str]
    tags: dict[str, str]
    lineage: Lineage | None
    traceback: str | None


def identity(manifest: Manifest, cell: Run) -> str:
    """Covers every parameter, since MLflow never lets one change."""
    return digest(cell.model_dump(), _parameters(manifest, cell))


def run_record(manifest: Manifest, result: RunResult, attempts: list[dict[str, Any]]) -> MlflowRecord:
    cell, stages, made = result.run, result.stages, result.stages.get("embed", {})
    rows = [row for rows in result.scores.values() for row in rows]
    values: dict[str, Any] = {row["metric"]: row["value"] for row in rows}
    values |= result.usage | {name: made.get(name) for name in ("peak_gpu_memory_mb", "memory_gb", "gpu_share")}
    values["failed_attempts"] = sum(attempt["cause"] != "ok" for attempt in attempts)
    tags: dict[str, Any] = {
        "status": result.status,
        "reason": result.reason or "",
        "scsweep.version": made.get("scsweep_version", __version__),
        "scsweep.method_code": manifest.methods[cell.method].identity,
        "scsweep.embed_key": cell.embed_key,
        **{name: made[name] for name in ("device", "cpu", "python", "libraries") if name in made},
        **{f"skipped.{row['metric']}": row["reason"] for row in rows if row["reason"]},
        **{f"attempt.{number}": json.dumps(attempt) for number, attempt in enumerate(attempts, 1)},
    }
    return MlflowRecord(
        identity(manifest, cell),
        digest(result.status, result.reason, stages, attempts),
        str(cell)[:_KEY],
        "FINISHED" if result.status == "ok" else "FAILED",
        int(1000 * made["started"]) if made else None,
        int(1000 * max(stage["started"] + stage["seconds"] for stage in stages.values())) if stages else None,
        {_legal(name): value for name, value in values.items() if value is not None and math.isfinite(value)},
        _texts(_parameters(manifest, cell), _PARAMETER),
        _texts(tags, _TAG),
        _lineage(manifest, cell),
        result.traceback,
    )


def _parameters(manifest: Manifest, cell: Run) -> dict[str, Any]:
    dataset, method = manifest.datasets[cell.dataset], manifest.methods[cell.method]
    names: dict[str, Any] = {"dataset": cell.dataset, "method": cell.method, "seed": cell.seed}
    return {
        **{f"method.{name}" if name in names else name: value for name, value in method.settings.items()},
        **{f"prepare.{name}": value for name, value in dataset.recipe.items()},
        **{f"score.{name}": value for name, value in manifest.scoring.items()},
        **dataset.model_dump(include={"modality", "study", "label_key", "batch_key"}, exclude_none=True),
        **names,
    }


def _lineage(manifest: Manifest, cell: Run) -> Lineage | None:
    dataset = manifest.datasets[cell.dataset]
    if dataset.sha256 is None:
        return None
    profile = json.dumps({"sha256": dataset.sha256, **({} if dataset.restricted else dataset.metadata)})
    # MLflow's digests hold 36 characters.
    return Lineage(
        cell.dataset,
        dataset.sha256[:32],
        json.dumps({"uri": "restricted" if dataset.restricted else dataset.source or dataset.path}),
        profile,
    )


@lru_cache(1024)
def _legal(key: str) -> str:
    """Users name settings and notes, and MLflow allows few characters."""
    return re.sub(r"[^\w. -]|\.(?=\.)", "_", key)[:_KEY]


def _texts(values: Mapping[str, Any], length: int) -> dict[str, str]:
    return {_legal(name): str(value)[:length] for name, value in values.items()}
