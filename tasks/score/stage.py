"""One suite of metrics on one embedding."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scsweep.util.threads import pinned

from .declaration import Suite, Undefined, load_function
from .inputs import Columns, ScoreInput, only_roles
from .settings import Scoring

_SCORES = pa.schema({"metric": pa.string(), "value": pa.float64(), "status": pa.string(), "reason": pa.string()})


class Scores(NamedTuple):
    table: pa.Table
    """A row per metric, with a value or the reason for none."""
    per_cell: pa.Table
    notes: dict[str, float]
    details: dict[str, Any]


def score(inputs: ScoreInput, suite: Suite, settings: Scoring) -> Scores:
    compute = load_function(suite.compute)
    # A suite sees only the columns that are in its key.
    inputs = replace(inputs, columns=only_roles(inputs.columns, suite.roles))
    with pinned():
        result = compute(inputs, settings)
    rows = [_row(metric.name, result.values[metric.name]) for metric in suite.metrics]
    return Scores(pa.Table.from_pylist(rows, _SCORES), pa.table(result.per_cell), result.notes, result.details)


def _row(metric: str, value: float | Undefined) -> dict[str, str | float]:
    if isinstance(value, Undefined):
        return {"metric": metric, "status": "skipped", "reason": value.reason}
    if not math.isfinite(value):
        raise FloatingPointError(f"The metric {metric} came out as {value}.")
    return {"metric": metric, "status": "ok", "value": float(value)}


def rows_read(suites: Iterable[Suite], n_cells: int, columns: Columns, settings: Scoring) -> np.ndarray:
    """Those that any of the suites reads, in rising order."""
    is_read = np.zeros(n_cells, bool)
    for suite in suites:
        if suite.rows is None:
            return np.arange(n_cells)
        is_read[load_function(suite.rows)(n_cells, only_roles(columns, suite.roles), settings)] = True
    return np.flatnonzero(is_read)
