"""Storing what an attempt brought back."""

import time
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from scsweep.errors import StorageError, UnstorableResult
from scsweep.orchestrator.execution.interface import Outcome, Outcomes
from scsweep.orchestrator.planning.plan import Plan
from scsweep.tasks.embed.stage import Embedded
from scsweep.tasks.score.stage import Scores
from scsweep.tasks.store.embeddings import write_embedding
from scsweep.tasks.store.status import record_failure, record_reads
from scsweep.util.blocks import is_large

from .attempt import Attempt
from .unscored import UnscoredEmbeddings

PATIENCE_SECONDS = 30


class ResultWriter:
    def __init__(self, plan: Plan, warn: Callable[[str], None]) -> None:
        self._plan = plan
        self._store = plan.store
        self._warn = warn
        self.unscored = UnscoredEmbeddings(plan.store)

    def write(self, attempt: Attempt, outcomes: Outcomes, *, final: bool) -> None:
        """Waits a while for a full disk to be freed or a store to come back, since the result exists nowhere else."""
        deadline = None
        while True:
            try:
                for key, outcome in outcomes.items():
                    self._write_outcome(attempt, key, outcome, final=final)
                break
            except StorageError as error:
                if deadline is None:
                    deadline = time.monotonic() + PATIENCE_SECONDS
                    self._warn(f"{error} Trying again for {PATIENCE_SECONDS} s.")
                if time.monotonic() < deadline:
                    time.sleep(1)
                elif any(map(_is_large, outcomes.values())):  # Smaller results may still fit.
                    raise UnstorableResult(f"The embedding could not be stored. {error}") from None
                else:
                    raise
            except (pa.ArrowException, MemoryError, TypeError, ValueError) as error:
                raise UnstorableResult(f"The result could not be stored: {error!r}") from None
        if attempt.task.stage == "score":
            self.unscored.forget(attempt.task.run.embed_key)

    def _write_outcome(self, attempt: Attempt, key: str, outcome: Outcome, *, final: bool) -> None:
        stage = attempt.task.stage
        info = {
            **attempt.where,
            **outcome.info,
            "threads": attempt.request.cpus,
            "memory_gb": attempt.request.memory_gb,
            "gpu_share": attempt.request.gpu_share,
            "stage": stage,
            "attempt": attempt.number,
        }
        reads = info.pop("reads", None)
        if stage == "embed" and not outcome.failure:
            info["isolated"] = self._plan.is_isolated(attempt.task.run.method)
            record_reads(self._store, key, reads, isolated=info["isolated"])
        if failure := outcome.failure:
            info |= {"cause": failure.cause, "unmeasured": failure.unmeasured}
            launch_id = self._plan.manifest.launch_id
            record_failure(self._store, key, launch_id, failure.reason, failure.traceback, info, final=final)
        elif outcome.skipped:
            self._store.write("skips", key, pa.table({"reason": [outcome.skipped]}), info)
        elif stage == "prepare":
            self._write_cells(outcome.value, info)
            for note in info.get("selection_notes", ()):
                self._warn(f"{attempt.task.run.dataset}: {note}.")
        elif stage == "embed":
            self._write_embedding(key, outcome.value, info)
        else:
            self._write_scores(attempt, key, outcome.value, info)

    def _write_cells(self, tables: dict[str, pa.Table], info: dict[str, Any]) -> None:
        for key, table in tables.items():
            if not self._store.intact("cells", key):
                self._store.write("cells", key, table, info)

    def _write_embedding(self, key: str, embedded: Embedded, info: dict[str, Any]) -> None:
        info = info | {"notes": embedded.notes, "used_batches": embedded.used_batches, "width": embedded.array.shape[1]}
        write_embedding(self._store, key, embedded.array, info)
        self.unscored.add(key, embedded.array, info)

    def _write_scores(self, attempt: Attempt, key: str, scores: Scores, info: dict[str, Any]) -> None:
        (suite,) = (name for name, score_key in attempt.score_keys.items() if score_key == key)
        if self._plan.configuration.suites[suite].stores_cells:
            self._store.write("maps", key, scores.per_cell, {})
        stages = {
            "embed": self.unscored.info(attempt.task.run.embed_key),
            "score": info | {"notes": scores.notes, "details": scores.details},
        }
        self._store.write("scores", key, scores.table, stages)


def _is_large(outcome: Outcome) -> bool:
    return isinstance(outcome.value, Embedded) and is_large(outcome.value.array.nbytes)
