"""Pairwise probes. They describe an embedding's shape, and have no better direction."""

import numpy as np
from scipy import sparse

from scsweep.tasks.score.declaration import Undefined, Values, undefined
from scsweep.tasks.score.inputs import MISSING, ScoreInput, SuiteResult, dense_codes, members
from scsweep.tasks.score.neighbours import Neighbours, nearest
from scsweep.tasks.score.sampling import MIN_CELLS, Sample, probe_rows, searched
from scsweep.tasks.score.settings import Scoring

from . import PROBES, RNX_SIZES
from .expression import BatchNeighbours


def probe_metrics(inputs: ScoreInput, settings: Scoring) -> SuiteResult:
    rows = probe_rows(len(inputs.embedding), settings)
    if isinstance(sample := searched(inputs, rows), Undefined):
        return SuiteResult(undefined(PROBES, sample.reason))
    points, spread = sample.points, sample.points.std(axis=0)
    varies = spread > 1e-8 * spread.max()
    scaled = np.ascontiguousarray((points - points.mean(axis=0))[:, varies] / spread[varies])
    labels, batches = (None if values is None else values[rows] for values in (inputs.labels, inputs.batches))
    correlation, gram = _gram(scaled), _gram(points)
    effective = np.trace(correlation) ** 2 / (correlation**2).sum()
    values: Values = {
        "effective_dimension": effective,
        "effective_dimension_share": effective / points.shape[1],
        "twonn_dimension": _twonn(sample.neighbours),
        "twonn_dimension_scaled": _twonn(nearest(scaled, 2)),
        "spectral_anisotropy": np.linalg.eigvalsh(gram)[-1] / np.trace(gram),
        **_cosines(points, labels),
        "rnx": _rnx(sample, inputs.from_counts),
        **_partial_eta_squared(scaled, {"label": labels, "batch": batches}),
    }
    return SuiteResult(values, notes={"n_scored": len(rows)})


def _gram(points: np.ndarray) -> np.ndarray:
    """The smaller of the two products, which have the same non-zero eigenvalues."""
    return points.T @ points if len(points) > points.shape[1] else points @ points.T


def _twonn(neighbours: Neighbours) -> float | Undefined:
    first, second = neighbours.distances[:, :2].T
    usable = (first > 0) & (first < second)
    if usable.sum() < MIN_CELLS:
        return Undefined(f"under {MIN_CELLS} cells have two neighbours at different, non-zero distances")
    return usable.sum() / np.log(second[usable] / first[usable]).sum()


def _cosines(points: np.ndarray, labels: np.ndarray | None) -> Values:
    """Means over all pairs, from sums of unit vectors."""

    def mean_cosine(total: np.ndarray, squares: float, n: int) -> float:
        return float((total @ total - squares) / (n * (n - 1)))

    norms = np.linalg.norm(points, axis=1)
    unit, too_few = points[norms > 0] / norms[norms > 0, None], Undefined("too few cells lie off the origin")
    values: Values = {
        "cosine_anisotropy": mean_cosine(unit.sum(axis=0), len(unit), len(unit)) if unit[1:].size else too_few
    }
    labels = np.full(len(unit), MISSING) if labels is None else labels[norms > 0]
    types = [unit[cells] for cells in members(labels) if labels[cells[0]] != MISSING]
    if len(types) < 2 or max(map(len, types)) < 2:
        return values | dict.fromkeys(
            ("cosine_within", "cosine_between", "cosine_gap"), Undefined("it needs two labels")
        )
    within = float(np.mean([mean_cosine(own.sum(axis=0), len(own), len(own)) for own in types if len(own) > 1]))
    centres = np.array([own.mean(axis=0) for own in types])
    between = mean_cosine(centres.sum(axis=0), (centres**2).sum(), len(types))
    return values | {"cosine_within": within, "cosine_between": between, "cosine_gap": within - between}


def _rnx(sample: Sample, references: list[BatchNeighbours] | Undefined) -> float | Undefined:
    if isinstance(references, Undefined):
        return references
    scores = []
    for cells, theirs in references:
        n = len(cells)
        ours = (sample.neighbours if n == len(sample.points) else nearest(sample.points[cells], max(RNX_SIZES))).indices
        # Neither list repeats a cell, so each repeat in the two together is a shared neighbour.
        shared = [(np.diff(np.sort(np.hstack([ours[:, :k], theirs[:, :k]]))) == 0).sum() / (n * k) for k in RNX_SIZES]
        scores.append(np.mean([((n - 1) * q - k) / (n - 1 - k) for q, k in zip(shared, RNX_SIZES, strict=True)]))
    return float(np.average(scores, weights=[len(reference.cells) for reference in references]))


def _partial_eta_squared(scaled: np.ndarray, columns: dict[str, np.ndarray | None]) -> Values:
    values: Values = {f"eta2_{name}": Undefined(f"it needs two levels of {name}") for name in columns}
    given = {name: column for name, column in columns.items() if column is not None}
    known = np.all([column != MISSING for column in given.values()], axis=0) if given else np.zeros(0, bool)
    if known.sum() < MIN_CELLS:
        return values
    factors = {name: dense_codes(column[known]) for name, column in given.items()}
    response = scaled[known][:, np.ptp(scaled[known], axis=0) > 0]
    full, full_rank = _residual_squares(response, list(factors.values()))
    for name in (name for name, factor in factors.items() if factor.max() > 0):
        without, rank = _residual_squares(response, [factor for other, factor in factors.items() if other != name])
        # A column that the other factor explains entirely leaves nothing to share out.
        left = without > 1e-12 * len(response)
        if rank == full_rank or not left.any():
            values[f"eta2_{name}"] = Undefined(f"{name} is confounded with the other factor")
        else:
            values[f"eta2_{name}"] = float(np.mean(1 - full[left] / without[left]))
    return values


def _residual_squares(response: np.ndarray, factors: list[np.ndarray]) -> tuple[np.ndarray, int]:
    """Of each column after least squares on the factors and an intercept, and the design's rank."""
    n = len(response)
    indicators = [sparse.csr_array((np.ones(n), (np.arange(n), codes))) for codes in (np.zeros(n, int), *factors)]
    design = sparse.hstack(indicators, "csr")
    effects, _, rank, _ = np.linalg.lstsq((design.T @ design).toarray(), design.T @ response, rcond=1e-10)
    return ((response - design @ effects) ** 2).sum(axis=0), int(rank)
