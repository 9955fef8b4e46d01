"""The headline ranking: by labels where a dataset has them, and by `held_out` where it has none."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .paired import paired_tests, resampling_weights
from .scores import ScoreTable

RESAMPLES = 10_000
BASES = {"labels": "scfoundry", "held_out": "held_out", "paper": "paper"}
"""What a rank can stand on, in order of preference."""
EVERYWHERE, NOT_RANKED = "all", "not ranked"
# Measured by benchmarks/held_out.py.
_WEAK_GUIDE = (
    "on ATAC and multi-batch data, held_out follows label accuracy too loosely to rank by; "
    "give labels, or insist with --rank-by held_out"
)
COLUMNS = [
    *(
        "modality",
        "basis",
        "scope",
        "method",
        "role",
        "uses_batches",
        "mean_rank",
        "ci_low",
        "ci_high",
        "best",
        "worst",
    ),
    *("p_first", "reference", "p_value", "p_holm", "winner", "paper_rank", "held_out"),
    *("n_datasets", "n_studies", "n_metrics", "n_failed", "n_left_out", "datasets", "note"),
]


class Contest(NamedTuple):
    """One set of methods on one set of datasets."""

    basis: str
    scope: str
    datasets: list[str]
    field: list[str]
    apart: list[str]
    controls: list[str]
    n_left_out: int


def rank_tables(board: ScoreTable, reference: str | None, by: str | None) -> Iterator[pd.DataFrame]:
    return (_table(board, contest, reference) for contest in _contests(board, by))


def dataset_ranks(board: ScoreTable) -> Iterator[pd.DataFrame]:
    for contest in _contests(board, None):
        places = _weighted(board, _places(board, contest.basis, contest.datasets, contest.field, contest.controls))
        rows = places.rename_axis(index="dataset", columns="method").melt(value_name="rank", ignore_index=False)
        yield rows.dropna().reset_index().assign(modality=board.modality, basis=contest.basis, scope=contest.scope)


def _contests(board: ScoreTable, by: str | None) -> Iterator[Contest]:
    """One for each basis and each set of datasets that some method is limited to."""
    status = board.status[board.real]
    status = status[status.ne("skipped").any(axis=1)]
    unranked, groups = set(status.index[status.ne("pending").all(axis=1)]), {}
    for basis in [by] if by else BASES:
        scored = (
            board.costs([m.name for m in board.metrics.values() if m.mean_rank == BASES[basis]])[board.real]
            .dropna(how="all")
            .index.get_level_values("dataset")
        )
        # The paper's metrics can be gamed, so they decide only in a sweep that has no others.
        if by or basis != "paper" or not {"ari", "held_out"} & board.metrics.keys():
            groups[basis] = sorted(unranked.intersection(scored))
            unranked -= set(scored)
    n_left_out = len(status) - sum(map(len, groups.values()))
    controls = [method for method in board.status if method in board.controls]
    weak = [d for d in groups.get("held_out", []) if by is None and (board.modality == "atac" or d in board.batched)]
    for basis, datasets in groups.items():
        datasets = [dataset for dataset in datasets if dataset not in weak]
        applies = status.loc[datasets].ne("skipped")
        scopes = {method: tuple(applies.index[applies[method]]) for method in applies if applies[method].any()}
        for scope in sorted(set(scopes.values()), key=lambda scope: (-len(scope), scope)):
            methods = [method for method, own in scopes.items() if set(own) >= set(scope)]
            limited = ", ".join(method for method, own in scopes.items() if own == scope)
            name = EVERYWHERE if len(scope) == len(datasets) else f"with {limited}"
            apart = [method for method in methods if basis == "held_out" and method in board.saw_held_out]
            field = [method for method in methods if method not in apart]
            yield Contest(basis, name, list(scope), field, apart, controls, n_left_out)
    if weak:
        shown = [method for method in status if status.loc[weak, method].ne("skipped").any()]
        yield Contest("held_out", NOT_RANKED, weak, [], shown, controls, n_left_out)


def _table(board: ScoreTable, contest: Contest, wanted: str | None) -> pd.DataFrame:
    basis, scope, datasets, field, apart, controls, n_left_out = contest
    roles = (
        dict.fromkeys(field, "ranked")
        | dict.fromkeys(controls, "control")
        | dict.fromkeys(apart, "apart" if scope != NOT_RANKED else "unranked")
    )
    by_metric = _places(board, basis, datasets, field, controls)
    by_dataset = _weighted(board, by_metric)
    by_unit = _by_unit(board, by_dataset)
    table = pd.DataFrame(
        {
            "role": roles,
            "mean_rank": by_unit.mean(),
            "best": by_dataset.min(),
            "worst": by_dataset.max(),
            "paper_rank": _by_unit(
                board, _weighted(board, _places(board, "paper", datasets, field + apart, controls))
            ).mean(),
            "held_out": _by_unit(board, board.metric("held_out").reindex(datasets, columns=list(roles))).mean(),
            "n_failed": board.status.loc[datasets, list(roles)].eq("failed").sum(),
        }
    )
    if scope == NOT_RANKED:
        table["note"] = _WEAK_GUIDE
    if len(by_unit) > 1:
        table = table.join(_resampled(by_unit, field))
    if field:
        reference = board.reference(field, wanted)
        tests = paired_tests(by_dataset, board.units, reference, [m for m in field if m != reference], "lower")
        tested = pd.DataFrame(tests, columns=["method", "p_value", "p_holm", "winner", "note"]).set_index("method")
        table = table.join(tested).assign(reference=reference)
    table = table.rename_axis("method").reset_index().sort_values(["mean_rank", "method"])
    return table.assign(
        modality=board.modality,
        basis=basis,
        scope=scope,
        n_left_out=n_left_out,
        uses_batches=table["method"].isin(board.used_batches),
        n_datasets=len(datasets),
        n_studies=board.units[datasets].nunique(),
        n_metrics=by_metric.index.get_level_values("metric").nunique(),
        datasets=", ".join(datasets),
    ).reindex(columns=COLUMNS)


def _places(
    board: ScoreTable, basis: str, datasets: Sequence[str], field: list[str], controls: list[str]
) -> pd.DataFrame:
    """Ranks per (metric, dataset); 1 is best. A control moves no one: it gets a half place."""
    costs = board.costs([m.name for m in board.metrics.values() if m.mean_rank == BASES[basis]])
    costs = costs[costs.index.get_level_values("dataset").isin(datasets)]
    present = costs[field].notna()
    # A metric counts only where every method that ran has it, so that the field is always the same.
    costs = costs[present.eq(present.groupby("dataset").transform("any")).all(axis=1) & present.any(axis=1)]
    places = costs[field].rank(axis=1).fillna(len(field))
    for control in controls:
        ahead, level = (side(costs[control], axis=0).sum(axis=1) for side in (costs[field].lt, costs[field].eq))
        places[control] = (0.5 + ahead + level / 2).where(costs[control].notna())
    return places


def _weighted(board: ScoreTable, places: pd.DataFrame) -> pd.DataFrame:
    """Datasets × methods: the mean of each family of metrics, weighted among the families that the dataset has."""
    families = places.index.get_level_values("metric").map(lambda name: board.metrics[name].family or "")
    by_family = places.groupby([places.index.get_level_values("dataset"), families]).mean()
    weight_of = {metric.family: metric.family_weight for metric in board.metrics.values()}
    weights = by_family.notna().mul([weight_of.get(family, 1) for _, family in by_family.index], axis=0)
    # Rounded, so that equal ranks are equal in the test.
    return ((by_family * weights).groupby(level=0).sum() / weights.groupby(level=0).sum()).astype(float).round(10)


def _by_unit(board: ScoreTable, by_dataset: pd.DataFrame) -> pd.DataFrame:
    return by_dataset.groupby(board.units[by_dataset.index].to_numpy()).mean()


def _resampled(by_unit: pd.DataFrame, field: list[str]) -> pd.DataFrame:
    """Every method sees the same resamples of studies. Those that tie for first share it."""
    weights = resampling_weights(len(by_unit), RESAMPLES)
    means = pd.DataFrame(weights @ by_unit.fillna(0).to_numpy(), columns=by_unit.columns) / (
        weights @ by_unit.notna().to_numpy()
    )
    first = means[field].le(means[field].min(axis=1) + 1e-9, axis=0)
    return pd.DataFrame(
        {
            "ci_low": means.quantile(0.025),
            "ci_high": means.quantile(0.975),
            "p_first": first.div(np.asarray(first.sum(axis=1)), axis=0).mean(),
        }
    )
