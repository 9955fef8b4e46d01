"""For each hand-written routine, a function of the same signature that calls a library instead."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh, svds
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.sparsefuncs import inplace_row_scale, mean_variance_axis
from torch.nn import functional
from torch_geometric.utils import to_dense_adj

from benchmarks.plain_model import stock_call
from scsweep.methods.builtin.vgae.negative_binomial import negative_binomial
from scsweep.tasks.prepare.kernels import Moments, Values, with_values
from scsweep.tasks.score.neighbours import Neighbours

_TOLERANCE = 1e-6
_ENTRIES_PER_BLOCK = 2**23


def _centred_operator(matrix: sparse.csr_matrix, centre: bool) -> LinearOperator:
    mean = mean_variance_axis(matrix, axis=0)[0] if centre else np.zeros(matrix.shape[1], np.float32)
    transposed = matrix.T

    def forward(x: np.ndarray) -> np.ndarray:
        return matrix @ x - mean @ x

    def backward(y: np.ndarray) -> np.ndarray:
        return transposed @ y - np.multiply.outer(mean, y.sum(axis=0))

    return LinearOperator(matrix.shape, forward, rmatvec=backward, matmat=forward, rmatmat=backward, dtype=np.float32)


def arpack_components(matrix: sparse.csr_matrix, n: int, *, centre: bool) -> np.ndarray:
    operator = _centred_operator(matrix, centre)
    start = np.random.default_rng(0).standard_normal(matrix.shape[1], np.float32)
    loadings = eigsh(operator.H @ operator, n, v0=start, tol=_TOLERANCE)[1]
    return operator @ loadings[:, ::-1]


def propack_components(matrix: sparse.csr_matrix, n: int, *, centre: bool) -> np.ndarray:
    # svds squares its tolerance.
    left, singular, _ = svds(
        _centred_operator(matrix, centre), n, tol=_TOLERANCE**0.5, solver="propack", maxiter=1000, rng=0
    )
    return (left * singular)[:, ::-1]


def lapack_components(matrix: sparse.csr_matrix, n: int, *, centre: bool) -> np.ndarray:
    """From the dense Gram matrix of the shorter side."""
    by_features = centre or matrix.shape[1] <= matrix.shape[0]
    tall = matrix if by_features else matrix.T.tocsr()
    width = tall.shape[1]
    mean = mean_variance_axis(tall, axis=0)[0] if centre else np.float32(0)
    gram = np.zeros((width, width), np.float32)
    step = _ENTRIES_PER_BLOCK // width
    for start in range(0, tall.shape[0], step):
        block = tall[start : start + step].toarray()
        block -= mean
        gram += block.T @ block
    values, vectors = linalg.eigh(gram, subset_by_index=(width - n, width - 1))
    scores = matrix @ vectors if by_features else vectors * np.sqrt(values)
    return (scores - scores.mean(axis=0))[:, ::-1]


def gram_product(starts: Any, columns: Any, data: Any, block: np.ndarray, mean_score: np.ndarray) -> np.ndarray:
    matrix = sparse.csr_matrix((data, columns.view(np.int32), starts.astype(np.int32)), (len(starts) - 1, len(block)))
    return matrix.T @ (matrix @ block - mean_score)


def _transformed(matrix: sparse.csr_matrix, values: Values) -> sparse.csr_matrix:
    result = with_values(matrix, np.ones_like(matrix.data) if values.binary else matrix.data.copy())
    if (values.by_row != 1).any():
        inplace_row_scale(result, values.by_row.astype(np.float32))
    if (values.by_column != 1).any():
        result.data *= values.by_column.astype(np.float32).take(matrix.indices)
    if np.isfinite(values.caps).any():
        np.minimum(result.data, values.caps.astype(np.float32).take(matrix.indices), out=result.data)
    if values.log1p:
        np.log1p(result.data, out=result.data)
    return result


def moments(matrix: sparse.csr_matrix, rows: np.ndarray | None = None, values: Values | None = None) -> Moments:
    chosen = matrix if values is None else _transformed(matrix, values)
    if rows is not None and len(rows) < matrix.shape[0]:
        chosen = chosen[rows]
    mean, variance = (moment.astype(np.float64) for moment in mean_variance_axis(chosen, axis=0))
    # Only the pass over the raw counts is asked for detections.
    detected = chosen.getnnz(axis=0) if values is None else np.empty(0, int)
    return Moments(detected, mean, variance * chosen.shape[0] / (chosen.shape[0] - 1))


def exact_search(points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    return NearestNeighbors(algorithm="brute").fit(points).kneighbors(n_neighbors=min(k, len(points) - 1))


def nearest(points: np.ndarray, k: int) -> Neighbours:
    distances, indices = exact_search(points, k)
    return Neighbours(indices.astype(np.int32), distances.astype(np.float64))


def neighbour_order(geometry: Any) -> np.ndarray:
    distances = geometry.distances.copy()
    np.fill_diagonal(distances, -1)
    return distances.argsort(axis=1, kind="stable")[:, 1:].astype(np.int32)


def pair_ranks(geometry: Any) -> np.ndarray:
    return rankdata(geometry._pairs) - (len(geometry._pairs) + 1) / 2


def umap_map(points: np.ndarray, graph: sparse.csr_matrix, min_dist: float, seed: int) -> np.ndarray:
    from umap.umap_ import find_ab_params, simplicial_set_embedding

    a, b = find_ab_params(1, min_dist)
    return simplicial_set_embedding(
        points,
        graph.tocoo(copy=True),
        n_components=2,
        initial_alpha=1.0,
        a=a,
        b=b,
        gamma=1.0,
        negative_sample_rate=5,
        n_epochs=500,
        init="spectral",
        random_state=np.random.RandomState(seed),
        metric="euclidean",
        metric_kwds={},
        densmap=False,
        densmap_kwds={},
        output_dens=False,
    )[0]


def activation(layer: Any, x: torch.Tensor) -> torch.Tensor:
    return functional.dropout(torch.nn.BatchNorm1d.forward(layer, x).relu_(), layer.dropout, layer.training)


def dense_negative_binomial(x: sparse.csr_matrix, *arguments: Any) -> torch.Tensor:
    """Dense input takes the path of stock torch calls, as on a GPU."""
    return negative_binomial(torch.from_numpy(x.toarray()), *arguments)


def _edges(graph: Any) -> torch.Tensor:
    return torch.stack([graph.sources, graph.targets]).long()


def gat_layer(layer: Any, x: torch.Tensor, graph: Any) -> torch.Tensor:
    return stock_call("gat", layer.conv, x, _edges(graph), graph.weights)


def adjacency_error(graph: Any, z: torch.Tensor) -> torch.Tensor:
    adjacency = to_dense_adj(_edges(graph), max_num_nodes=len(z))[0]
    return functional.mse_loss((z @ z.T).sigmoid(), adjacency, reduction="sum")


def with_numpy_exp(kernel: Any) -> Callable[..., Any]:
    """The same compiled loop, calling NumPy's exp."""
    function = FunctionType(kernel.py_func.__code__, kernel.py_func.__globals__ | {"exp": np.exp})
    return numba.njit(fastmath=kernel.targetoptions["fastmath"], error_model="numpy")(function)
