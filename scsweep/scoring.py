"""Scoring embeddings that a user already has: the steps of a sweep, in this process and with nothing stored."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scsweep.analysis.embedding_scores import EmbeddingScores
from scsweep.cohort.columns import BATCH, LABEL
from scsweep.cohort.dataset import Dataset, check_cohort, dataset_from, only_modality
from scsweep.cohort.levels import spelling_notes
from scsweep.cohort.load import load_datasets
from scsweep.cohort.options import READING_OPTIONS
from scsweep.errors import DatasetError, EmbeddingError, NotApplicable, UsageError, require_known
from scsweep.methods.builtin.controls import CONTROLS
from scsweep.methods.contract import MODALITIES, Method
from scsweep.methods.shipping.bundle import pack
from scsweep.orchestrator.config.routing import SettingsRouter
from scsweep.tasks.embed.stage import embed
from scsweep.tasks.embed.validation import checked_embedding
from scsweep.tasks.pipeline import Needs, columns_of, prepare_dataset, read_dataset_cells, resolve_dataset
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.score.declaration import Suite, Undefined
from scsweep.tasks.score.inputs import NO_COUNTS, Columns, ScoreInput, encode_columns
from scsweep.tasks.score.registry import find_suites
from scsweep.tasks.score.settings import Scoring
from scsweep.tasks.score.stage import score
from scsweep.tasks.store.keys import from_counts_key
from scsweep.tasks.store.manifest import DatasetRecord, Manifest, MethodRecord, Run
from scsweep.tasks.store.status import RunResult

if TYPE_CHECKING:
    from scsweep.cohort.readers.h5ad import H5adSource
    from scsweep.tasks.prepare.stage import Prepared

# The embeddings have a row for every cell, so none is filtered out.
_EVERY_CELL = {"min_features": 0, "max_mito": 1.0}


@dataclass(frozen=True)
class ScoreRequest:
    suites: list[Suite]
    recipe: Recipe
    scoring: Scoring

    @classmethod
    def of(cls, suites: Iterable[str] | None, settings: Mapping[str, Any] | None) -> ScoreRequest:
        router = SettingsRouter(settings)
        recipe = router.stage("prepare", Recipe).model_copy(update=_EVERY_CELL)
        request = cls(find_suites(suites), recipe, router.stage("score", Scoring))
        router.refuse_unused()
        return request


def score_array(z: Any, labels: Any, batches: Any, request: ScoreRequest) -> EmbeddingScores:
    embedding = checked_embedding(z)
    given = {LABEL: _per_cell(z, "labels", labels), BATCH: _per_cell(z, "batches", batches)}
    columns = encode_columns(given)
    for notes in spelling_notes(pd.DataFrame({role: np.asarray(given[role]) for role in columns})).values():
        _warn(notes)
    run = Run(dataset="the array", method="the embedding", seed=request.scoring.scoring_seed)
    result = _score_embedding(run, embedding, columns, {}, request)
    return EmbeddingScores(_manifest(DatasetRecord(path=""), [run], [], request), [result])


def _warn(notes: Iterable[str]) -> None:
    for note in notes:
        logging.getLogger(__name__).warning("%s.", note)


def _per_cell(z: Any, name: str, values: Any) -> Any:
    """`values` in the order of the rows of `z`. Where both name their cells, the names decide and not the positions."""
    if values is None:
        return None
    n_cells = np.shape(z)[0]
    if np.shape(values) != (n_cells,):
        raise UsageError(f"{name} has shape {np.shape(values)}; give one for each of the {n_cells} cells.")
    if not (isinstance(z, pd.DataFrame) and isinstance(values, pd.Series)) or values.index.equals(z.index):
        return values
    if values.index.is_unique and z.index.is_unique and z.index.isin(values.index).all():
        return values[z.index]
    if isinstance(values.index, pd.RangeIndex) or isinstance(z.index, pd.RangeIndex):
        return values
    raise UsageError(f"{name} and the embedding name different cells. Give both one index, or pass arrays.")


def score_obsm(
    data: Any, names: Sequence[str] | None, request: ScoreRequest, reading: Mapping[str, Any], *, controls: bool
) -> EmbeddingScores:
    """Entries of the `obsm` of a file or an AnnData. One that is unusable fails alone."""
    from scsweep.cohort.readers.h5ad import read_embeddings, read_outline
    from scsweep.tasks.prepare.stage import Prepared

    source, dataset = _open(data, reading)
    stored = read_embeddings(source, [names] if isinstance(names, str) else names)
    if not stored:
        raise UsageError(f"{dataset.id} has nothing in obsm. Store embeddings there, or use `scsweep run`.")
    outline = read_outline(source)
    if dataset.modality is None and len(outline["modalities"]) == 1:
        dataset.modality = outline["modalities"][0]
    record = resolve_dataset(dataset, outline, request.recipe, request.suites)
    _warn(record.notes)
    columns = columns_of(read_dataset_cells(source, record))
    chosen_controls = [control for control in CONTROLS if controls and control.name not in stored]

    matrices = Prepared.without_counts(record.n_cells)
    from_counts: dict[str, Any] = {}
    if chosen_controls or any(suite.from_counts for suite in request.suites):
        try:
            record.modality = record.modality or only_modality(dataset.id, outline["modalities"])
            matrices, from_counts = _prepare(source, record, request)
        except DatasetError as error:
            from_counts = {suite.name: Undefined(f"it needs counts: {error}") for suite in request.suites}

    seed = request.scoring.scoring_seed
    makers = {name: partial(checked_embedding, stored[name], record.n_cells) for name in stored}
    makers |= {control.name: partial(_embed_control, matrices, control, seed) for control in chosen_controls}
    results = []
    for name, make in makers.items():
        run = Run(dataset=dataset.id, method=name, seed=seed)
        try:
            results.append(_score_embedding(run, make(), columns, from_counts, request))
        except EmbeddingError as error:
            results.append(RunResult(run, "failed", str(error), failure={"stage": "embed", "unmeasured": False}))
        except NotApplicable as reason:
            results.append(RunResult(run, "skipped", str(reason)))
    return EmbeddingScores(_manifest(record, [result.run for result in results], chosen_controls, request), results)


def _open(data: Any, reading: Mapping[str, Any]) -> tuple[H5adSource, Dataset]:
    from scsweep.cohort.readers.h5ad import Parts

    require_known("option", reading, READING_OPTIONS)
    given = {name: value for name, value in reading.items() if value is not None}
    if not isinstance(data, Path):
        source = Parts.of(data)
        return source, dataset_from({**given, "id": source.name, "path": source.name}, Path(), source.name)
    dataset = dataset_from({**given, "path": data}, Path(), str(data))
    check_cohort([dataset])
    first, *others = load_datasets([dataset], lambda *_: None)
    if first.problem or others:
        raise UsageError(first.problem or f"{data.name} holds both genes and peaks. Choose with --modality.")
    return Path(str(first.dataset.path)), first.dataset


def _prepare(source: H5adSource, record: DatasetRecord, request: ScoreRequest) -> tuple[Prepared, dict[str, Any]]:
    """The matrices, and what each suite needs from the counts."""
    prepared = prepare_dataset(source, [record], Needs(request.suites, request.scoring))
    _warn(prepared.matrices.notes)
    from_counts = {
        suite.name: prepared.from_counts[from_counts_key(record, suite.from_counts)]
        for suite in request.suites
        if suite.from_counts
    }
    return prepared.matrices, from_counts


def _embed_control(matrices: Prepared, control: Method, seed: int) -> np.ndarray:
    return embed(matrices, None, pack(control, {}), seed).array


def _score_embedding(
    run: Run, embedding: np.ndarray, columns: Columns, from_counts: Mapping[str, Any], request: ScoreRequest
) -> RunResult:
    searches: dict[bytes, Any] = {}
    result = RunResult(run, "ok")
    for suite in request.suites:
        given = ScoreInput(embedding, columns, from_counts.get(suite.name, NO_COUNTS), searches)
        scores = score(given, suite, request.scoring)
        result.scores[suite.name] = scores.table.to_pylist()
        result.stages[suite.name] = {"notes": scores.notes, "details": scores.details}
    return result


def _manifest(record: DatasetRecord, runs: list[Run], controls: Sequence[Method], request: ScoreRequest) -> Manifest:
    """A sweep of one dataset, so that the statistics are those of `compare`."""
    control_names = {control.name for control in controls}
    methods = {
        run.method: MethodRecord(
            identity="",
            input="pcs",
            modalities=list(MODALITIES),
            settings={},
            control=run.method in control_names,
            sees_held_out=run.method not in control_names,
        )
        for run in runs
    }
    return Manifest(
        sweep_id="",
        launch_id="",
        datasets={runs[0].dataset: record},
        methods=methods,
        seeds=[runs[0].seed],
        **Manifest.describe_suites(request.suites),
        scoring=request.scoring.model_dump(),
        runs=runs,
    )
