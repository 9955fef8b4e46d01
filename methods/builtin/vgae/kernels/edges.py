"""The operations of a `Graph`, as loops over compressed rows. None holds more than a number for each edge and head.

The edges into cell i are ``starts[i] : starts[i + 1]``. A backward function takes its operation's arguments, its result
and the result's gradient.
"""

from typing import Any

import numpy as np
from numpy import ndarray as Array

from .compiled import exp, kernel


@kernel
def spread(starts: Array, sources: Array, x: Array, weights: Array) -> Array:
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
def _spread_transposed(starts: Array, sources: Array, x: Array, weights: Array, n_sources: int) -> Array:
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
def dots(starts: Array, sources: Array, left: Array, right: Array) -> Array:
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


def spread_backward_to_x(starts: Array, sources: Array, x: Array, weights: Array, _: Array, gradient: Array) -> Any:
    return _spread_transposed(starts, sources, gradient, weights, len(x)), None


def spread_backward(starts: Array, sources: Array, x: Array, weights: Array, _: Array, gradient: Array) -> Any:
    return _spread_transposed(starts, sources, gradient, weights, len(x)), dots(starts, sources, x, gradient)


def dots_backward(starts: Array, sources: Array, left: Array, right: Array, _: Array, gradient: Array) -> Any:
    return _spread_transposed(starts, sources, right, gradient, len(left)), spread(starts, sources, left, gradient)


@kernel
def additive(starts: Array, sources: Array, x: Array, for_source: Array, for_target: Array) -> Array:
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
def additive_backward(
    starts: Array, sources: Array, x: Array, for_source: Array, for_target: Array, _: Array, gradient: Array
) -> Any:
    n, heads, width = x.shape
    to_left, to_right = np.zeros((n, heads), np.float32), np.zeros((n, heads), np.float32)
    for cell in range(n):
        for edge in range(starts[cell], starts[cell + 1]):
            for head in range(heads):
                to_left[sources[edge], head] += gradient[edge, head]
                to_right[cell, head] += gradient[edge, head]
    to_x = np.empty_like(x)
    to_source, to_target = np.zeros_like(for_source), np.zeros_like(for_target)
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
def leaky_dots(starts: Array, sources: Array, slope: float, left: Array, right: Array, vector: Array) -> Array:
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
def leaky_dots_backward(
    starts: Array, sources: Array, slope: float, left: Array, right: Array, vector: Array, _: Array, gradient: Array
) -> Any:
    n, heads, width = right.shape
    to_left, to_right = np.zeros_like(left), np.zeros_like(right)
    for cell in range(n):
        for edge in range(starts[cell], starts[cell + 1]):
            source = sources[edge]
            for head in range(heads):
                steep = gradient[edge, head]
                shallow = slope * steep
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
def softmax(starts: Array, scores: Array) -> Array:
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
def softmax_backward(starts: Array, _: Array, shares: Array, gradient: Array) -> Any:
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
def largest(starts: Array, sources: Array, x: Array) -> Array:
    out = x.copy()
    for cell in range(len(x)):
        for edge in range(starts[cell], starts[cell + 1]):
            source = sources[edge]
            for k in range(x.shape[1]):
                out[cell, k] = x[source, k] if x[source, k] > out[cell, k] else out[cell, k]
    return out


@kernel
def largest_backward(starts: Array, sources: Array, x: Array, top: Array, gradient: Array) -> Any:
    out = np.zeros_like(x)
    unclaimed = gradient.copy()
    for cell in range(len(x)):
        for edge in range(starts[cell], starts[cell + 1]):
            source = sources[edge]
            for k in range(x.shape[1]):
                # Of sources that tie, the first takes it all.
                passed = unclaimed[cell, k] * np.float32(x[source, k] == top[cell, k])
                out[source, k] += passed
                unclaimed[cell, k] -= passed
    return (out,)
