"""A graph as compressed rows, for the CPU. No operation holds more than a number for each edge and head."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from scsweep.util.simd import exp

from .compiled import compiled, kernel
from .graph import Graph

_CELLS_PER_BLOCK = 64


class SparseGraph(Graph):
    def __init__(self, starts: Array, sources: Array, weights: Array) -> None:
        self._starts = starts
        # Unsigned, so that no loop checks for a negative index.
        self._rows = (starts.astype(np.uint64), sources.astype(np.int32, copy=False).view(np.uint32))
        self.sources, self.weights = torch.from_numpy(sources), torch.from_numpy(weights)
        self.present = torch.ones_like(self.weights)

    @cached_property
    def targets(self) -> Tensor:  # type: ignore[override]
        return torch.from_numpy(np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self._starts)))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def spread(self, x: Tensor, weights: Tensor) -> Tensor:
        return compiled(_spread, _through_both if weights.requires_grad else _through_x, self._rows, x, weights)

    def largest(self, x: Tensor) -> Tensor:
        return compiled(_largest, _through_largest, self._rows, x)

    def additive(self, x: Tensor, for_source: Tensor, for_target: Tensor) -> Tensor:
        return compiled(_additive, _through_additive, self._rows, x, for_source, for_target)

    def dots(self, at_source: Tensor, at_target: Tensor) -> Tensor:
        return compiled(_dots, _through_dots, self._rows, at_source, at_target)

    def leaky_dots(self, at_source: Tensor, at_target: Tensor, vector: Tensor, slope: float) -> Tensor:
        fixed = (*self._rows, np.float32(slope))
        return compiled(_leaky_dots, _through_leaky_dots, fixed, at_source, at_target, vector)

    def softmax(self, scores: Tensor) -> Tensor:
        return compiled(_softmax, _through_softmax, self._rows[:1], scores)

    def adjacency_error(self, z: Tensor) -> Tensor:
        # The forward pass leaves the gradient here.
        fixed = (*self._rows, np.zeros(z.shape, np.float32))
        return compiled(_adjacency_error, lambda *given: (fixed[-1] * given[-1],), fixed, z).squeeze()


def _through_x(starts: Array, sources: Array, x: Array, weights: Array, _: Array, gradient: Array) -> Any:
    return _spread_back(starts, sources, gradient, weights, len(x)), None


def _through_both(starts: Array, sources: Array, x: Array, weights: Array, _: Array, gradient: Array) -> Any:
    return _spread_back(starts, sources, gradient, weights, len(x)), _dots(starts, sources, x, gradient)


def _through_dots(starts: Array, sources: Array, left: Array, right: Array, _: Array, gradient: Array) -> Any:
    return _spread_back(starts, sources, right, gradient, len(left)), _spread(starts, sources, left, gradient)


@kernel
def _spread(starts: Array, sources: Array, x: Array, weights: Array) -> Array:
    _, heads, width = x.shape
    out = np.zeros((len(starts) - 1, heads, width), np.float32)
    for cell in range(len(out)):
        for edge in range(starts[cell], starts[cell + 1]):
            source = sources[edge]
            for head in range(heads):
                weight = weights[edge, head]
                for k in range(width):
                    out[cell, head, k] += weight * x[source, head, k]
    return out


@kernel
def _spread_back(starts: Array, sources: Array, x: Array, weights: Array, n_sources: int) -> Array:
    _, heads, width = x.shape
    out = np.zeros((n_sources, heads, width), np.float32)
    for cell in range(len(x)):
        for edge in range(starts[cell], starts[cell + 1]):
            source = sources[edge]
            for head in range(heads):
                weight = weights[edge, head]
                for k in range(width):
                    out[source, head, k] += weight * x[cell, head, k]
    return out


@kernel
def _dots(starts: Array, sources: Array, left: Array, right: Array) -> Array:
    n, heads, width = right.shape
    out = np.empty((len(sources), heads), np.float32)
    for cell in range(n):
        for edge in range(starts[cell], starts[cell + 1]):
            source = sources[edge]
            for head in range(heads):
                total = np.float32(0)
                for k in range(width):
                    total += left[source, head, k] * right[cell, head, k]
                out[edge, head] = total
    return out


@kernel
def _additive(starts: Array, sources: Array, x: Array, for_source: Array, for_target: Array) -> Array:
    n, heads, width = x.shape
    left, right = np.empty((n, heads), np.float32), np.empty((n, heads), np.float32)
    for cell in range(n):
        for head in range(heads):
            as_source = as_target = np.float32(0)
            for k in range(width):
                as_source += x[cell, head, k] * for_source[0, head, k]
                as_target += x[cell, head, k] * for_target[0, head, k]
            left[cell, head], right[cell, head] = as_source, as_target
    out = np.empty((len(sources), heads), np.float32)
    for cell in range(n):
        for edge in range(starts[cell], starts[cell + 1]):
            for head in range(heads):
                out[edge, head] = left[sources[edge], head] + right[cell, head]
    return out


@kernel
def _through_additive(
    starts: Array, sources: Array, x: Array, for_source: Array, for_target: Array, _: Array, gradient: Array
) -> Any:
    n, heads, width = x.shape
    to_left, to_right = np.zeros((n, heads), np.float32), np.zeros((n, heads), np.float32)
    for cell in range(n):
        for edge in range(starts[cell], starts[cell + 1]):
            for head in range(heads):
                to_left[sources[edge], head] += gradient[edge, head]
                to_right[cell, head] += gradient[edge, head]
    to_x, to_source, to_target = np.empty_like(x), np.zeros_like(for_source), np.zeros_like(for_target)
    for cell in range(n):
        for head in range(heads):
            left, right = to_left[cell, head], to_right[cell, head]
            for k in range(width):
                to_x[cell, head, k] = left * for_source[0, head, k] + right * for_target[0, head, k]
            for k in range(width):
                to_source[0, head, k] += left * x[cell, head, k]
                to_target[0, head, k] += right * x[cell, head, k]
    return to_x, to_source, to_target


@kernel
def _leaky_dots(starts: Array, sources: Array, slope: float, left: Array, right: Array, vector: Array) -> Array:
    n, heads, width = right.shape
    out = np.empty((len(sources), heads), np.float32)
    for cell in range(n):
        for edge in range(starts[cell], starts[cell + 1]):
            source = sources[edge]
            for head in range(heads):
                total = np.float32(0)
                for k in range(width):
                    value = left[source, head, k] + right[cell, head, k]
                    total += vector[0, head, k] * (value if value > 0 else slope * value)
                out[edge, head] = total
    return out


@kernel
def _through_leaky_dots(
    starts: Array, sources: Array, slope: float, left: Array, right: Array, vector: Array, _: Array, gradient: Array
) -> Any:
    n, heads, width = right.shape
    to_left, to_right = np.zeros_like(left), np.zeros_like(right)
    for cell in range(n):
        for edge in range(starts[cell], starts[cell + 1]):
            source = sources[edge]
            for head in range(heads):
                steep, shallow = gradient[edge, head], slope * gradient[edge, head]
                for k in range(width):
                    passed = steep if left[source, head, k] + right[cell, head, k] > 0 else shallow
                    to_left[source, head, k] += passed
                    to_right[cell, head, k] += passed
    # The leaky ReLU of a value is the value times its slope there.
    to_vector = np.zeros_like(vector)
    for cell in range(n):
        for head in range(heads):
            for k in range(width):
                from_left, from_right = to_left[cell, head, k], to_right[cell, head, k]
                to_vector[0, head, k] += from_left * left[cell, head, k] + from_right * right[cell, head, k]
                to_left[cell, head, k] = from_left * vector[0, head, k]
                to_right[cell, head, k] = from_right * vector[0, head, k]
    return to_left, to_right, to_vector


@kernel
def _softmax(starts: Array, scores: Array) -> Array:
    out = np.empty_like(scores)
    for cell in range(len(starts) - 1):
        for head in range(scores.shape[1]):
            top = np.float32(-np.inf)
            for edge in range(starts[cell], starts[cell + 1]):
                top = max(top, scores[edge, head])
            for edge in range(starts[cell], starts[cell + 1]):
                out[edge, head] = scores[edge, head] - top
    flat = out.reshape(-1)
    for place in range(len(flat)):
        flat[place] = exp(flat[place])
    for cell in range(len(starts) - 1):
        for head in range(scores.shape[1]):
            total = np.float32(0)
            for edge in range(starts[cell], starts[cell + 1]):
                total += out[edge, head]
            for edge in range(starts[cell], starts[cell + 1]):
                out[edge, head] /= total
    return out


@kernel
def _through_softmax(starts: Array, _: Array, shares: Array, gradient: Array) -> Any:
    out = np.empty_like(shares)
    for cell in range(len(starts) - 1):
        for head in range(shares.shape[1]):
            mean = np.float32(0)
            for edge in range(starts[cell], starts[cell + 1]):
                mean += shares[edge, head] * gradient[edge, head]
            for edge in range(starts[cell], starts[cell + 1]):
                out[edge, head] = shares[edge, head] * (gradient[edge, head] - mean)
    return (out,)


@kernel
def _largest(starts: Array, sources: Array, x: Array) -> Array:
    out = x.copy()
    for cell in range(len(x)):
        for edge in range(starts[cell], starts[cell + 1]):
            source = sources[edge]
            for k in range(x.shape[1]):
                out[cell, k] = x[source, k] if x[source, k] > out[cell, k] else out[cell, k]
    return out


@kernel
def _through_largest(starts: Array, sources: Array, x: Array, top: Array, gradient: Array) -> Any:
    out, left = np.zeros_like(x), gradient.copy()
    for cell in range(len(x)):
        for edge in range(starts[cell], starts[cell + 1]):
            source = sources[edge]
            for k in range(x.shape[1]):
                # Of sources that tie, the first takes it all.
                passed = left[cell, k] * np.float32(x[source, k] == top[cell, k])
                out[source, k] += passed
                left[cell, k] -= passed
    return (out,)


@kernel
def _adjacency_error(starts: Array, sources: Array, to_z: Array, z: Array) -> Array:
    """The matrix is symmetric, so each block of rows begins at the diagonal, and is never kept."""
    total, one = 0.0, np.float32(1)
    for first in range(0, len(z), _CELLS_PER_BLOCK):
        own, later = z[first : first + _CELLS_PER_BLOCK], z[first:]
        slopes, target, counted = own @ later.T, np.zeros(len(later), np.float32), np.full(len(later), one + one)
        counted[: len(own)] = 1
        for row in range(len(own)):
            for edge in range(starts[first + row], starts[first + row + 1]):
                if sources[edge] >= first:
                    target[sources[edge] - first] = 1
            row_total = np.float32(0)
            for other in range(len(later)):
                sigmoid = one / (one + exp(-slopes[row, other]))
                error = sigmoid - target[other]
                row_total += counted[other] * error * error
                slopes[row, other] = (counted[other] + counted[other]) * error * sigmoid * (one - sigmoid)
                target[other] = 0
            total += float(row_total)
        for part in (slopes @ later, slopes.T @ own):
            flat, added = to_z[first:].reshape(-1), part.reshape(-1)
            for place in range(len(added)):
                flat[place] += added[place]
    return np.full(1, total, np.float32)
