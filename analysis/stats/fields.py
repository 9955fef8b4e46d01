"""Which methods are ranked against each other, on which datasets and by what."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from scsweep.tasks.score.declaration import Metric
from scsweep.tasks.score.suites.labels import SCFOUNDRY_RANK
from scsweep.tasks.score.suites.paper import PAPER_RANK
from scsweep.tasks.score.suites.score import SCORE
from scsweep.tasks.store.manifest import Manifest

from .headline import Headline
from .mean_ranks import metrics_of
from .scores import ScoreTable


class Basis(NamedTuple):
    name: str
    description: str
    prefix: str | None = None
    """Of its metrics in the score suite. None for a mean rank, whose metrics are declared under its name."""
    scale: str = ""
    highest: float = math.inf

    def metric(self, part: str = "score") -> str:
        return f"{self.prefix}_{part}"


LABELS = Basis(
    "labels",
    "agreement with labels",
    prefix="label",
    scale="Biology runs from 0 (chance) to 1 (each type apart). Unmixed batches cost up to a quarter of it.",
    highest=1,
)
HELD_OUT = Basis(
    "held_out",
    "agreement on held-out features",
    prefix="free",
    scale="Biology is 0 by chance, and 1 for 30 principal components. Unmixed batches cost up to a third of it.",
)
SCFOUNDRY = Basis(SCFOUNDRY_RANK, "scFoundry's mean rank on the label metrics")
PAPER = Basis(PAPER_RANK, "the scCCVGBen paper's metrics, which describe shape and not biology")
BASES = {basis.name: basis for basis in (LABELS, HELD_OUT, SCFOUNDRY, PAPER)}
EVERYWHERE = "all"
SHARED = "shared by all methods"


class Field(NamedTuple):
    """Methods that all have every one of these datasets."""

    basis: Basis
    scope: str
    datasets: list[str]
    methods: list[str]
    n_left_out: int
    """The modality's datasets that are in no field."""


def is_available(metrics: Mapping[str, Metric], basis: Basis) -> bool:
    """Whether a sweep with these metrics can be ranked on that basis."""
    if basis.prefix:
        return basis.metric() in metrics
    return any(metric.mean_rank == basis.name for metric in metrics.values())


def describe_scale(manifest: Manifest, basis: Basis) -> str:
    if basis.prefix and SCORE.name not in manifest.suites:
        return "These scores come from the metrics that an earlier scsweep stored, and differ from a new sweep's."
    return basis.scale


def fields(table: ScoreTable, headlines: dict[str, Headline], by: str | None) -> list[Field]:
    """Each finished dataset goes to the first basis that it has. The widest field of a basis comes first."""
    is_pending = table.count("pending")[table.real].gt(0).any(axis=1)
    applies = table.count("skipped")[table.real].lt(len(table.manifest.seeds)).any(axis=1)
    remaining = is_pending.index[applies & ~is_pending]
    measured_by_basis = {}
    for basis in _bases(table, by):
        measured = _measured(table, headlines, basis)
        measured_by_basis[basis] = measured[measured.index.isin(remaining)]
        remaining = remaining.difference(measured.index)
    n_left_out = int(applies.sum()) - sum(map(len, measured_by_basis.values()))
    return [
        Field(basis, scope, datasets, methods, n_left_out)
        for basis, measured in measured_by_basis.items()
        for scope, datasets, methods in _scopes(measured)
    ]


def _bases(table: ScoreTable, by: str | None) -> list[Basis]:
    if by:
        return [BASES[by]]
    if not is_available(table.metrics, LABELS):
        return [PAPER]  # Its metrics can be gamed, so they decide only in a sweep that has no others.
    return [SCFOUNDRY if table.manifest.preset == SCFOUNDRY.name else LABELS, HELD_OUT]


def _measured(table: ScoreTable, headlines: dict[str, Headline], basis: Basis) -> pd.DataFrame:
    """Datasets that have the basis × real methods: whether each was measured, or failed by its own fault."""
    if basis.prefix:
        return headlines[basis.name].means[table.real].notna()
    has_value = table.costs(metrics_of(table, basis.name))[table.real].notna().groupby("dataset").any()
    has_value = has_value[has_value.any(axis=1)]
    ended = (table.count("ok") + table.count("failed")).loc[has_value.index, table.real].gt(0)
    return has_value | ended


def _scopes(measured: pd.DataFrame) -> Iterator[tuple[str, list[str], list[str]]]:
    """A name, datasets and methods for each set of datasets that some method is limited to."""
    datasets_of = {method: frozenset(measured.index[measured[method]]) for method in measured if measured[method].any()}
    if not datasets_of:
        return
    # With the datasets that all share, there is a field in which any two methods meet.
    shared = frozenset.intersection(*datasets_of.values())
    scopes = {scope for scope in (*datasets_of.values(), shared) if scope}
    for scope in sorted(scopes, key=lambda scope: (-len(scope), sorted(scope))):
        limited = [method for method, own in datasets_of.items() if own == scope]
        if len(scope) == len(measured):
            name = EVERYWHERE
        elif limited:
            name = f"with {', '.join(limited)}"
        else:
            name = SHARED
        yield name, sorted(scope), [method for method, own in datasets_of.items() if own >= scope]
