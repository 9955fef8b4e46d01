"""Each metric's paired tests, and what the controls say of that metric."""

from collections.abc import Sequence

import pandas as pd

from .fields import HELD_OUT, LABELS, Basis
from .inference import ScoreInference
from .paired import PairedRow, paired_tests
from .ranks import Rankings, main_ranking
from .scores import ScoreTable

SCORE = "score"
"""Stands for whichever headline score a modality's answer rests on."""
PAIRED_COLUMNS = [
    *("modality", "metric", "method", "reference", "n_datasets", "n_studies", "method_mean", "reference_mean"),
    *("difference", "ci_low", "ci_high", "p_value", "p_holm", "winner", "beaten_by_control", "note"),
]
CONTROL_COLUMNS = ["modality", "metric", "control", "n_datasets", "n_above_median", "beats_median"]
_NOT_TESTED = "held_out is not tested for methods that may have seen its features"
_FAILED_SEEDS = "datasets on which a seed failed are left out; the score counts those against the method"


def compare(rankings: Rankings, reference: str | None, metrics: Sequence[str]) -> pd.DataFrame:
    table = rankings.table
    beaten = control_table(table).query("beats_median").groupby("metric")["control"].agg(", ".join)
    headline_bases = {basis.metric(): basis for basis in (LABELS, HELD_OUT)}
    main = main_ranking(rankings.by(None))
    headline_bases[SCORE] = HELD_OUT if main and main.field.basis == HELD_OUT else LABELS
    rows = []
    for metric in metrics:
        if metric in headline_bases:
            tests = _score_tests(rankings, headline_bases[metric], reference)
        else:
            tests = _metric_tests(table, metric, reference)
        shared = {"modality": table.modality, "metric": metric, "beaten_by_control": beaten.get(metric)}
        rows += [shared | test for test in tests]
    return pd.DataFrame(rows, columns=PAIRED_COLUMNS)


def _score_tests(rankings: Rankings, basis: Basis, wanted_reference: str | None) -> list[PairedRow]:
    table = rankings.table
    reference = table.reference(table.real, wanted_reference)
    inference = ScoreInference(rankings.headlines[basis.name], table.datasets, table.units)
    return inference.paired_tests(reference, [method for method in table.real if method != reference])


def _metric_tests(table: ScoreTable, name: str, wanted_reference: str | None) -> list[PairedRow]:
    metric = table.metrics[name]
    reference = table.reference(table.real, wanted_reference, metric.reference)
    others = [method for method in table.real if method != reference]
    untested = []
    if metric.uses_held_out:
        untested = [method for method in others if table.saw_held_out & {method, reference}]
    tested = [method for method in others if method not in untested]
    # The seeds that survived would flatter a method, and most metrics have no value that a failure could take.
    seed_failed = table.metric(name).notna() & table.count("failed").gt(0)
    values = table.metric(name).mask(seed_failed)
    bootstrap = table.manifest.preset is not None
    rows = paired_tests(values, table.units, reference, tested, metric.better, bootstrap=bootstrap)
    for row in rows:
        if seed_failed[[row["method"], reference]].any(axis=None):
            row["note"] = _FAILED_SEEDS
    for row in paired_tests(values, table.units, reference, untested, None, bootstrap=bootstrap):
        rows.append(row | {"p_value": None, "p_holm": None, "note": _NOT_TESTED})
    return rows


def control_table(table: ScoreTable) -> pd.DataFrame:
    """How often each control scores better than the median real method. If on most datasets, it beats it."""
    costs = table.costs(table.metrics)
    median = costs[table.real].median(axis=1)
    rows = []
    for control in table.controls:
        for metric, margins in (median - costs[control]).dropna().groupby("metric"):
            n_above = int(margins.gt(0).sum())
            rows.append((table.modality, metric, control, len(margins), n_above, 2 * n_above > len(margins)))
    return pd.DataFrame(rows, columns=CONTROL_COLUMNS).astype({"beats_median": bool})
