"""The input of the first layer: a dense tensor or, for genes on a CPU, sparse rows."""

from scipy.sparse import csr_matrix
from torch import Tensor
from torch.nn import functional

from .sparse_graph import SparseGraph

type Features = Tensor | csr_matrix


def linear(x: Features, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if isinstance(x, Tensor):
        return functional.linear(x, weight, bias)
    # Sparse rows are a graph from genes to cells.
    rows = SparseGraph(x.indptr, x.indices, x.data)
    product = rows.spread(weight.T[:, None], rows.weights[:, None]).flatten(1)
    return product if bias is None else product + bias
