"""Each training step's features and graph, in the form that the device uses."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

from torch import Tensor

from .features import Features
from .graph import Graph
from .padded_graph import PaddedGraph, Slots, slots_of
from .sparse_graph import SparseGraph
from .subgraphs import Draw


def _rows(draw: Draw) -> Iterator[tuple[int, int]]:
    return pairwise(accumulate(draw.sizes, initial=0))


def sparse_batches(x: Features, draws: Iterator[Draw]) -> Iterator[tuple[Features, Graph | None]]:
    for draw in draws:
        for first, end in _rows(draw):
            cells = draw.cells[first:end]
            graph = None
            if draw.starts is not None and draw.sources is not None and draw.weights is not None:
                starts = draw.starts.numpy()[first : end + 1]
                edges = slice(starts[0], starts[-1])
                graph = SparseGraph(starts - starts[0], draw.sources.numpy()[edges], draw.weights.numpy()[edges])
            features = x.index_select(0, cells) if isinstance(x, Tensor) else x[cells.numpy()]
            yield features, graph


def padded_batches(x: Tensor, draws: Iterator[Draw]) -> Iterator[tuple[Features, Graph | None]]:
    for draw in draws:
        slots = None if draw.starts is None else slots_of(draw)
        for first, end in _rows(draw):
            graph = None
            if slots is not None:
                graph = PaddedGraph(Slots._make(table[first:end] for table in slots))
            yield x[draw.cells[first:end]], graph
