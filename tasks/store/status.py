"""What the shards say has become of each grid cell."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import pyarrow as pa

from .manifest import Manifest, Run
from .shards import Store, shard_name

Status = Literal["ok", "failed", "skipped", "pending"]
ATTEMPT_FIELDS = ("stage", "attempt", "cause", "threads", "memory_gb", "gpu_share", "seconds", "node", "pid", "reason")


@dataclass(frozen=True)
class RunResult:
    cell: Run
    status: Status
    reason: str | None = None
    traceback: str | None = None
    scores: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """Rows of metric, value, status and reason, for each finished suite."""
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Time, memory and provenance of "embed" and of each finished suite."""

    @property
    def usage(self) -> dict[str, float | None]:
        """Time and memory, and the notes of the method and of each suite."""
        return {
            **{
                f"{'note' if stage == 'embed' else stage}.{name}": value
                for stage, info in self.stages.items()
                for name, value in info.get("notes", {}).items()
            },
            "embed_seconds": self.stages.get("embed", {}).get("seconds"),
            "score_seconds": sum(self.stages[suite]["seconds"] for suite in self.scores) or None,
            "peak_memory_mb": max((stage["peak_memory_mb"] for stage in self.stages.values()), default=None),
        }


def record_failure(
    store: Store, key: str, run_id: str, reason: str, traceback: str, info: dict[str, Any], *, final: bool
) -> None:
    """Keep one failed attempt at the task `key`. Without `final`, another attempt follows."""
    table = pa.table({"reason": [reason], "traceback": [traceback]})
    store.write("failures", f"{key}-{run_id}-{'final' if final else info['attempt']}", table, info)


class FailedAttempts:
    """The failed attempts of every run."""

    def __init__(self, store: Store) -> None:
        self._store, self._names = store, set[str]()
        self._by_key: dict[str, list[dict[str, Any]]] = {}
        self.refresh()

    def refresh(self) -> None:
        names = [name for name in self._store.keys("failures") if name not in self._names]
        self._names.update(names)
        for name, shard in zip(names, self._store.map(partial(self._store.read, "failures"), names), strict=True):
            if shard:
                key, run_id, _ = name.split("-")
                reason = shard.table["reason"][0].as_py()
                self._by_key.setdefault(key, []).append(shard.info | {"run": run_id, "reason": reason})

    def history(self, manifest: Manifest, result: RunResult) -> list[dict[str, Any]]:
        """A cell's attempts in order, of the stages that have ever failed."""
        cell = result.cell
        keys = (manifest.datasets[cell.dataset].prepare_key, cell.embed_key, *cell.score_keys.values())
        # One lost score task is stored under each of its suites.
        failed = {(i["run"], i["stage"], i["attempt"], i["reason"]): i for k in keys for i in self._by_key.get(k, [])}
        stages = {info["stage"] for info in failed.values()} if cell.embed_key else set()
        succeeded = {
            info["stage"]: info | {"cause": "ok"} for info in result.stages.values() if info["stage"] in stages
        }
        attempts = sorted([*failed.values(), *succeeded.values()], key=lambda info: info.get("started", 0))
        return [{name: info.get(name) for name in ATTEMPT_FIELDS} for info in attempts] if stages else []


def read_run(store: Store, manifest: Manifest, cell: Run) -> RunResult:
    dataset = manifest.datasets[cell.dataset]
    if cell.skipped:
        return RunResult(cell, "skipped", cell.skipped)
    if dataset.problem:
        return RunResult(cell, "failed", dataset.problem)

    scores = {}
    stages: dict[str, dict[str, Any]] = {}
    for suite, key in cell.score_keys.items():
        if shard := store.read("scores", key):
            scores[suite] = shard.table.to_pylist()
            # The embedding's record is repeated here, so that tables need not read embeddings.
            stages |= {"embed": shard.info["embed"], suite: shard.info["score"]}
    needed = (shard_name("embeddings", cell.embed_key), shard_name("cells", dataset.cells_key))
    if len(scores) == len(cell.score_keys) and all(map(store.has, needed)):
        return RunResult(cell, "ok", scores=scores, stages=stages)

    if skip := store.read("skips", cell.embed_key):
        return RunResult(cell, "skipped", skip.table["reason"][0].as_py())
    for key in (cell.embed_key, *cell.score_keys.values(), dataset.prepare_key):
        if failure := store.read("failures", f"{key}-{manifest.run_id}-final"):
            (row,) = failure.table.to_pylist()
            return RunResult(cell, "failed", row["reason"], row["traceback"] or None, scores, stages)
    return RunResult(cell, "pending", scores=scores, stages=stages)
