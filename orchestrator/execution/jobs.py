"""The three stages as jobs that an executor can run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from scsweep.errors import DatasetError
from scsweep.methods.shipping.libraries import versions_of
from scsweep.tasks.embed.external.job import ProgramRun, embed_by_program, program_reads
from scsweep.tasks.pipeline import Needs, PreparedDataset, prepare_dataset
from scsweep.tasks.score.declaration import Suite
from scsweep.tasks.score.inputs import NO_COUNTS, Columns, SampledEmbedding, ScoreInput
from scsweep.tasks.score.settings import Scoring
from scsweep.tasks.score.stage import score
from scsweep.tasks.store.manifest import DatasetRecord
from scsweep.util.hashing import file_stamp

from .function_runs import EmbedArguments, run_in_this_process, run_isolated
from .interface import JobResult, Outcome, WorkerContext
from .measurement import measured, with_output, with_provenance

MATRICES = "matrices"


@dataclass(frozen=True)
class PrepareArguments:
    key: str
    records: list[DatasetRecord]
    needs: Needs
    stored: dict[str, tuple[str, str]]
    """The file and name of each entry of `obsm`, by its digest: files with the same counts may differ in these."""
    planned_stamps: dict[str, list[int]]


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
    from scsweep.cohort.readers.h5ad import read_embeddings

    prepared = prepare_dataset(Path(arguments.records[0].path), arguments.records, arguments.needs)
    stored = {key: read_embeddings(Path(path), [name])[name] for key, (path, name) in arguments.stored.items()}
    for path, stamp in arguments.planned_stamps.items():
        # Size and modification time only: a change of owner or mode leaves the content as it was.
        if file_stamp(Path(path))[:2] != stamp[:2]:
            raise DatasetError(f"{Path(path).name} is not the file that the sweep planned with: it changed. Run again.")
    return replace(prepared, matrices=replace(prepared.matrices, stored=stored))


def embed_job(context: WorkerContext, arguments: EmbedArguments, inputs: Mapping[str, Any]) -> JobResult:
    embed = _embed_by_function if arguments.method.program is None else _embed_by_program
    return JobResult({arguments.key: embed(context, arguments, inputs[MATRICES])})


def _embed_by_function(context: WorkerContext, arguments: EmbedArguments, prepared: Any) -> Outcome:
    run = run_in_this_process if context.interactive else run_isolated
    outcome = with_provenance(context, partial(run, arguments, prepared))
    outcome.info["libraries"] = outcome.info["libraries"] | versions_of(arguments.method.libraries)
    return outcome


def _embed_by_program(context: WorkerContext, arguments: EmbedArguments, prepared: Any) -> Outcome:
    method = arguments.method
    outcome = measured(
        context, embed_by_program, prepared, arguments.batches, method, arguments.seed, arguments.allowance
    )
    info = outcome.info
    if not outcome.failure:
        info["reads"] = program_reads(method.program)
    if outcome.value is None:
        return outcome
    run: ProgramRun = outcome.value
    info.update(libraries=run.libraries, device=run.device, setup_seconds=run.setup_seconds)
    info["seconds"] -= run.setup_seconds
    info["peak_memory_mb"] += run.ending.peak_memory_mb
    return with_output(Outcome(info, run.embedded), run.ending.output)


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
