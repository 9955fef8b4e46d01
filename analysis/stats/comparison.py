"""Each metric's paired tests, and what the controls say of that metric."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from .paired import paired_tests
from .scores import ScoreTable

PAIRED_COLUMNS = [
    *("modality", "metric", "method", "reference", "n_datasets", "n_studies", "method_mean", "reference_mean"),
    *("difference", "ci_low", "ci_high", "p_value", "p_holm", "winner", "beaten_by_control", "note"),
]
CONTROL_COLUMNS = ["modality", "metric", "control", "n_datasets", "n_above_median", "beats_median"]
_UNTESTED = {
    "p_value": None,
    "p_holm": None,
    "note": "held_out is not tested for methods that may have seen its features",
}


def compare(board: ScoreTable, reference: str | None, metrics: Sequence[str]) -> pd.DataFrame:
    beaten = control_table(board).query("beats_median").groupby("metric")["control"].agg(", ".join)
    rows: list[dict[str, Any]] = []
    for metric in metrics:
        chosen = board.reference(board.real, reference, board.metrics[metric].reference)
        values, others = board.metric(metric), [method for method in board.real if method != chosen]
        apart = [
            m
            for m in others
            if board.metrics[metric].uses_held_out and (m in board.saw_held_out or chosen in board.saw_held_out)
        ]
        tests = paired_tests(
            values, board.units, chosen, [m for m in others if m not in apart], board.metrics[metric].better
        )
        tests += [test | _UNTESTED for test in paired_tests(values, board.units, chosen, apart, None)]
        rows += [
            {"modality": board.modality, "metric": metric, "beaten_by_control": beaten.get(metric), **t} for t in tests
        ]
    return pd.DataFrame(rows, columns=PAIRED_COLUMNS)


def control_table(board: ScoreTable) -> pd.DataFrame:
    """How often each control scores better than the median real method; on most datasets, it beats it."""
    costs = board.costs(board.metrics)
    median, tables = costs[board.real].median(axis=1), []
    for control in (method for method in board.status if method in board.controls):
        margins = (median - costs[control]).dropna()
        counts = margins.gt(0).groupby("metric").agg(n_datasets="count", n_above_median="sum")
        tables.append(counts.reset_index().assign(control=control))
    table = (pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()).reindex(columns=CONTROL_COLUMNS)
    return table.assign(modality=board.modality, beats_median=2 * table["n_above_median"] > table["n_datasets"])
