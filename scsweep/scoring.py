"""Scoring embeddings that a user already has, without Ray."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from scsweep.cohort.columns import choose_columns
from scsweep.cohort.dataset import Dataset, check_cohort, dataset_from, only_modality
from scsweep.cohort.load import load_datasets
from scsweep.errors import DatasetError, EmbeddingError, NotApplicable, UsageError, unknown
from scsweep.methods.builtin.controls import CONTROLS
from scsweep.methods.contract import MODALITIES, Data
from scsweep.methods.shipping.bundle import pack
from scsweep.orchestrator.config.resolve import Settings
from scsweep.tasks.embed.stage import checked_embedding
from scsweep.tasks.prepare.recipe import Recipe, Scoring
from scsweep.tasks.score.inputs import Evidence, ScoreInput, codes
from scsweep.tasks.score.registry import METRICS, Suite, Undefined, find_suites
from scsweep.tasks.score.stage import score
from scsweep.util.threads import pinned

if TYPE_CHECKING:
    from scsweep.cohort.readers.h5ad import H5adSource

# The embeddings have a row for every cell, so none is filtered out.
_EVERY_CELL = {"min_features": 0, "max_mito": 1.0}


def score_array(
    z: Any, labels: Any, batches: Any, suites: Iterable[str] | None, given: Mapping[str, Any] | None
) -> pd.DataFrame:
    """A row of metric, value, status and reason for each metric."""
    settings = Settings(given)
    scoring = settings.stage("score", Scoring)
    settings.refuse_unused()
    embedding = checked_embedding(z)
    for name, values in {"labels": labels, "batches": batches}.items():
        if values is not None and np.shape(values) != (len(embedding),):
            raise UsageError(f"{name} has shape {np.shape(values)}; give one for each of the {len(embedding)} cells.")
    subject = ScoreInput(
        embedding, codes(_in_order_of(z, "labels", labels)), codes(_in_order_of(z, "batches", batches))
    )
    return _scores(subject, find_suites(suites), scoring)


def _in_order_of(z: Any, name: str, values: Any) -> Any:
    """Where both sides name the same cells, the names decide and not the positions."""
    if not (isinstance(z, pd.DataFrame) and isinstance(values, pd.Series)) or values.index.equals(z.index):
        return values
    if values.index.is_unique and z.index.is_unique and z.index.isin(values.index).all():
        return values[z.index]
    if isinstance(values.index, pd.RangeIndex) or isinstance(z.index, pd.RangeIndex):
        return values
    raise UsageError(f"{name} and the embedding name different cells. Give both one index, or pass arrays.")


def _scores(subject: ScoreInput, suites: list[Suite], scoring: Scoring) -> pd.DataFrame:
    return pa.concat_tables(score(subject, suite, scoring).table for suite in suites).to_pandas()


def score_stored(
    data: Any,
    names: Sequence[str] | None,
    label_key: str | None,
    batch_key: str | None,
    modality: str | None,
    suite_names: Iterable[str] | None,
    given: Mapping[str, Any] | None,
    *,
    controls: bool,
) -> pd.DataFrame:
    """The same for entries of the `obsm` of an h5ad file or an AnnData. One that is unusable fails alone."""
    from scsweep.cohort.readers.h5ad import Parts, read_cells, read_embeddings, read_outline

    settings, suites = Settings(given), find_suites(suite_names)
    recipe, scoring = settings.stage("prepare", Recipe), settings.stage("score", Scoring)
    settings.refuse_unused()
    if modality is not None and modality.lower() not in MODALITIES:
        raise UsageError(unknown("modality", modality, MODALITIES))
    if isinstance(data, Path):
        data = _as_h5ad(data, modality)
    source = data if isinstance(data, Path) else Parts.of(data)
    if not (embeddings := read_embeddings(source, [names] if isinstance(names, str) else names)):
        raise UsageError(f"{source.name} has nothing in obsm. Store embeddings there, or use `scsweep run`.")
    outline = read_outline(source)
    label, batch = map(
        choose_columns(
            Dataset(id=source.name, path=None, label_key=label_key, batch_key=batch_key), outline["columns"]
        ).get,
        ("label", "batch"),
    )
    cells = read_cells(source, label=label, batch=batch)
    shared, empty = ScoreInput(np.empty(0), codes(cells["label"]), codes(cells["batch"])), np.empty((len(cells), 0))
    counted = Data(empty, empty, "", np.empty(0))
    if controls or any("counts" in suite.reads for suite in suites):
        try:
            kind = modality.lower() if modality else only_modality(source.name, outline["modalities"])
            counted, evidence = _from_counts(source, kind, shared.batches, recipe, scoring, suites)
        except DatasetError as error:
            evidence = Evidence(*[Undefined(f"it needs counts: {error}")] * 2)
        shared = replace(shared, evidence=evidence)

    tables = {}
    made = {method.name: pack(method, {}) for method in CONTROLS if controls and method.name not in embeddings}
    for name in [*embeddings, *made]:
        try:
            if name in made:
                with made[name].unpacked() as function:
                    embeddings[name] = function(counted, scoring.scoring_seed)
            subject = replace(shared, embedding=checked_embedding(embeddings.pop(name), len(cells)), searches={})
            tables[name] = _scores(subject, suites, scoring)
        except (EmbeddingError, NotApplicable) as error:
            metrics = [metric.name for suite in suites for metric in suite.metrics]
            status = "failed" if isinstance(error, EmbeddingError) else "skipped"
            tables[name] = pd.DataFrame({"metric": metrics, "value": np.nan, "status": status, "reason": str(error)})
    table = pd.concat(tables, names=["embedding"]).reset_index("embedding").reset_index(drop=True)
    table["control"] = table["embedding"].isin(made)
    return pd.concat([_ranks(table), table], ignore_index=True) if table["metric"].eq("ari").any() else table


def _as_h5ad(path: Path, modality: str | None) -> Path:
    datasets = [dataset_from({"path": path, "modality": modality}, Path(), str(path))]
    check_cohort(datasets)
    first, *others = load_datasets(datasets, lambda *_: None)
    if first.problem or others:
        raise UsageError(first.problem or f"{path.name} holds both genes and peaks. Choose with --modality.")
    return Path(str(first.dataset.path))


def _from_counts(
    source: H5adSource, modality: str, batches: np.ndarray | None, recipe: Recipe, scoring: Scoring, suites: list[Suite]
) -> tuple[Data, Evidence]:
    from scsweep.cohort.readers.h5ad import read_counts
    from scsweep.tasks.prepare.stage import prepare
    from scsweep.tasks.score.evidence import gather_evidence

    raw, recipe = read_counts(source, modality), recipe.model_copy(update=_EVERY_CELL).for_modality(modality)
    with pinned():
        prepared = prepare(raw, modality, recipe)
        return prepared.data("pcs"), gather_evidence(raw, prepared, batches, recipe, scoring, [s.name for s in suites])


def _board(table: pd.DataFrame) -> Any:
    from scsweep.analysis.stats.scores import ScoreTable

    rows = table[table["metric"].isin(METRICS)].assign(dataset="").rename(columns={"embedding": "method"})
    return ScoreTable(
        "",
        rows.pivot(index=["metric", "dataset"], columns="method", values="value"),
        ScoreTable.statuses(rows, rows["method"].unique()),
        pd.Series({"": 0}),
        {name: metric.better for name, metric in METRICS.items()},
        controls=set(rows.loc[rows["control"], "method"]),
    )


def _ranks(table: pd.DataFrame) -> pd.DataFrame:
    """The rank by labels and the paper's rank, as two more metrics."""
    from scsweep.analysis.stats.ranks import rank_tables

    ranks = next(rank_tables(_board(table), None, "labels"), None)
    if ranks is None:
        return table[:0]
    ranks = ranks.rename(columns={"method": "embedding", "mean_rank": "rank"}).assign(
        control=ranks["role"].eq("control")
    )
    rows = ranks.melt(["embedding", "control"], ["rank", "paper_rank"], "metric").dropna(subset="value")
    return rows.assign(status="ok", reason=None)[table.columns]


def side_by_side(table: pd.DataFrame) -> pd.DataFrame:
    """Metrics × embeddings, from `score_stored`'s rows."""
    from scsweep.analysis.stats.comparison import control_table

    scores = table[table["metric"].isin(METRICS)]
    wide = table.pivot(index="metric", columns="embedding", values="value")
    wide = wide.loc[table["metric"].unique(), scores["embedding"].unique()]
    explained = table.dropna(subset="reason").groupby("embedding")
    wide.attrs = {
        "reasons": {name: dict(zip(rows["metric"], rows["reason"], strict=True)) for name, rows in explained},
        "controls": list(scores.loc[scores["control"], "embedding"].unique()),
        "beaten_by_control": list(control_table(_board(table)).query("beats_median")["metric"].unique()),
    }
    return wide
