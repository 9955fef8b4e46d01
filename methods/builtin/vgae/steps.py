"""Each training step's features and graph, in the form that the device uses."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

from torch import Tensor

from .features import Features
from .graph import Graph
from .padded_graph import PaddedGraph, Slots, slots_of
from .sparse_graph import SparseGraph
from .subgraphs import Draw


def sparse_batches(x: Features, draws: Iterator[Draw]) -> Iterator[tuple[Features, Graph | None]]:
    for draw in draws:
        for first, end in pairwise(accumulate(draw.sizes, initial=0)):
            cells = draw.cells[first:end]
            graph = None
            if draw.starts is not None and draw.sources is not None and draw.weights is not None:
                starts = draw.starts.numpy()[first : end + 1]
                edges = slice(starts[0], starts[-1])
                graph = SparseGraph(starts - starts[0], draw.sources.numpy()[edges], draw.weights.numpy()[edges])
            features = x.index_select(0, cells) if isinstance(x, Tensor) else x[cells.numpy()]
            yield features, graph


def padded_tables(draws: Iterator[Draw]) -> Iterator[tuple[Tensor, ...]]:
    """Each step's cells and then, with a graph, its `Slots`. These never narrow, so that few shapes occur."""
    width = 0
    for draw in draws:
        tables = [draw.cells]
        if draw.starts is not None:
            slots = slots_of(draw, width)
            width = slots.sources.shape[1]
            tables += slots
        yield from zip(*(table.split(draw.sizes) for table in tables), strict=True)


def padded_batch(x: Tensor, cells: Tensor, *slots: Tensor) -> tuple[Tensor, Graph | None]:
    return x[cells], PaddedGraph(Slots(*slots)) if slots else None
