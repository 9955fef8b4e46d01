"""Ranking a sweep from before 0.3.0, which has no score suite, from the metrics that it holds."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scsweep.cohort.columns import BATCH, LABEL
from scsweep.tasks.score.inputs import MISSING, Columns, encode_columns
from scsweep.tasks.score.suites.held_out import HELD_OUT
from scsweep.tasks.score.suites.labels import LABELS
from scsweep.tasks.score.suites.score import SCORE
from scsweep.tasks.score.suites.score.parts import Parts, batches_of
from scsweep.tasks.store.embeddings import stored_width
from scsweep.tasks.store.manifest import Manifest
from scsweep.tasks.store.shards import Store
from scsweep.tasks.store.status import RunResult

# How those releases worded the failures that are not a method's own.
_NOT_THE_METHODS_FAULT = re.compile(
    r"No node (can give|with )|Its environment failed to build|This node cannot get|This worker's scsweep differs"
    r"|The worker could not load|Ray could not set up|.* on this node is not what|.* cannot be started: "
    r"|Only [\d,]+ of [\d,]+ genes "
)
_MIXING_WEIGHT = 0.25


class _Composition(NamedTuple):
    chance_agreement: float
    """That two cells have the same label."""
    n_batches: int
    mixed_ilisi: float
    """What `ilisi` is where batches are fully mixed."""
    batch_determines_label: float


def with_scores(
    manifest: Manifest, results: Sequence[RunResult], annotations: Callable[[str], pd.DataFrame]
) -> tuple[Manifest, Sequence[RunResult]]:
    """As if the score suite had run, but without its replicates. `annotations` gives a dataset's cell columns."""
    results = [_with_blame(result) for result in results]
    if SCORE.name in manifest.suites or not {LABELS.name, HELD_OUT.name} & manifest.suites.keys():
        return manifest, results
    composition = cache(lambda dataset: _composition(annotations(dataset)))
    metrics = {metric.name: metric for metric in SCORE.metrics} | manifest.metrics
    scored = [_with_score(r, composition(r.run.dataset)) if r.status == "ok" else r for r in results]
    return manifest.model_copy(update={"metrics": metrics}), scored


def with_widths(store: Store, results: Sequence[RunResult]) -> Sequence[RunResult]:
    """Those releases did not record an embedding's width beside its scores."""

    def lacks_width(result: RunResult) -> bool:
        return "embed" in result.stages and "width" not in result.stages["embed"]

    def with_width(result: RunResult) -> RunResult:
        if not lacks_width(result):
            return result
        embed_info = result.stages["embed"] | {"width": stored_width(store, result.run.embed_key)}
        return replace(result, stages=result.stages | {"embed": embed_info})

    return store.map(with_width, results) if any(map(lacks_width, results)) else results


def _with_blame(result: RunResult) -> RunResult:
    if not result.failure or "unmeasured" in result.failure:
        return result
    unmeasured = _NOT_THE_METHODS_FAULT.match(result.reason or "") is not None
    return replace(result, failure=result.failure | {"unmeasured": unmeasured})


def _with_score(result: RunResult, composition: _Composition) -> RunResult:
    stored = {row["metric"]: row["value"] for rows in result.scores.values() for row in rows if row["status"] == "ok"}
    values: dict[str, Any] = {}
    if {"ari", "nmi", "knn_accuracy"} <= stored.keys():
        kappa = (stored["knn_accuracy"] - composition.chance_agreement) / (1 - composition.chance_agreement)
        values |= _parts("label", stored["ari"] / 4 + stored["nmi"] / 4 + kappa / 2, stored.get("cilisi"))
    if "held_out" in stored and composition.n_batches < 2:
        values |= _parts("free", stored["held_out"], None)
    elif "held_out" in stored and "ilisi" in stored:
        values |= _parts("free", stored["held_out"], min(1, stored["ilisi"] / composition.mixed_ilisi))
    rows = [{"metric": name, "value": value, "status": "ok", "reason": None} for name, value in values.items()]
    stage = {"notes": {"batch_determines_label": composition.batch_determines_label}}
    return replace(result, scores=result.scores | {SCORE.name: rows}, stages=result.stages | {SCORE.name: stage})


def _parts(prefix: str, biology: float, mixing: float | None) -> dict[str, float]:
    if mixing is None:
        return {f"{prefix}_score": biology, f"{prefix}_biology": biology}
    score = Parts(biology, mixing).score(_MIXING_WEIGHT)
    return {f"{prefix}_score": score, f"{prefix}_biology": biology, f"{prefix}_mixing": mixing}


def _composition(cells: pd.DataFrame) -> _Composition:
    columns = encode_columns({role: cells[role] for role in (LABEL, BATCH)})
    shares = {}
    for role in (LABEL, BATCH):
        codes = columns[role].codes if role in columns else np.zeros(1, int)
        counts = np.bincount(codes[codes != MISSING])
        shares[role] = counts / counts.sum()
    n_batches = len(shares[BATCH])
    return _Composition(
        chance_agreement=float((shares[LABEL] ** 2).sum()),
        n_batches=n_batches,
        mixed_ilisi=(1 / float((shares[BATCH] ** 2).sum()) - 1) / max(n_batches - 1, 1),
        batch_determines_label=_batch_determines_label(columns),
    )


def _batch_determines_label(columns: Columns) -> float:
    from scsweep.tasks.score.suites.score.by_labels import entropy_explained  # It imports numba, which is slow.

    if LABEL not in columns or len(columns[LABEL].levels) < 2:
        return 0.0
    rows = np.flatnonzero(columns[LABEL].codes != MISSING)
    return entropy_explained(columns[LABEL].codes[rows], batches_of(columns, rows))
