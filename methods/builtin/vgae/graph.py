"""What the encoders ask of a symmetric graph with self-loops. `sparse_graph` and `padded_graph` provide it."""

from abc import ABC, abstractmethod
from functools import cached_property

import torch
from torch import Tensor


class Graph(ABC):
    """Values at cells are cells × heads × width; values on edges are edges × heads. Edges are in order of target."""

    sources: Tensor
    targets: Tensor
    weights: Tensor
    present: Tensor
    """1 for an edge and 0 for padding, whose weight is 0 too."""

    @abstractmethod
    def spread(self, x: Tensor, weights: Tensor) -> Tensor:
        """At each cell, the weighted sum of its sources."""

    @abstractmethod
    def largest(self, x: Tensor) -> Tensor:
        """At each cell, the largest of its sources. `x` has no axis of heads."""

    @abstractmethod
    def additive(self, x: Tensor, for_source: Tensor, for_target: Tensor) -> Tensor:
        """On each edge, the sum of its two ends' dot products with these vectors."""

    @abstractmethod
    def dots(self, at_source: Tensor, at_target: Tensor) -> Tensor:
        """On each edge, their dot product."""

    @abstractmethod
    def leaky_dots(self, at_source: Tensor, at_target: Tensor, vector: Tensor, slope: float) -> Tensor:
        """On each edge, the dot product of `vector` with the leaky ReLU of their sum."""

    @abstractmethod
    def softmax(self, scores: Tensor) -> Tensor:
        """Over the edges into each cell."""

    @abstractmethod
    def adjacency_error(self, z: Tensor) -> Tensor:
        """The squared error of sigmoid(z zᵀ) against the binary adjacency, summed over all pairs."""

    @cached_property
    def uniform(self) -> Tensor:
        """Weights that average the sources."""
        return self.present / self._totals(self.present)[self.targets]

    @cached_property
    def normalised(self) -> Tensor:
        return self._normalised(self.weights)

    @cached_property
    def normalised_without_loops(self) -> Tensor:
        return self._normalised(self.weights * (self.sources != self.targets))

    def _normalised(self, weights: Tensor) -> Tensor:
        scale = self._totals(weights).rsqrt().nan_to_num(posinf=0)
        return weights * scale[self.sources] * scale[self.targets]

    def _totals(self, weights: Tensor) -> Tensor:
        return self.spread(torch.ones(len(self), 1, 1, device=weights.device), weights[:, None]).flatten()

    @abstractmethod
    def __len__(self) -> int:
        """Its cells."""
