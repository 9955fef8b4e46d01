"""Feeding drawn subgraphs to a training step: one by one on a CPU, and as replayed CUDA graphs on a GPU."""

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from .features import Features
from .graph import Graph
from .padded_graph import PaddedGraph, Slots, slots_of
from .sparse_graph import SparseGraph
from .subgraphs import Draw

Step = Callable[[Features, Graph | None], None]
_EAGER_STEPS = 3


def _rows(draw: Draw) -> Iterator[tuple[int, int]]:
    return pairwise(accumulate(draw.sizes, initial=0))


def sparse_batches(x: Features, draws: Iterator[Draw]) -> Iterator[tuple[Features, Graph | None]]:
    for draw in draws:
        for first, end in _rows(draw):
            cells, graph = draw.cells[first:end], None
            if draw.starts is not None and draw.sources is not None and draw.weights is not None:
                starts = draw.starts.numpy()[first : end + 1]
                edges = slice(starts[0], starts[-1])
                graph = SparseGraph(starts - starts[0], draw.sources.numpy()[edges], draw.weights.numpy()[edges])
            yield x.index_select(0, cells) if isinstance(x, Tensor) else x[cells.numpy()], graph


def padded_batches(draws: Iterator[Draw]) -> Iterator[tuple[Tensor, ...]]:
    """Each step's cells, followed by its `Slots` where there is a graph."""
    width = 0
    for draw in draws:
        tables: tuple[Tensor, ...] = (draw.cells,)
        if draw.starts is not None:
            tables += slots_of(draw, width)
            width = tables[-1].shape[1]
        yield from (tuple(table[first:end] for table in tables) for first, end in _rows(draw))


def stepping(step: Step, x: Features, draws: Iterator[Draw]) -> Iterator[None]:
    """Takes a step for each item that is asked of it."""
    if isinstance(x, Tensor) and x.is_cuda:
        return _replaying(step, x, padded_batches(draws))
    return (step(*batch) for batch in sparse_batches(x, draws))


def _replaying(step: Step, x: Tensor, batches: Iterator[tuple[Tensor, ...]]) -> Iterator[None]:
    """A step is hundreds of small kernels, and launching them takes longer than they do.

    Walks visit a varying number of cells, so each shape has a recording of its own. They share their working memory.
    """

    def take(cells: Tensor, *slots: Tensor) -> None:
        step(x[cells], PaddedGraph(Slots(*slots)) if slots else None)

    recordings: dict[torch.Size, tuple[Any, list[Tensor]]] = {}
    pool = torch.cuda.graph_pool_handle()
    for number, batch in enumerate(batches):
        if number < _EAGER_STEPS:  # The libraries and the optimiser set themselves up on first use.
            take(*batch)
        else:
            if batch[-1].shape not in recordings:
                recording, inputs = recordings[batch[-1].shape] = torch.cuda.CUDAGraph(), [t.clone() for t in batch]
                recording.capture_begin(pool)
                try:
                    take(*inputs)
                finally:
                    recording.capture_end()
            recording, inputs = recordings[batch[-1].shape]
            for held, table in zip(inputs, batch, strict=True):
                held.copy_(table)
            recording.replay()
        yield
