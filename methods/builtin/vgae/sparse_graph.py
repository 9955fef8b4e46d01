"""A graph as compressed rows, for the CPU."""

from functools import cached_property

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from .graph import Graph
from .kernels import adjacency, edges
from .kernels.compiled import compiled


class SparseGraph(Graph):
    def __init__(self, starts: Array, sources: Array, weights: Array) -> None:
        self._starts = starts
        # Unsigned, so that no loop checks for a negative index.
        self._rows = (starts.astype(np.uint64), sources.astype(np.int32, copy=False).view(np.uint32))
        self.sources = torch.from_numpy(sources)
        self.weights = torch.from_numpy(weights)
        self.present = torch.ones_like(self.weights)

    @cached_property
    def targets(self) -> Tensor:  # type: ignore[override]
        return torch.from_numpy(np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self._starts)))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def spread(self, x: Tensor, weights: Tensor) -> Tensor:
        backward = edges.spread_backward if weights.requires_grad else edges.spread_backward_to_x
        return compiled(edges.spread, backward, self._rows, x, weights)

    def largest(self, x: Tensor) -> Tensor:
        return compiled(edges.largest, edges.largest_backward, self._rows, x)

    def additive(self, x: Tensor, for_source: Tensor, for_target: Tensor) -> Tensor:
        return compiled(edges.additive, edges.additive_backward, self._rows, x, for_source, for_target)

    def dots(self, at_source: Tensor, at_target: Tensor) -> Tensor:
        return compiled(edges.dots, edges.dots_backward, self._rows, at_source, at_target)

    def leaky_dots(self, at_source: Tensor, at_target: Tensor, vector: Tensor, slope: float) -> Tensor:
        fixed = (*self._rows, np.float32(slope))
        return compiled(edges.leaky_dots, edges.leaky_dots_backward, fixed, at_source, at_target, vector)

    def softmax(self, scores: Tensor) -> Tensor:
        return compiled(edges.softmax, edges.softmax_backward, self._rows[:1], scores)

    def adjacency_error(self, z: Tensor) -> Tensor:
        to_z = np.zeros(z.shape, np.float32)  # The forward pass leaves the gradient here.
        fixed = (*self._rows, to_z)
        return compiled(adjacency.adjacency_error, adjacency.adjacency_error_backward, fixed, z).squeeze()
