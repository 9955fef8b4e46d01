"""The three stages as jobs that an executor can run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from scsweep.errors import DatasetError
from scsweep.methods.shipping.bundle import PackedMethod
from scsweep.tasks.embed.external.job import Allowance, embed_by_program
from scsweep.tasks.embed.stage import embed
from scsweep.tasks.pipeline import Needs, PreparedDataset, prepare_dataset
from scsweep.tasks.score.declaration import Suite
from scsweep.tasks.score.inputs import NO_COUNTS, Columns, SampledEmbedding, ScoreInput
from scsweep.tasks.score.settings import Scoring
from scsweep.tasks.score.stage import score
from scsweep.tasks.store.manifest import DatasetRecord
from scsweep.util.hashing import file_stamp

from .interface import JobResult, Outcome, WorkerContext
from .measurement import measured

MATRICES = "matrices"


@dataclass(frozen=True)
class PrepareArguments:
    key: str
    records: list[DatasetRecord]
    needs: Needs
    planned_stamp: list[int]


def prepare_job(context: WorkerContext, arguments: PrepareArguments, inputs: Mapping[str, Any]) -> JobResult:
    """The matrices and what each suite needs are kept apart, so that each goes only to the jobs that read it."""
    outcome = measured(context, _prepare_planned_file, arguments)
    if outcome.value is None:
        return JobResult({arguments.key: outcome})
    prepared: PreparedDataset = outcome.value
    tables = {
        key: pa.Table.from_pandas(cells, pa.schema(dict.fromkeys(cells, pa.string())), preserve_index=False)
        for key, cells in prepared.cells.items()
    }
    kept = {MATRICES: prepared.matrices, **prepared.from_counts}
    return JobResult({arguments.key: Outcome(outcome.info | prepared.summary, tables)}, kept)


def _prepare_planned_file(arguments: PrepareArguments) -> PreparedDataset:
    path = Path(arguments.records[0].path)
    prepared = prepare_dataset(path, arguments.records, arguments.needs)
    # Size and modification time only: a change of owner or mode leaves the content as it was.
    if file_stamp(path)[:2] != arguments.planned_stamp[:2]:
        raise DatasetError(f"{path.name} is not the file that the sweep planned with: it changed. Run again.")
    return prepared


@dataclass(frozen=True)
class EmbedArguments:
    key: str
    method: PackedMethod
    seed: int
    batches: np.ndarray | None
    allowance: Allowance


def embed_job(context: WorkerContext, arguments: EmbedArguments, inputs: Mapping[str, Any]) -> JobResult:
    given = (inputs[MATRICES], arguments.batches, arguments.method, arguments.seed)
    if arguments.method.program is None:
        return JobResult({arguments.key: measured(context, embed, *given, arguments.allowance.threads)})
    outcome = measured(context, embed_by_program, *given, arguments.allowance)
    if outcome.value is not None:
        embedded, facts = outcome.value
        info = outcome.info | facts
        info["seconds"] -= info["setup_seconds"]
        info["peak_memory_mb"] += info.pop("program_memory_mb")
        outcome = Outcome(info, embedded)
    return JobResult({arguments.key: outcome})


@dataclass(frozen=True)
class ScoreArguments:
    suites: dict[str, Suite]
    """By the key of each one's scores."""
    embedding: np.ndarray | SampledEmbedding
    columns: Columns
    settings: Scoring


def score_job(context: WorkerContext, arguments: ScoreArguments, inputs: Mapping[str, Any]) -> JobResult:
    """Each suite succeeds or fails alone. `inputs` has what they need from the counts, by suite."""
    searches: dict[bytes, Any] = {}
    outcomes = {}
    for key, suite in arguments.suites.items():
        given = ScoreInput(arguments.embedding, arguments.columns, inputs.get(suite.name, NO_COUNTS), searches)
        outcomes[key] = measured(context, score, given, suite, arguments.settings)
    return JobResult(outcomes)
