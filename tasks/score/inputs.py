"""What a suite is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from scsweep.cohort.columns import BATCH, LABEL
from scsweep.cohort.levels import unify_spellings

from .declaration import Undefined, Values

if TYPE_CHECKING:
    from scsweep.cohort.counts import Counts
    from scsweep.tasks.prepare.recipe import Recipe
    from scsweep.tasks.prepare.stage import Prepared

MISSING = -1
NO_COUNTS = Undefined("it needs counts")
_MISSING_NAMES = {"", "nan", "na", "n/a", "<na>", "unknown", "unassigned", "?"}


class Column(NamedTuple):
    """A cell column. Its levels are in order of first appearance, so that how their names sort cannot matter."""

    codes: np.ndarray
    """Each cell's position in `levels`, or `MISSING`."""
    levels: np.ndarray


Columns = Mapping[str, Column]
"""By role. A role that no cell has a value for is absent."""


def encode_column(values: Any) -> Column | None:
    codes, levels = pd.factorize(unify_spellings(np.asarray(values, dtype=object))[0])
    stated = np.array([str(level).strip().lower() not in _MISSING_NAMES for level in levels], bool)
    if not stated.any():
        return None
    # The last entry serves the code -1, which pandas gives to its own missing values.
    renumbered = np.append(np.where(stated, stated.cumsum() - 1, MISSING), MISSING)
    return Column(renumbered[codes].astype(np.int32), levels[stated])


def encode_columns(values_by_role: Mapping[str, Any]) -> Columns:
    columns = {role: encode_column(values) for role, values in values_by_role.items() if values is not None}
    return {role: column for role, column in columns.items() if column is not None}


def only_roles(columns: Columns, roles: Iterable[str]) -> Columns:
    return {role: columns[role] for role in roles if role in columns}


def codes_of(columns: Columns, role: str) -> np.ndarray | None:
    return columns[role].codes if role in columns else None


def dense_codes(values: np.ndarray) -> np.ndarray:
    """Renumbered from 0 without gaps."""
    return np.unique(values, return_inverse=True)[1]


def members(values: np.ndarray) -> list[np.ndarray]:
    """The positions of each value."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)


@dataclass(frozen=True)
class CountsInput:
    """What a `FromCounts` function is given."""

    raw: Counts
    prepared: Prepared
    recipe: Recipe
    columns: Columns
    """Of the cells that passed the filters."""


@dataclass(frozen=True)
class SampledEmbedding:
    """It has the whole embedding's length, and is indexed by arrays of its row numbers."""

    n_cells: int
    rows: np.ndarray
    points: np.ndarray

    def __len__(self) -> int:
        return self.n_cells

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        if not np.isin(rows, self.rows).all():
            raise IndexError("A suite read rows of the embedding that its `rows` function does not give.")
        return self.points[np.searchsorted(self.rows, rows)]


@dataclass(frozen=True)
class ScoreInput:
    """What a suite's function is given."""

    embedding: np.ndarray | SampledEmbedding
    """An array, unless the suite declares its `rows`."""
    columns: Columns = field(default_factory=dict)
    from_counts: Any = NO_COUNTS
    """What the suite's `FromCounts` gave, which may be `Undefined`."""
    searches: dict[bytes, Any] = field(default_factory=dict)
    """Neighbours by the rows searched, shared between the suites of one embedding."""

    @property
    def labels(self) -> np.ndarray | None:
        return codes_of(self.columns, LABEL)

    @property
    def batches(self) -> np.ndarray | None:
        return codes_of(self.columns, BATCH)


@dataclass(frozen=True)
class SuiteResult:
    """What a suite's function gives: by metric, a number or `Undefined`."""

    values: Values
    per_cell: dict[str, np.ndarray] = field(default_factory=dict)
    """Columns to keep for figures; ``row`` says which cells they describe."""
    notes: dict[str, float] = field(default_factory=dict)
    """Counts of the cells that were scored or left out, and choices made on the way."""
    details: dict[str, Any] = field(default_factory=dict)
    """JSON values that the statistics read, such as a score's jackknife replicates."""
