"""Paired tests of each method against a reference, one modality at a time."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata, wilcoxon

ALPHA = 0.05
RESAMPLES = 5000
BOOTSTRAP_SEED = 42
_ENUMERATED = 13


def paired_tests(
    values: pd.DataFrame, units: pd.Series, reference: str, methods: Sequence[str], better: str | None
) -> list[dict[str, Any]]:
    """One Holm family. `values` is datasets × methods for one metric; `units` groups datasets by study."""
    values = values.reindex(columns=[reference, *methods])
    unit_codes = units[values.index].to_numpy()
    rows: list[dict[str, Any]] = [
        {"method": method, "reference": reference}
        | _test(values[method].to_numpy(float), values[reference].to_numpy(float), unit_codes)
        for method in methods
    ]
    tested = [row for row in rows if row["n_studies"]]
    if not tested:
        return rows
    for row, p_holm in zip(tested, _holm(np.array([row["p_value"] for row in tested])), strict=True):
        row["p_holm"] = p_holm
        # The test is about ranks, so its winner may differ from the sign of the mean.
        higher = row.pop("ranks_higher")
        if p_holm < ALPHA and better:
            row["winner"] = row["method"] if higher == (better == "higher") else reference
        elif p_holm >= ALPHA and row["n_studies"] < (needed := studies_needed(len(tested))):
            row["note"] = f"too few studies for any result to be significant; {needed} are needed"
    return rows


def _holm(p_values: np.ndarray) -> np.ndarray:
    """statsmodels has this too, but runs the garbage collector on every call."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def studies_needed(n_comparisons: int) -> int:
    """The smallest n at which a unanimous result, p = 2 / 2ⁿ, survives Holm's first step."""
    return int(np.log2(2 * n_comparisons / ALPHA)) + 1


def _test(method: np.ndarray, reference: np.ndarray, units: np.ndarray) -> dict[str, Any]:
    both = ~np.isnan(method) & ~np.isnan(reference)
    if not both.any():
        return {"n_datasets": 0, "n_studies": 0, "note": "no dataset has a value for both methods"}
    _, unit, sizes = np.unique(units[both], return_inverse=True, return_counts=True)
    ours, theirs = (np.bincount(unit, weights=side[both]) / sizes for side in (method, reference))
    differences = ours - theirs
    row: dict[str, Any] = {
        "n_datasets": int(both.sum()),
        "n_studies": len(sizes),
        "method_mean": ours.mean(),
        "reference_mean": theirs.mean(),
        "difference": differences.mean(),
        "p_value": 1.0,
        "ranks_higher": False,
    }
    if len(sizes) > 1:
        resampled = resampling_weights(len(sizes), RESAMPLES) @ differences
        row["ci_low"], row["ci_high"] = np.percentile(resampled, [2.5, 97.5])
        row["p_value"], row["ranks_higher"] = _signed_rank_test(differences)
    return row


def _signed_rank_test(differences: np.ndarray) -> tuple[float, bool]:
    """Wilcoxon's two-sided p-value, zeros dropped, and whether positive differences rank higher."""
    moved = differences[differences != 0]
    ranks = rankdata(np.abs(moved))
    statistic = ranks @ np.sign(moved)
    if len(differences) <= _ENUMERATED or not len(moved):
        # With ties, scipy also tries every sign at this size, but takes up to a second to.
        null = np.zeros(1)
        for rank in ranks:
            null = np.concatenate([null - rank, null + rank])
        return float((np.abs(null) >= abs(statistic)).mean()), statistic > 0
    return float(wilcoxon(differences).pvalue), statistic > 0


@lru_cache(maxsize=16)
def resampling_weights(n: int, resamples: int) -> np.ndarray:
    """Each unit's share of each resample, so that a bootstrap of the mean is one matrix product."""
    draws = np.random.default_rng(BOOTSTRAP_SEED).integers(0, n, (resamples, n))
    cells = draws + n * np.arange(resamples)[:, None]
    return np.bincount(cells.ravel(), minlength=draws.size).reshape(draws.shape) / n
