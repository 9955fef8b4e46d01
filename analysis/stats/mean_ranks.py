"""Each method's rank on each dataset; 1 is best."""

from collections.abc import Sequence

import pandas as pd

from .scores import ScoreTable


def places(costs: pd.DataFrame, ranked: Sequence[str], controls: Sequence[str]) -> pd.DataFrame:
    """The ranks within each row. A method without a value is last. A control moves no one: it gets a half place."""
    field = costs[list(ranked)]
    ranks = field.rank(axis=1).fillna(len(ranked))
    for control in controls:
        n_ahead = field.lt(costs[control], axis=0).sum(axis=1)
        n_level = field.eq(costs[control], axis=0).sum(axis=1)
        ranks[control] = (0.5 + n_ahead + n_level / 2).where(costs[control].notna())
    return ranks


def metrics_of(table: ScoreTable, mean_rank: str) -> list[str]:
    return [name for name, metric in table.metrics.items() if metric.mean_rank == mean_rank]


def comparable_costs(table: ScoreTable, mean_rank: str, datasets: Sequence[str], ranked: Sequence[str]) -> pd.DataFrame:
    """(metric, dataset) × methods. A metric counts on a dataset only if every method with any value there has it."""
    costs = table.costs(metrics_of(table, mean_rank))
    costs = costs[costs.index.get_level_values("dataset").isin(datasets)]
    has_value = costs[list(ranked)].notna()
    has_any_metric = has_value.groupby("dataset").transform("any")
    is_complete = has_value.eq(has_any_metric).all(axis=1)
    return costs[is_complete & has_value.any(axis=1)]


def mean_ranks(table: ScoreTable, costs: pd.DataFrame, ranked: Sequence[str]) -> pd.DataFrame:
    """Datasets × methods: the ranks on `comparable_costs`, averaged within families and weighted between them."""
    by_metric = places(costs, ranked, table.controls)
    by_metric[list(ranked)] = _with_failed_seeds(table, costs[list(ranked)])
    families = [table.metrics[metric].family or "" for metric, _ in by_metric.index]
    by_family = by_metric.groupby([by_metric.index.get_level_values("dataset"), families]).mean()
    weight_of = {metric.family or "": metric.family_weight for metric in table.metrics.values()}
    weights = by_family.notna().mul([weight_of[family] for _, family in by_family.index], axis=0)
    ranks = ((by_family * weights).groupby(level=0).sum() / weights.groupby(level=0).sum()).astype(float)
    # Rounded, so that equal ranks are equal in the test.
    return ranks.round(10)


def _with_failed_seeds(table: ScoreTable, costs: pd.DataFrame) -> pd.DataFrame:
    """The ranks within each row, as a mean over seeds: a method is last on those that failed, and ahead of no one."""
    n_ok = table.count("ok")
    ok_share = (n_ok / (n_ok + table.count("failed"))).fillna(1)
    ok_share = ok_share.loc[costs.index.get_level_values("dataset"), costs.columns].set_axis(costs.index)
    ok_share = ok_share.where(costs.notna(), 0)
    ranks = {}
    for method in costs:
        others = costs.drop(columns=method)
        is_ahead = others.lt(costs[method], axis=0) + others.eq(costs[method], axis=0) / 2
        when_ok = 1 + (is_ahead * ok_share[others.columns]).sum(axis=1)
        ranks[method] = ok_share[method] * when_ok + (1 - ok_share[method]) * len(costs.columns)
    return pd.DataFrame(ranks, costs.index, costs.columns)
