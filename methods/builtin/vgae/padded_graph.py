"""A subgraph with the same number of edge slots for every cell, for a GPU: no scatters, and no waits for the host."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .graph import Graph
from .subgraphs import Draw


class Slots(NamedTuple):
    """Cells × slots. A spare slot leads from the cell to itself with no weight."""

    sources: Tensor
    opposites: Tensor
    """The flat position of the edge that runs the other way."""
    weights: Tensor


def slots_of(draw: Draw) -> Slots:
    """For all the steps of a draw."""
    assert draw.starts is not None and draw.sources is not None and draw.weights is not None
    device = draw.cells.device
    degrees = draw.starts.diff()
    width = int(degrees.max())
    sizes = torch.tensor(draw.sizes, device=device)
    # For each cell: the row at which its step begins, and its position within that step.
    firsts = (sizes.cumsum(dim=0) - sizes).repeat_interleave(sizes)
    own = torch.arange(len(degrees), device=device) - firsts
    # For each edge: its slot.
    rows = torch.repeat_interleave(degrees)
    columns = torch.arange(len(rows), device=device) - draw.starts[rows]
    # In a symmetric graph, the edges in order of source are the opposites of the edges in order of target.
    opposite = (draw.sources + firsts[rows]).argsort(stable=True)
    slots = Slots(
        sources=own[:, None].repeat(1, width),
        opposites=own[:, None] * width + torch.arange(width, device=device),
        weights=torch.zeros(len(own), width, device=device),
    )
    slots.sources[rows, columns] = draw.sources.long()
    slots.opposites[rows, columns] = (own[rows] * width + columns)[opposite]
    slots.weights[rows, columns] = draw.weights.clamp(min=torch.finfo(torch.float32).tiny)
    return slots


class _AtSources(torch.autograd.Function):
    """Its gradient gathers along the opposite edges. Scattering would add in a different order each time."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, slots: Slots) -> Tensor:
        ctx.opposites = slots.opposites
        return x[slots.sources]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient.flatten(0, 1)[ctx.opposites].sum(dim=1), None


class PaddedGraph(Graph):
    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._shape = slots.sources.shape
        self.sources = slots.sources.flatten()
        self.weights = slots.weights.flatten()
        self.targets = torch.arange(len(self.sources), device=self.sources.device) // self._shape[1]
        self.present = self.weights.sign()
        self._spare = (slots.weights == 0)[..., None]

    def __len__(self) -> int:
        return self._shape[0]

    def _at_sources(self, x: Tensor) -> Tensor:
        return _AtSources.apply(x, self._slots)

    def spread(self, x: Tensor, weights: Tensor) -> Tensor:
        return (self._at_sources(x) * weights.reshape(*self._shape, -1, 1)).sum(dim=1)

    def largest(self, x: Tensor) -> Tensor:
        return self._at_sources(x).amax(dim=1)

    def additive(self, x: Tensor, for_source: Tensor, for_target: Tensor) -> Tensor:
        return self._sums((x * for_source).sum(dim=-1), (x * for_target).sum(dim=-1))

    def _sums(self, at_source: Tensor, at_target: Tensor) -> Tensor:
        return (self._at_sources(at_source) + at_target[:, None]).flatten(0, 1)

    def dots(self, at_source: Tensor, at_target: Tensor) -> Tensor:
        return (self._at_sources(at_source) * at_target[:, None]).sum(dim=-1).flatten(0, 1)

    def leaky_dots(self, at_source: Tensor, at_target: Tensor, vector: Tensor, slope: float) -> Tensor:
        return (functional.leaky_relu(self._sums(at_source, at_target), slope) * vector).sum(dim=-1)

    def softmax(self, scores: Tensor) -> Tensor:
        by_cell = scores.reshape(*self._shape, -1)
        return by_cell.masked_fill(self._spare, -torch.inf).softmax(dim=1).flatten(0, 1)

    def adjacency_error(self, z: Tensor) -> Tensor:
        # (s − a)² = s² + a (1 − 2s) for a binary a, so the adjacency is needed only at the edges.
        at_edges = self.dots(z[:, None], z[:, None]).flatten().sigmoid()
        return (z @ z.T).sigmoid().square().sum() + self.present @ (1 - 2 * at_edges)
