"""Paired tests of each method against a reference, over studies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .averaging import study_means
from .significance import ALPHA, Estimate, bootstrap_interval, holm, signed_rank_test, studies_needed

RESAMPLES = 5000
PairedRow = dict[str, Any]
NO_SHARED_DATASET = "no dataset has a value for both methods"


def paired_tests(
    values: pd.DataFrame,
    units: pd.Series,
    reference: str,
    methods: Sequence[str],
    better: str | None,
    *,
    bootstrap: bool = False,
) -> list[PairedRow]:
    """One Holm family of signed-rank tests. `values` is datasets × methods; `units` groups datasets by study."""
    values = values.reindex(columns=[reference, *methods])
    unit_codes = units[values.index].to_numpy()
    reference_values = values[reference].to_numpy(float)
    rows: list[PairedRow] = [
        {"method": method, "reference": reference}
        | _test(values[method].to_numpy(float), reference_values, unit_codes, bootstrap=bootstrap)
        for method in methods
    ]
    name_winners(rows, better)
    tested = [row for row in rows if "p_holm" in row]
    for row in tested:
        needed = studies_needed(len(tested))
        if row["p_holm"] >= ALPHA and row["n_studies"] < needed:
            row["note"] = f"too few studies for any result to be significant; {needed} are needed"
    return rows


def name_winners(rows: list[PairedRow], better: str | None) -> None:
    """Add ``p_holm`` and ``winner`` to the rows that were tested. Each has ``p_value`` and ``is_higher``."""
    adjusted = holm(np.array([row.get("p_value", np.nan) for row in rows], float))
    for row, p_holm in zip(rows, adjusted, strict=True):
        is_higher = row.pop("is_higher", None)
        if np.isnan(p_holm):
            continue
        row["p_holm"] = p_holm
        if p_holm < ALPHA and better and is_higher is not None:
            method_wins = is_higher == (better == "higher")
            row["winner"] = row["method"] if method_wins else row["reference"]


def _test(method: np.ndarray, reference: np.ndarray, units: np.ndarray, *, bootstrap: bool) -> PairedRow:
    both = ~np.isnan(method) & ~np.isnan(reference)
    if not both.any():
        return {"n_datasets": 0, "n_studies": 0, "note": NO_SHARED_DATASET}
    method_means = study_means(method[both], units[both])
    reference_means = study_means(reference[both], units[both])
    differences = method_means - reference_means
    row: PairedRow = {
        "n_datasets": int(both.sum()),
        "n_studies": len(differences),
        "method_mean": method_means.mean(),
        "reference_mean": reference_means.mean(),
        "difference": differences.mean(),
    }
    if len(differences) == 1:
        return row | {"note": "on one study, only the score can be tested"}
    interval = bootstrap_interval(differences, RESAMPLES) if bootstrap else Estimate.of_mean(differences).interval()
    row["ci_low"], row["ci_high"] = interval
    # The test is about ranks, so its winner may differ from the sign of the mean.
    row["p_value"], row["is_higher"] = signed_rank_test(differences)
    return row
