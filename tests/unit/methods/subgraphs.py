import torch

from scsweep.methods.builtin.vgae.padded_graph import PaddedGraph, slots_of
from scsweep.methods.builtin.vgae.sparse_graph import SparseGraph
from scsweep.methods.builtin.vgae.subgraphs import Draw

FORMS = ["sparse", "padded"]


def whole(matrix, form="sparse", device="cpu"):
    """A matrix as the graph that a CPU trains on, or as the one that a GPU does."""
    if form == "sparse":
        return SparseGraph(matrix.indptr, matrix.indices, matrix.data)
    n, edges = matrix.shape[0], (matrix.indptr.astype(int), matrix.indices, matrix.data)
    draw = Draw([n], torch.arange(n, device=device), *(torch.tensor(part, device=device) for part in edges))
    return PaddedGraph(slots_of(draw))
