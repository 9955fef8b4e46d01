"""What the shards say has become of each run."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import pyarrow as pa

from scsweep.tasks.embed.reads.record import Reads

from .manifest import Manifest, Run
from .shards import Store, shard_name

Status = Literal["ok", "failed", "skipped", "pending"]
ATTEMPT_FIELDS = ("stage", "attempt", "cause", "threads", "memory_gb", "gpu_share", "seconds", "node", "pid", "reason")


@dataclass(frozen=True)
class RunResult:
    run: Run
    status: Status
    reason: str | None = None
    traceback: str | None = None
    scores: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """Rows of metric, value, status and reason, for each finished suite."""
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Time, memory and provenance of "embed" and of each finished suite."""
    failure: dict[str, Any] = field(default_factory=dict)
    """The same of the attempt that failed, with its stage and cause."""

    @property
    def usage(self) -> dict[str, float | None]:
        """Time and memory, and the numeric notes of the method and of each suite."""
        usage: dict[str, float | None] = {}
        for stage, info in self.stages.items():
            prefix = "note" if stage == "embed" else stage
            notes = info.get("notes", {})
            usage |= {f"{prefix}.{name}": value for name, value in notes.items() if isinstance(value, int | float)}
        usage["embed_seconds"] = self.stages.get("embed", {}).get("seconds")
        usage["score_seconds"] = sum(self.stages[suite]["seconds"] for suite in self.scores) or None
        usage["peak_memory_mb"] = max((stage["peak_memory_mb"] for stage in self.stages.values()), default=None)
        return usage

    @property
    def messages(self) -> dict[str, Any]:
        """What the method printed and warned of, and its notes that are not numbers. They may quote the data."""
        info = self.stages.get("embed") or (self.failure if self.failure.get("stage") == "embed" else {})
        notes = info.get("notes", {})
        return {
            **{f"note.{name}": value for name, value in notes.items() if not isinstance(value, int | float)},
            "warnings": "\n".join(info.get("warnings", [])) or None,
            "output": info.get("output"),
        }


def read_run(store: Store, manifest: Manifest, run: Run) -> RunResult:
    dataset = manifest.datasets[run.dataset]
    if run.skipped:
        return RunResult(run, "skipped", run.skipped)
    if dataset.problem:
        return RunResult(run, "failed", dataset.problem)

    scores = {}
    stages: dict[str, dict[str, Any]] = {}
    for suite, key in run.score_keys.items():
        if shard := store.read("scores", key):
            scores[suite] = shard.table.to_pylist()
            # The embedding's record is repeated here, so that tables need not read embeddings.
            stages |= {"embed": shard.info["embed"], suite: shard.info["score"]}
    needed = (shard_name("embeddings", run.embed_key), shard_name("cells", dataset.cells_key))
    if len(scores) == len(run.score_keys) and all(map(store.has, needed)):
        return RunResult(run, "ok", scores=scores, stages=stages)

    if skip := store.read("skips", run.embed_key):
        return RunResult(run, "skipped", skip.table["reason"][0].as_py())
    for key in (run.embed_key, *run.score_keys.values(), dataset.prepare_key):
        if failure := store.read("failures", f"{key}-{manifest.launch_id}-final"):
            (row,) = failure.table.to_pylist()
            return RunResult(run, "failed", row["reason"], row["traceback"] or None, scores, stages, failure.info)
    return RunResult(run, "pending", scores=scores, stages=stages)


def record_failure(
    store: Store, key: str, launch_id: str, reason: str, traceback: str, info: dict[str, Any], *, final: bool
) -> None:
    """Keep one failed attempt at the task `key`. Without `final`, another attempt follows."""
    table = pa.table({"reason": [reason], "traceback": [traceback]})
    store.write("failures", f"{key}-{launch_id}-{'final' if final else info['attempt']}", table, info)


def record_reads(store: Store, key: str, reads: Reads | None, *, isolated: bool) -> None:
    """Call it before storing the result of the run `key`. A built-in method has no `reads`."""
    if reads is None and isolated:
        return
    record = (reads or Reads()).with_this_environment()
    store.write("reads", key, pa.table({}), record.model_dump() | {"isolated": isolated})


class FailedAttempts:
    """The failed attempts of every launch of a sweep."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._shard_names: set[str] = set()
        self._by_key: dict[str, list[dict[str, Any]]] = {}
        self.refresh()

    def refresh(self) -> None:
        names = [name for name in self._store.keys("failures") if name not in self._shard_names]
        self._shard_names.update(names)
        shards = self._store.map(partial(self._store.read, "failures"), names)
        for name, shard in zip(names, shards, strict=True):
            if shard:
                key, launch_id, _ = name.split("-")
                reason = shard.table["reason"][0].as_py()
                self._by_key.setdefault(key, []).append(shard.info | {"launch": launch_id, "reason": reason})

    def history(self, manifest: Manifest, result: RunResult) -> list[dict[str, Any]]:
        """A run's attempts in order, of the stages that have ever failed."""
        run = result.run
        if not run.embed_key:
            return []
        failed = {}
        for key in (manifest.datasets[run.dataset].prepare_key, run.embed_key, *run.score_keys.values()):
            for info in self._by_key.get(key, []):
                # One lost score task is stored under each of its suites.
                failed[info["launch"], info["stage"], info["attempt"], info["reason"]] = info
        failed_stages = {info["stage"] for info in failed.values()}
        succeeded = {
            info["stage"]: info | {"cause": "ok"} for info in result.stages.values() if info["stage"] in failed_stages
        }
        attempts = sorted([*failed.values(), *succeeded.values()], key=lambda info: info.get("started", 0))
        return [{name: info.get(name) for name in ATTEMPT_FIELDS} for info in attempts]
