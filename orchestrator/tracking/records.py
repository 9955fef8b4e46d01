"""A run of a sweep as MLflow shows it."""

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

from .layout import IDENTITY_TAG, NAME_TAG, PARENT, PARENT_TAG, RESTRICTED_TAG

# MLflow's limits, in characters.
KEY_LENGTH = 250
_PARAMETER_LENGTH = 6000
TAG_LENGTH = 8000
DIGEST_LENGTH = 32

_PROVENANCE = ("device", "cpu", "python", "libraries")
_OWN_TAGS = {"status", "reason", "datasets", "methods", PARENT_TAG, NAME_TAG, *_PROVENANCE}
_OWN_TAG_PREFIXES = ("scsweep.", "skipped.", "attempt.", "cells.")


@dataclass(frozen=True)
class Lineage:
    """A dataset as MLflow records it."""

    name: str
    digest: str
    source: str
    profile: str | None
    source_type: str = "local"
    schema: str | None = None
    tags: tuple[tuple[str, str], ...] = (("mlflow.data.context", "training"),)


@dataclass(frozen=True)
class MlflowRecord:
    """What a run should hold, by the shards."""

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
    lineage: list[Lineage]
    traceback: str | None


@dataclass
class TrackedRun:
    """What a run does hold, but for its metrics and files."""

    run_id: str
    name: str
    status: str
    active: bool
    """False in MLflow's bin."""
    parameters: dict[str, str]
    tags: dict[str, str]
    lineage: list[Lineage]

    @property
    def identity(self) -> str | None:
        """None for a run that a user made."""
        return self.tags.get(IDENTITY_TAG)

    @property
    def place(self) -> tuple[str | None, ...]:
        """Equal for a run and the one that replaces it when settings or suites change."""
        place = tuple(self.parameters.get(name) for name in ("dataset", "method", "seed"))
        if RESTRICTED_TAG in self.tags:
            # A restricted row's number can pass to another row.
            return (self.tags[RESTRICTED_TAG], *place[1:])
        return place

    @property
    def users_tags(self) -> dict[str, str]:
        """The tags that users added, among them their note and their name for the run."""
        tags = {name: value for name, value in self.tags.items() if not is_own_tag(name)}
        if self.identity != PARENT and self.parameters and self.name != _run_name(self.parameters):
            tags[NAME_TAG] = self.name
        return tags


def is_own_tag(name: str) -> bool:
    return name in _OWN_TAGS or name.startswith(_OWN_TAG_PREFIXES)


class Records:
    """Takes a manifest, runs and results that have been through `Redaction`."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest

    def identity(self, run: Run) -> str:
        """Covers every parameter, since MLflow never lets one change."""
        return digest(run.model_dump(), self._parameters(run))

    def of(self, result: RunResult, attempts: list[dict[str, Any]]) -> MlflowRecord:
        run = result.run
        parameters = _texts(self._parameters(run), _PARAMETER_LENGTH)
        started = result.stages.get("embed", {}).get("started")
        ended = max((stage["started"] + stage["seconds"] for stage in result.stages.values()), default=None)
        return MlflowRecord(
            identity=self.identity(run),
            state=digest(result.status, result.reason, result.stages, attempts),
            name=_run_name(parameters),
            status="FINISHED" if result.status == "ok" else "FAILED",
            start=_milliseconds(started),
            end=_milliseconds(ended),
            metrics=_metrics(result, attempts),
            parameters=parameters,
            tags=_texts(self._tags(result, attempts), TAG_LENGTH),
            lineage=self._lineage(run),
            traceback=result.traceback,
        )

    def _parameters(self, run: Run) -> dict[str, Any]:
        dataset = self._manifest.datasets[run.dataset]
        settings = self._manifest.methods[run.method].settings
        names: dict[str, Any] = {"dataset": run.dataset, "method": run.method, "seed": run.seed}
        return {
            **{f"method.{name}" if name in names else name: value for name, value in settings.items()},
            **{f"prepare.{name}": value for name, value in dataset.recipe.items()},
            **{f"score.{name}": value for name, value in self._manifest.scoring.items()},
            **dataset.model_dump(include={"modality", "study", "label_key", "batch_key"}, exclude_none=True),
            **names,
        }

    def _tags(self, result: RunResult, attempts: list[dict[str, Any]]) -> dict[str, Any]:
        embed_info = result.stages.get("embed", {})
        dataset = self._manifest.datasets[result.run.dataset]
        # Stands for the row's data, and cannot be traced to a name.
        restricted = {RESTRICTED_TAG: dataset.cells_key or result.run.dataset} if dataset.restricted else {}
        return {
            **restricted,
            "status": result.status,
            "reason": result.reason or "",
            "scsweep.version": embed_info.get("scsweep_version", __version__),
            "scsweep.method_code": self._manifest.methods[result.run.method].identity,
            "scsweep.embed_key": result.run.embed_key,
            **{name: embed_info[name] for name in _PROVENANCE if name in embed_info},
            **{f"skipped.{row['metric']}": row["reason"] for row in _score_rows(result) if row["reason"]},
            **{f"attempt.{number}": json.dumps(attempt) for number, attempt in enumerate(attempts, 1)},
        }

    def _lineage(self, run: Run) -> list[Lineage]:
        dataset = self._manifest.datasets[run.dataset]
        if dataset.sha256 is None:  # It could not be read, or is restricted.
            return []
        source = {"uri": dataset.source or dataset.path}
        profile = {"sha256": dataset.sha256, **dataset.metadata}
        return [Lineage(run.dataset, dataset.sha256[:DIGEST_LENGTH], json.dumps(source), json.dumps(profile))]


def _run_name(parameters: Mapping[str, str]) -> str:
    return f"{parameters.get('dataset')} / {parameters.get('method')} / seed {parameters.get('seed')}"[:KEY_LENGTH]


def _score_rows(result: RunResult) -> list[dict[str, Any]]:
    return [row for rows in result.scores.values() for row in rows]


def _metrics(result: RunResult, attempts: list[dict[str, Any]]) -> dict[str, float]:
    embed_info = result.stages.get("embed", {})
    values: dict[str, Any] = {
        **{row["metric"]: row["value"] for row in _score_rows(result)},
        **result.usage,
        **{name: embed_info.get(name) for name in ("peak_gpu_memory_mb", "memory_gb", "gpu_share")},
        "failed_attempts": sum(attempt["cause"] != "ok" for attempt in attempts),
    }
    return {_legal_key(name): value for name, value in values.items() if value is not None and math.isfinite(value)}


def _milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else int(1000 * seconds)


@lru_cache(1024)
def _legal_key(key: str) -> str:
    """Users name settings and notes, and MLflow allows few characters."""
    return re.sub(r"[^\w. -]|\.(?=\.)", "_", key)[:KEY_LENGTH]


def _texts(values: Mapping[str, Any], length: int) -> dict[str, str]:
    return {_legal_key(name): str(value)[:length] for name, value in values.items()}
