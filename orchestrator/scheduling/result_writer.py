"""Storing what an attempt brought back."""

import time
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from scsweep.errors import StorageError
from scsweep.orchestrator.ray_backend.worker import Outcomes
from scsweep.tasks.score.registry import SUITES
from scsweep.tasks.store.shards import Shard, Store, embedding_table
from scsweep.tasks.store.status import record_failure

from .attempt import Attempt

PATIENCE_SECONDS = 30


class ResultWriter:
    def __init__(self, store: Store, run_id: str, tell: Callable[[str], None]) -> None:
        self._store, self._run_id, self._tell = store, run_id, tell
        self._embeddings: dict[str, Shard] = {}

    def embedding(self, key: str) -> Shard:
        """Kept in memory from its arrival until it is scored."""
        if key not in self._embeddings:
            self._embeddings[key] = self._store.require("embeddings", key)
        return self._embeddings[key]

    def record(self, attempt: Attempt, outcomes: Outcomes, *, final: bool) -> None:
        """Waits a while for a full disk to be freed or a store to come back, since the result exists nowhere else."""
        deadline = None
        while True:
            try:
                return self._write(attempt, outcomes, final)
            except StorageError as error:
                if deadline is None:
                    deadline = time.monotonic() + PATIENCE_SECONDS
                    self._tell(f"{error} Trying again for {PATIENCE_SECONDS} s.")
                if time.monotonic() >= deadline:
                    raise
                time.sleep(1)

    def _write(self, attempt: Attempt, outcomes: Outcomes, final: bool) -> None:
        task, store, request = attempt.task, self._store, attempt.request
        asked = {"threads": request.cpus, "memory_gb": request.memory_gb, "gpu_share": request.gpu_share}
        for suite, outcome in outcomes.items():
            key, value = task.suites.get(suite, task.key), outcome.value
            info: dict[str, Any] = (
                attempt.where | outcome.info | asked | {"stage": task.stage, "attempt": task.attempts}
            )
            if outcome.failure:
                info["cause"] = outcome.cause
                record_failure(store, key, self._run_id, outcome.failure, outcome.traceback, info, final=final)
            elif outcome.skipped:
                store.write("skips", key, pa.table({"reason": [outcome.skipped]}), info)
            elif task.stage == "prepare":
                for cells_key, table in value.items():
                    if not store.intact("cells", cells_key):
                        store.write("cells", cells_key, table, info)
            elif task.stage == "embed":
                shard = Shard(
                    embedding_table(value.array), info | {"notes": value.notes, "used_batches": value.used_batches}
                )
                store.write("embeddings", key, shard.table, shard.info)
                self._embeddings[key] = shard
            else:
                if SUITES[suite].keeps_columns:
                    store.write("maps", key, value.per_cell, {})
                made = {"embed": self.embedding(task.cell.embed_key).info, "score": info | {"notes": value.notes}}
                store.write("scores", key, value.table, made)
        if task.stage == "score":
            self._embeddings.pop(task.cell.embed_key, None)
