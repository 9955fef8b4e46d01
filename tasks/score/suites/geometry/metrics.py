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
    sample = searched(inputs, rows)
    if isinstance(sample, Undefined):
        return SuiteResult(undefined(PROBES, sample.reason))
    points = sample.points
    spread = points.std(axis=0)
    varies = spread > 1e-8 * spread.max()
    scaled = np.ascontiguousarray((points - points.mean(axis=0))[:, varies] / spread[varies])
    labels = None if inputs.labels is None else inputs.labels[rows]
    batches = None if inputs.batches is None else inputs.batches[rows]
    correlation = _gram(scaled)
    gram = _gram(points)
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
    norms = np.linalg.norm(points, axis=1)
    off_origin = norms > 0
    unit = points[off_origin] / norms[off_origin, None]
    overall = _mean_cosine(unit) if len(unit) > 1 else Undefined("too few cells lie off the origin")
    values: Values = {"cosine_anisotropy": overall}

    by_label = []
    if labels is not None:
        labels = labels[off_origin]
        by_label = [unit[cells] for cells in members(labels) if labels[cells[0]] != MISSING]
    with_pairs = [own for own in by_label if len(own) > 1]
    if len(by_label) < 2 or not with_pairs:
        names = ("cosine_within", "cosine_between", "cosine_gap")
        return values | dict.fromkeys(names, Undefined("it needs two labels"))
    within = float(np.mean([_mean_cosine(own) for own in with_pairs]))
    centres = np.array([own.mean(axis=0) for own in by_label])
    between = _mean_dot_product(centres, (centres**2).sum())
    return values | {"cosine_within": within, "cosine_between": between, "cosine_gap": within - between}


def _mean_cosine(unit_vectors: np.ndarray) -> float:
    return _mean_dot_product(unit_vectors, sum_of_squares=len(unit_vectors))


def _mean_dot_product(vectors: np.ndarray, sum_of_squares: float) -> float:
    """Over all pairs of different vectors, computed from their sum."""
    n = len(vectors)
    total = vectors.sum(axis=0)
    return float((total @ total - sum_of_squares) / (n * (n - 1)))


def _rnx(sample: Sample, references: list[BatchNeighbours] | Undefined) -> float | Undefined:
    if isinstance(references, Undefined):
        return references
    scores = []
    for cells, in_expression in references:
        is_whole_sample = len(cells) == len(sample.points)
        in_embedding = sample.neighbours if is_whole_sample else nearest(sample.points[cells], max(RNX_SIZES))
        scores.append(np.mean([_overlap_above_chance(in_embedding.indices, in_expression, k) for k in RNX_SIZES]))
    return float(np.average(scores, weights=[len(reference.cells) for reference in references]))


def _overlap_above_chance(neighbours: np.ndarray, other_neighbours: np.ndarray, k: int) -> float:
    n = len(neighbours)
    # Neither list repeats a cell, so each repeat in the two together is a shared neighbour.
    together = np.sort(np.hstack([neighbours[:, :k], other_neighbours[:, :k]]))
    shared = (np.diff(together) == 0).sum() / (n * k)
    return ((n - 1) * shared - k) / (n - 1 - k)


def _partial_eta_squared(scaled: np.ndarray, columns: dict[str, np.ndarray | None]) -> Values:
    values: Values = {f"eta2_{name}": Undefined(f"it needs two levels of {name}") for name in columns}
    given = {name: column for name, column in columns.items() if column is not None}
    if not given:
        return values
    known = np.all([column != MISSING for column in given.values()], axis=0)
    if known.sum() < MIN_CELLS:
        return values
    factors = {name: dense_codes(column[known]) for name, column in given.items()}
    response = scaled[known][:, np.ptp(scaled[known], axis=0) > 0]
    full, full_rank = _residual_squares(response, list(factors.values()))
    for name, factor in factors.items():
        if factor.max() == 0:
            continue
        without, rank = _residual_squares(response, [codes for other, codes in factors.items() if other != name])
        # A dimension that the other factor explains entirely has no variance left for this one.
        left = without > 1e-12 * len(response)
        if rank == full_rank or not left.any():
            values[f"eta2_{name}"] = Undefined(f"{name} is confounded with the other factor")
        else:
            values[f"eta2_{name}"] = float(np.mean(1 - full[left] / without[left]))
    return values


def _residual_squares(response: np.ndarray, factors: list[np.ndarray]) -> tuple[np.ndarray, int]:
    """Of each column after least squares on the factors and an intercept, and the design's rank."""
    n = len(response)
    intercept = np.zeros(n, int)
    indicators = [sparse.csr_array((np.ones(n), (np.arange(n), codes))) for codes in (intercept, *factors)]
    design = sparse.hstack(indicators, "csr")
    effects, _, rank, _ = np.linalg.lstsq((design.T @ design).toarray(), design.T @ response, rcond=1e-10)
    return ((response - design @ effects) ** 2).sum(axis=0), int(rank)
