"""What a suite scores, and what it gives back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .registry import Undefined, Values

MISSING = -1
_MISSING_NAMES = {"", "nan", "na", "n/a", "<na>", "unknown", "unassigned", "?"}


def codes(values: Any) -> np.ndarray | None:
    """Labels or batches as integers in order of first appearance, so that how their names sort cannot matter."""
    if values is None:
        return None
    found, names = pd.factorize(np.asarray(values, dtype=object))
    absent = [code for code, name in enumerate(names) if str(name).strip().lower() in _MISSING_NAMES]
    found[np.isin(found, absent)] = MISSING
    return None if (found == MISSING).all() else found.astype(np.int32)


def dense_codes(values: np.ndarray) -> np.ndarray:
    """Renumbered from 0 without gaps."""
    return np.unique(values, return_inverse=True)[1]


def members(values: np.ndarray) -> list[np.ndarray]:
    """The positions of each value."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)


class Reference(NamedTuple):
    """Neighbours in expression space within one batch."""

    cells: np.ndarray
    """Positions in the probes' sample."""
    neighbours: np.ndarray
    """Positions in `cells`."""


_NO_COUNTS = Undefined("it needs counts")


class Evidence(NamedTuple):
    """What the counts say about the probes' sample of cells. It is the same for every method."""

    held_out: np.ndarray | Undefined = _NO_COUNTS
    references: list[Reference] | Undefined = _NO_COUNTS


@dataclass(frozen=True)
class ScoreInput:
    embedding: np.ndarray
    labels: np.ndarray | None = None
    batches: np.ndarray | None = None
    """Both as `codes` gives them."""
    evidence: Evidence = field(default_factory=Evidence)
    searches: dict[bytes, Any] = field(default_factory=dict)
    """Neighbours by the rows searched, shared between suites."""


@dataclass(frozen=True)
class Scored:
    values: Values
    per_cell: dict[str, np.ndarray] = field(default_factory=dict)
    """Columns to keep for figures; ``row`` says which cells they describe."""
    notes: dict[str, float] = field(default_factory=dict)
    """Counts of the cells that were scored or left out, and choices made on the way."""
