"""Scoring embeddings that a user already has: the steps of a sweep, in this process and with nothing stored."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scsweep.analysis.embedding_scores import EmbeddingScores
from scsweep.cohort.columns import BATCH, DONOR, KEEP, LABEL
from scsweep.cohort.dataset import Dataset, check_cohort, dataset_from, only_modality
from scsweep.cohort.levels import spelling_notes
from scsweep.cohort.load import load_datasets
from scsweep.cohort.options import READING_OPTIONS
from scsweep.errors import DatasetError, EmbeddingError, NotApplicable, UsageError, require_known
from scsweep.methods.builtin.controls import CONTROLS
from scsweep.methods.contract import MODALITIES, Method
from scsweep.methods.shipping.bundle import pack
from scsweep.orchestrator.config.routing import SettingsRouter
from scsweep.tasks.embed.given import is_map, lined_up
from scsweep.tasks.embed.stage import embed
from scsweep.tasks.embed.validation import checked_embedding
from scsweep.tasks.pipeline import Needs, columns_of, prepare_dataset, read_dataset_cells, resolve_dataset
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.score.declaration import Suite, Undefined
from scsweep.tasks.score.inputs import NO_COUNTS, Columns, ScoreInput, encode_columns
from scsweep.tasks.score.registry import find_suites
from scsweep.tasks.score.settings import Scoring
from scsweep.tasks.score.stage import score
from scsweep.tasks.score.suites.scib import SCIB
from scsweep.tasks.store.keys import from_counts_key
from scsweep.tasks.store.manifest import DatasetRecord, Manifest, MethodRecord, Run
from scsweep.tasks.store.status import RunResult
from scsweep.util.console import plain_console

if TYPE_CHECKING:
    from scsweep.cohort.readers.h5ad import H5adSource
    from scsweep.tasks.prepare.stage import Prepared

# The embeddings have a row for every cell, so none is filtered out.
_EVERY_CELL = {"min_features": 0, "max_mito": 1.0}
# What messages call each argument of per-cell values, and its role.
_ARGUMENTS = {
    "label_key": ("labels", LABEL),
    "batch_key": ("batches", BATCH),
    "keep_key": ("keep_key", KEEP),
    "donor_key": ("donor_key", DONOR),
}


@dataclass(frozen=True)
class ScoreRequest:
    suites: list[Suite]
    recipe: Recipe
    scoring: Scoring
    names: Sequence[str] | None
    """The embeddings to score, if not all."""
    unintegrated: str | None
    controls: bool
    progress: bool

    @classmethod
    def of(
        cls,
        suites: Iterable[str] | None,
        settings: Mapping[str, Any] | None,
        names: Sequence[str] | None,
        unintegrated: str | None,
        *,
        controls: bool,
        progress: bool,
    ) -> ScoreRequest:
        router = SettingsRouter(settings)
        recipe = router.stage("prepare", Recipe).model_copy(update=_EVERY_CELL)
        scoring = router.stage("score", Scoring)
        router.refuse_unused()
        chosen = find_suites(suites)
        if unintegrated is not None and SCIB not in chosen:
            raise UsageError(
                f"Only the suite '{SCIB.name}' reads the unintegrated embedding. Name it among the suites."
            )
        names = [names] if isinstance(names, str) else names
        return cls(chosen, recipe, scoring, names, unintegrated, controls, progress)


@dataclass(frozen=True)
class _Cells:
    """The dataset that the embeddings are of."""

    name: str
    record: DatasetRecord
    columns: Columns
    matrices: Prepared
    from_counts: dict[str, Any]


def score_array(z: Any, request: ScoreRequest, keys: Mapping[str, Any]) -> EmbeddingScores:
    """`keys` have a value for each cell, under names such as ``label_key``."""
    checked_embedding(z)
    alone = replace(request, names=None, controls=False, progress=False)
    return score_arrays({"the embedding": z}, alone, keys)


def score_arrays(arrays: Mapping[Any, Any], request: ScoreRequest, keys: Mapping[str, Any]) -> EmbeddingScores:
    from scsweep.tasks.prepare.stage import Prepared

    stated = {
        key: values for key, values in keys.items() if not (values is None or (isinstance(values, str) and not values))
    }
    given = {_ARGUMENTS[key][0]: values for key, values in stated.items()}
    embeddings, given, n_cells = lined_up({str(name): array for name, array in arrays.items()}, given)
    by_role = {role: given[name] for name, role in _ARGUMENTS.values() if name in given}
    for notes in spelling_notes(pd.DataFrame(by_role)).values():
        _warn(notes)
    record = DatasetRecord(path="", n_cells=n_cells, columns={KEEP: ""} if KEEP in by_role else {})
    no_reference = {SCIB.name: Undefined("it needs counts, or an embedding named as unintegrated")}
    cells = _Cells("the arrays", record, encode_columns(by_role), Prepared.without_counts(n_cells), no_reference)
    return _score_all(embeddings, request.names or list(embeddings), cells, request)


def _warn(notes: Iterable[str]) -> None:
    for note in notes:
        logging.getLogger(__name__).warning("%s.", note)


def score_obsm(data: Any, request: ScoreRequest, reading: Mapping[str, Any]) -> EmbeddingScores:
    """Entries of the `obsm` of a file or an AnnData. One that is unusable fails alone."""
    from scsweep.cohort.readers.h5ad import read_embeddings, read_outline
    from scsweep.tasks.prepare.stage import Prepared

    source, dataset = _open(data, reading)
    reference = [] if request.unintegrated is None else [request.unintegrated]
    stored = read_embeddings(source, request.names and [*request.names, *reference])
    names = request.names or _without_maps(stored)
    if not names:
        raise UsageError(f"{dataset.id} has no embedding in obsm. Store some there, or use `scsweep run`.")
    outline = read_outline(source)
    if dataset.modality is None and len(outline["modalities"]) == 1:
        dataset.modality = outline["modalities"][0]
    record = resolve_dataset(dataset, outline, request.recipe, request.suites)
    _warn(record.notes)
    columns = columns_of(read_dataset_cells(source, record))

    matrices = Prepared.without_counts(record.n_cells)
    from_counts: dict[str, Any] = {}
    if request.controls or any(suite.from_counts for suite in request.suites):
        _report("Preparing the counts", request)
        try:
            record.modality = record.modality or only_modality(dataset.id, outline["modalities"])
            matrices, from_counts = _prepare(source, record, request)
        except DatasetError as error:
            from_counts = {suite.name: Undefined(f"it needs counts: {error}") for suite in request.suites}
    return _score_all(stored, names, _Cells(dataset.id, record, columns, matrices, from_counts), request)


def _without_maps(stored: Mapping[str, Any]) -> list[str]:
    if maps := [name for name, entry in stored.items() if is_map(name, entry)]:
        _warn([f"Left out, as maps or spatial coordinates: {', '.join(maps)}. To score one, name it in embeddings"])
    return [name for name in stored if name not in maps]


def _report(line: str, request: ScoreRequest) -> None:
    plain_console(stderr=True, force_jupyter=False, quiet=not request.progress).print(line)


def _score_all(
    stored: Mapping[str, Any], names: Sequence[str], cells: _Cells, request: ScoreRequest
) -> EmbeddingScores:
    require_known("embedding", names, stored)
    n_cells = cells.record.n_cells
    from_counts = cells.from_counts
    if request.unintegrated is not None:
        from scsweep.tasks.score.suites.scib.batch_variance import batch_variance

        require_known("embedding", [request.unintegrated], stored)
        before = checked_embedding(stored[request.unintegrated], n_cells)
        from_counts = from_counts | {SCIB.name: batch_variance(before, cells.columns, request.scoring)}

    seed = request.scoring.scoring_seed
    controls = [control for control in CONTROLS if request.controls and control.name not in names]
    makers = {name: partial(checked_embedding, stored[name], n_cells) for name in names}
    makers |= {control.name: partial(_embed_control, cells.matrices, control, seed) for control in controls}
    results = []
    for number, (name, make) in enumerate(makers.items(), 1):
        _report(f"[{number}/{len(makers)}] Scoring {name}", request)
        run = Run(dataset=cells.name, method=name, seed=seed)
        try:
            results.append(_score_embedding(run, make(), cells.columns, from_counts, request))
        except EmbeddingError as error:
            results.append(RunResult(run, "failed", str(error), failure={"stage": "embed", "unmeasured": False}))
        except NotApplicable as reason:
            results.append(RunResult(run, "skipped", str(reason)))
    return EmbeddingScores(_manifest(cells.record, [result.run for result in results], controls, request), results)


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
