"""Stage 3: one suite of metrics on one embedding."""

import math
from typing import NamedTuple

import pyarrow as pa

from scsweep.tasks.prepare.recipe import Scoring
from scsweep.util.threads import pinned

from .inputs import ScoreInput
from .registry import Suite, Undefined

_SCORES = pa.schema({"metric": pa.string(), "value": pa.float64(), "status": pa.string(), "reason": pa.string()})


class Scores(NamedTuple):
    table: pa.Table
    """A row per metric, with a value or the reason for none."""
    per_cell: pa.Table
    notes: dict[str, float]


def score(inputs: ScoreInput, suite: Suite, settings: Scoring) -> Scores:
    with pinned():
        scored = suite.compute(inputs, settings)
    rows: list[dict[str, str | float]] = []
    for metric in suite.metrics:
        value = scored.values[metric.name]
        if isinstance(value, Undefined):
            rows.append({"metric": metric.name, "status": "skipped", "reason": value.reason})
        elif math.isfinite(value):
            rows.append({"metric": metric.name, "status": "ok", "value": float(value)})
        else:
            raise FloatingPointError(f"The metric {metric.name} came out as {value}.")
    return Scores(pa.Table.from_pylist(rows, _SCORES), pa.table(scored.per_cell), scored.notes)
