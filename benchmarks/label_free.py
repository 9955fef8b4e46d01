"""Whether the score suite orders embeddings as labels do, keeps controls down, and gives honest intervals.

python -m benchmarks.label_free COHORT.csv [COHORT.csv ...] --cache FOLDER [--split SPLIT] [--parts PART ...]

The embeddings and their reference scores are kept in the cache. The suite is run afresh each time.
"""

import argparse
import itertools
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.decomposition import PCA

from benchmarks import embedding_bank as bank
from scsweep.cohort.columns import BATCH, LABEL
from scsweep.methods.builtin.controls import CONTROLS
from scsweep.methods.shipping.bundle import pack
from scsweep.tasks.prepare.stage import Prepared, normalised, prepare
from scsweep.tasks.score.declaration import load_function
from scsweep.tasks.score.inputs import MISSING, CountsInput, ScoreInput, encode_columns, members, only_roles
from scsweep.tasks.score.neighbours import nearest
from scsweep.tasks.score.settings import Scoring
from scsweep.tasks.score.stage import Scores, score
from scsweep.tasks.score.suites.score import SCORE
from scsweep.tasks.score.suites.score.label_free import profile_columns

GAP = 0.03
GROSS_MERGE = 0.1
"""The loss in kappa from which a merge is gross."""
WELL_ABOVE_CHANCE = 0.25
"""The kappa of 15 neighbours from which a real method must beat every control."""
COVERAGE_SHUFFLES = 3
SCORES = ["label_score", "free_score"]
Row = dict[str, Any]


class Scorer:
    """The suite, on some of a sample's cells."""

    def __init__(self, sample: bank.Sample, data: Prepared, cells: Any = slice(None)) -> None:
        labels = np.where(sample.labels == MISSING, None, sample.labels)
        batches = None if sample.batches is None else sample.batches[cells]
        self.columns = encode_columns({LABEL: labels[cells], BATCH: batches})
        data = replace(data, cells=data.cells[cells], pcs=data.pcs[cells], depth=data.depth[cells])
        counts = CountsInput(sample.raw, data, sample.recipe, only_roles(self.columns, SCORE.from_counts.roles))
        self.signal = load_function(SCORE.from_counts.compute)(counts, Scoring())

    def result(self, embedding: np.ndarray) -> Scores:
        return score(ScoreInput(embedding.astype(np.float32), self.columns, self.signal), SCORE, Scoring())

    def __call__(self, embedding: np.ndarray) -> dict[str, float]:
        return values_of(self.result(embedding))


def values_of(result: Scores) -> dict[str, float]:
    return result.table.to_pandas().set_index("metric")["value"].to_dict()


def without_biology(data: Prepared) -> dict[str, np.ndarray]:
    made = {}
    for control in CONTROLS:
        with pack(control, {}).unpacked() as function:
            made[control.name] = function(data.data("pcs"), 0)
    leading = data.pcs[:, :20]
    noise = np.random.default_rng(1).normal(size=leading.shape)
    return made | {"drowned": leading + 5 * leading.std() * noise}


def damaged(data: Prepared, batches: np.ndarray | None) -> dict[str, np.ndarray]:
    leading = data.pcs[:, :20]
    clusters = np.eye(10)[np.random.default_rng(1).integers(10, size=len(leading))]
    made = {"random clusters": np.hstack([leading, 50 * leading.std() * clusters])}
    if batches is not None:
        # Every batch is forced into one distribution along every component.
        ranks = pd.DataFrame(leading).groupby(batches).rank(pct=True).to_numpy()
        made["over-corrected"] = ranks * leading.std(axis=0)
    return made


def field(sample: bank.Sample, cache: Path) -> Iterator[Row]:
    data, real, references = bank.banked(sample, cache)
    scorer = Scorer(sample, data)
    for name, embedding in real.items():
        row = {"method": name, "role": "real", **references.loc[name], **scorer(embedding)}
        if sample.antibodies is not None:
            row["antibodies"] = antibody_agreement(embedding, sample)
        yield row
    for name, embedding in without_biology(data).items():
        yield {"method": name, "role": "control", **scorer(embedding)}
    for name, embedding in damaged(data, sample.batches).items():
        stored = cache / sample.name / f"{name}.json"
        if not stored.exists():
            stored.write_text(json.dumps(bank.reference_score(embedding, sample.labels, sample.batches)))
        yield {"method": name, "role": "damaged", **json.loads(stored.read_text()), **scorer(embedding)}


def antibody_agreement(embedding: np.ndarray, sample: bank.Sample) -> float:
    """Moran's I over 15 neighbours, of centred log ratios that are standardised within each batch."""
    values = np.log1p(sample.antibodies.astype(float))
    values -= values.mean(axis=1, keepdims=True)
    for cells in members(np.zeros(len(values)) if sample.batches is None else sample.batches):
        values[cells] = np.nan_to_num(stats.zscore(values[cells]))
    return float((values * values[nearest(embedding, 15).indices].mean(axis=1)).mean())


def ordered_alike(table: pd.DataFrame, truth: str, metric: str, only: str | None = None) -> pd.Series:
    """Of the pairs within a dataset that `truth` separates, and that hold the method `only` if it is given."""
    alike = []
    regrets = []
    for _, own in table.dropna(subset=[truth, metric]).groupby("dataset"):
        true, found = own[[truth, metric]].to_numpy().T
        separated = true[:, None] - true >= GAP
        if only:
            chosen = own["method"].eq(only).to_numpy()
            separated &= chosen[:, None] | chosen
        alike += list((found[:, None] > found)[separated])
        regrets.append(true.max() - true[found.argmax()])
    return pd.Series({"sets": len(regrets), "pairs": len(alike), "alike": np.mean(alike), "regret": np.mean(regrets)})


def report_field(table: pd.DataFrame) -> None:
    real = table[table["role"] == "real"]
    real = real.assign(
        always_harmony=real["method"].eq("harmony-30").astype(float).where(real["kind"] == "rna, batches")
    )
    comparisons = [("reference", "label_score"), ("reference", "free_score"), ("label_score", "free_score")]
    for truth, metric in comparisons:
        show(f"{metric} against {truth}", real.groupby(["split", "kind"]).apply(ordered_alike, truth, metric))
    further = real[real["method"].str.startswith(("built-in", "diffusion"))]
    if len(further):
        alike = further.groupby("kind").apply(ordered_alike, "label_score", "free_score")
        show("free_score against label_score, among the kinds of embedding that only the test has", alike)
    by_dataset = real.groupby(["split", "kind", "dataset"])[list(real)]
    shares = {f"{b}/{a}": by_dataset.apply(ordered_alike, a, b)["alike"] for a, b in comparisons}
    show("Each dataset", pd.DataFrame(shares).join(by_dataset.max(numeric_only=True)[SCORES].add_prefix("best ")))
    for truth in ("reference", "label_score"):
        regret = real.groupby("split").apply(ordered_alike, truth, "always_harmony")["regret"]
        show(f"Regret in {truth} of always taking harmony-30", regret)
    for name, metric in itertools.product(table.loc[table["role"] == "damaged", "method"].unique(), SCORES):
        rivals = table[(table["role"] == "real") | (table["method"] == name)]
        alike = rivals.groupby("split").apply(ordered_alike, "reference", metric, name)
        show(f"{metric} on the pairs with '{name}'", alike[["pairs", "alike"]])

    controls = table[table["role"] == "control"]
    show("Highest score of each control", controls.groupby(["split", "method"])[SCORES].max())
    worst_real = real[real["kappa"] >= WELL_ABOVE_CHANCE].groupby(["split", "dataset"])[SCORES].min()
    margins = worst_real - controls.groupby(["split", "dataset"])[SCORES].max()
    show("Worst real method less best control", margins.groupby("split").agg(["count", "min", "median"]))
    show("Datasets where a control is not below", margins[(margins <= 0).any(axis=1)])

    if "antibodies" in real:
        measured = real.dropna(subset="antibodies")
        measured["antibodies"] /= measured.groupby("dataset")["antibodies"].transform("max")
        for metric in ("reference", *SCORES, "free_biology"):
            alike = measured.groupby("dataset")[list(measured)].apply(ordered_alike, "antibodies", metric)
            show(f"{metric} against the antibodies", alike)


def full_size(sample: bank.Sample, cache: Path) -> Iterator[Row]:
    data = prepare(sample.raw, sample.modality, sample.recipe)
    scorer = Scorer(sample, data)
    roles = {"real": bank.full_size_embeddings(sample, data, cache), "control": without_biology(data)}
    for role, embeddings in roles.items():
        for name, embedding in embeddings.items():
            result = scorer.result(embedding)
            replicates = result.details["free_score"]["cells"]
            error = np.sqrt((len(replicates) - 1) * np.var(replicates))
            yield {"method": name, "role": role, **values_of(result), "free_score error": error}


def report_full_size(table: pd.DataFrame) -> None:
    real = table[table["role"] == "real"]
    alike = real.groupby("dataset")[list(real)].apply(ordered_alike, "label_score", "free_score")
    show("free_score against label_score, on all cells", alike)
    show("Scores", table.groupby(["dataset", "role"])[[*SCORES, "free_score error"]].agg(["min", "median", "max"]))


def false_merges(sample: bank.Sample, cache: Path) -> Iterator[Row]:
    """Of each pair of the four largest types, one is kept in the largest batch alone, and one outside it."""
    if sample.batches is None:
        return
    data, real, _ = bank.banked(sample, cache)
    labels = sample.labels
    in_largest = sample.batches == np.bincount(sample.batches).argmax()
    largest_types = np.argsort(-np.bincount(labels[labels != MISSING]), kind="stable")[:4]
    for first, second in itertools.combinations(largest_types, 2):
        cells = np.flatnonzero(np.where(in_largest, labels != second, labels != first))
        stays, moves = labels[cells] == first, labels[cells] == second
        if min(stays.sum(), moves.sum()) < 20:
            continue
        scorer = Scorer(sample, data, cells)
        apart = real["harmony-30"][cells]
        shifted, overlaid = apart.copy(), apart.copy()
        shifted[moves] += apart[stays].mean(axis=0) - apart[moves].mean(axis=0)
        rng = np.random.default_rng(0)
        overlaid[moves] = rng.normal(rng.choice(apart[stays], moves.sum()), apart[stays].std(axis=0) / 2)
        true = scorer(apart)
        for name, embedding in {"centres joined": shifted, "overlaid": overlaid}.items():
            # Moving a type can free it from a third one, and then nothing is lost.
            loss = bank.neighbour_kappa(apart, labels[cells]) - bank.neighbour_kappa(embedding, labels[cells])
            if loss < GAP:
                continue
            merged = scorer(embedding)
            ratios = {metric: merged[metric] / true[metric] for metric in SCORES}
            yield {"merge": name, "gross": loss >= GROSS_MERGE, **ratios}


def report_merges(table: pd.DataFrame) -> None:
    def wins(ratios: pd.Series) -> int:
        return (ratios >= 1).sum()

    show(
        "A false merge over the true one",
        table.groupby(["split", "gross"])[SCORES].agg(["count", wins, "median", "max"]),
    )


def inflation(sample: bank.Sample, cache: Path) -> Iterator[Row]:
    """PCA with and without the held-out features. Half of them are hidden each time, to tell a leak from a gain."""
    if sample.split == "test":
        return
    data, _, _ = bank.banked(sample, cache)
    held_out = profile_columns(data, len(data.cells))
    matrix = sample.raw.matrix
    detected = matrix.getnnz(axis=0)
    lognorm = normalised(matrix, data.depth, sample.modality, sample.recipe, len(data.depth) / np.maximum(detected, 1))
    usable = np.flatnonzero(detected >= sample.recipe.min_cells)

    def components(hidden: np.ndarray) -> np.ndarray:
        values = lognorm[:, np.setdiff1d(usable, hidden)]
        return PCA(50, svd_solver="arpack", random_state=0).fit_transform(values)

    halves = held_out[::2], held_out[1::2]
    scorers = []
    for half in halves:
        only_half = np.where(np.isin(np.arange(len(detected)), half), data.unselected_detected, 0)
        scorers.append(Scorer(sample, replace(data, unselected_detected=only_half)))
    scorer = Scorer(sample, data)
    seeing, blind = components(held_out[:0]), components(held_out)
    without_half = [components(half) for half in halves]
    for width in (10, 50):
        seen, unseen = scorer(seeing[:, :width]), scorer(blind[:, :width])
        crossed = np.array([[each(z[:, :width])["free_score"] for z in without_half] for each in scorers])
        yield {
            "width": width,
            **{f"{metric} gain": seen[metric] - unseen[metric] for metric in SCORES},
            "leak": (crossed.sum() - 2 * crossed.trace()) / 2,
        }


def report_inflation(table: pd.DataFrame) -> None:
    table["modality"] = table["kind"].str.partition(",")[0]
    gains = table.groupby(["modality", "width"])[["label_score gain", "free_score gain", "leak"]]
    show("From seeing the held-out features", gains.agg(["count", "median", "min", "max"]))


def coverage(sample: bank.Sample, cache: Path) -> Iterator[Row]:
    """Disjoint subsamples of fixed embeddings. Each 95% interval should hold the mean over the subsamples."""
    data = prepare(sample.raw, sample.modality, sample.recipe)
    leading = data.pcs[:, :20]
    embeddings = {"10": data.pcs[:, :10], "20": leading, "50": data.pcs}
    embeddings["noisy"] = leading + leading.std() * np.random.default_rng(1).normal(size=leading.shape)
    if sample.batches is not None:
        embeddings["centred"] = bank.centred(leading, sample.batches)
    for size, shuffle in itertools.product((400, 2000), range(COVERAGE_SHUFFLES)):
        n_draws = len(leading) // size
        if n_draws < 5:
            continue
        results: dict[str, list[Scores]] = {name: [] for name in embeddings}
        shuffled = np.random.default_rng(shuffle).permutation(len(leading))
        for cells in shuffled[: n_draws * size].reshape(n_draws, size):
            scorer = Scorer(sample, data, cells)
            for name, embedding in embeddings.items():
                results[name].append(scorer.result(embedding[cells]))
        for metric in SCORES:
            if any(metric not in result.details for result in results["10"]):
                continue
            # Each draw's value, then its replicates.
            found = {
                name: np.array([[values_of(draw)[metric], *draw.details[metric]["cells"]] for draw in draws])
                for name, draws in results.items()
            }
            estimates = [("score", draws) for draws in found.values()]
            estimates += [("difference", a - b) for a, b in itertools.combinations(found.values(), 2)]
            for of, draws in estimates:
                yield {"cells": size, "metric": metric, "of": of, **covered(draws[:, 0], draws[:, 1:])}


def covered(values: np.ndarray, replicates: np.ndarray) -> Row:
    n_groups = replicates.shape[1]
    errors = np.sqrt((n_groups - 1) * replicates.var(axis=1))
    # A draw is part of the mean, and so lies nearer to it than to the true value.
    misses = np.abs(values - values.mean()) * np.sqrt(len(values) / (len(values) - 1))
    return {
        "intervals": len(values),
        "covered": (misses <= stats.t.ppf(0.975, n_groups - 1) * errors).sum(),
        "width": np.sqrt((errors**2).mean()) / values.std(ddof=1),
    }


def report_coverage(table: pd.DataFrame) -> None:
    table["data"] = np.where(table["dataset"] == "simulated", "simulated", "real")
    for keys in (["data", "cells", "metric", "of"], ["metric", "dataset"]):
        groups = table.groupby(keys)
        summary = {"intervals": groups["intervals"].sum(), "error over true spread": groups["width"].median()}
        show("Coverage", pd.DataFrame(summary).assign(covered=groups["covered"].sum() / summary["intervals"]))


def show(title: str, table: Any) -> None:
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


PARTS = {
    "field": (bank.samples, field, report_field),
    "full-size": (bank.full_size_samples, full_size, report_full_size),
    "merges": (bank.samples, false_merges, report_merges),
    "inflation": (bank.samples, inflation, report_inflation),
    "coverage": (bank.large_samples, coverage, report_coverage),
}


def describe(sample: bank.Sample) -> Row:
    kind = "rna, one batch" if sample.batches is None else "rna, batches"
    return {
        "split": sample.split,
        "kind": kind if sample.modality == "rna" else "atac",
        "dataset": sample.name,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--cache", required=True, type=Path)
    parser.add_argument("--split", choices=bank.SPLITS)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    arguments = parser.parse_args()
    for part in arguments.parts:
        samples, measure, report = PARTS[part]
        rows = [
            describe(sample) | row
            for sample in samples(arguments.tables, arguments.cache)
            if arguments.split in (None, sample.split)
            for row in measure(sample, arguments.cache)
        ]
        table = pd.DataFrame(rows)
        table.to_csv(arguments.cache / f"{part}.csv", index=False)
        report(table)


if __name__ == "__main__":
    main()
