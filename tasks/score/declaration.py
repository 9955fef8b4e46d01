"""How a suite of metrics is declared. Nothing heavy is imported until one runs."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

Function = str | Callable[..., Any]
"""A function, or ``"module:name"`` to import one when it is first needed."""


def load_function(function: Function) -> Callable[..., Any]:
    return pkgutil.resolve_name(function) if isinstance(function, str) else function


@dataclass(frozen=True)
class Metric:
    """A sweep stores these, so that it can be ranked and described without the suite that computed it."""

    name: str
    better: Literal["higher", "lower"] | None
    """None where neither is better; such a metric is never ranked."""
    description: str
    mean_rank: str | None = None
    """The mean rank that it enters, by the name that ``--rank-by`` takes."""
    family: str | None = None
    """Within that mean rank, the metrics of a family are averaged first."""
    family_weight: float = 1
    reference: str | None = None
    """The method that others are compared with by default, in place of the linear baseline."""
    uses_held_out: bool = False
    """Whether it favours a method that has seen the held-out features."""


@dataclass(frozen=True)
class FromCounts:
    """Something that a suite needs from a dataset's counts. It is computed once, for all methods."""

    name: str
    compute: Function
    """Takes a `CountsInput` and the `Scoring` settings. Gives any value, or `Undefined`."""
    roles: tuple[str, ...] = ()


@dataclass(frozen=True)
class Suite:
    """Metrics that are computed together, on one embedding."""

    name: str
    version: int
    """Part of each score's key: raise it whenever a value could change."""
    metrics: tuple[Metric, ...]
    compute: Function
    """Takes a `ScoreInput` and the `Scoring` settings, and gives a `SuiteResult`."""
    settings: tuple[str, ...] = ()
    """The score settings that it reads. They enter its key."""
    roles: tuple[str, ...] = ()
    """The cell columns that it reads, such as ``label``. It is shown no others, and they enter its key."""
    from_counts: FromCounts | None = None
    stores_cells: bool = False
    """Whether it stores clusters or maps, with a row for each scored cell."""
    by_default: bool = False
    libraries: tuple[str, ...] = ()
    """The distributions that it computes with, besides those that prepare the data. Their versions enter its key."""
    brings: tuple[str, ...] = ()
    """The suites that run whenever this one is named."""
    rows: Function | None = None
    """Takes the number of cells, their columns and the settings, and gives the only rows that `compute` indexes.

    With it, no others are sent of a large embedding.
    """

    @property
    def all_roles(self) -> list[str]:
        return sorted({*self.roles, *(self.from_counts.roles if self.from_counts else ())})


@dataclass(frozen=True)
class Undefined:
    """Stands where a metric has no value, and says why."""

    reason: str


Values = dict[str, float | Undefined]


def undefined(metrics: Iterable[Metric], reason: str) -> Values:
    return {metric.name: Undefined(reason) for metric in metrics}
