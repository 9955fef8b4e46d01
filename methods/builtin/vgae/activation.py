"""Batch norm, ReLU and dropout. Training on a CPU does all three in one pass each way."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor, nn
from torch.nn import functional

from .kernels.compiled import compiled, kernel


class Activation(nn.BatchNorm1d):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(width)
        self.dropout = float(dropout)

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda or not self.training:
            return functional.dropout(super().forward(x).relu_(), self.dropout, self.training)
        assert self.running_mean is not None and self.running_var is not None
        running = (self.running_mean.numpy(), self.running_var.numpy(), self.momentum, self.eps)
        seed = int(torch.randint(2**62, ()))
        # The forward pass leaves the batch's mean and inverse spread here, for the backward pass.
        moments = np.empty((2, x.shape[1]), np.float32)
        fixed = (running, self.dropout, seed, moments)
        return compiled(_activate, _activate_backward, fixed, x, self.weight, self.bias)


@kernel
def _activate(running: Any, dropout: float, seed: int, moments: Array, x: Array, scale: Array, shift: Array) -> Array:
    n, width = x.shape
    running_mean, running_variance, momentum, epsilon = running
    mean = np.zeros(width, np.float32)
    variance = np.zeros(width, np.float32)
    for cell in range(n):
        for k in range(width):
            mean[k] += x[cell, k]
    mean /= n
    for cell in range(n):
        for k in range(width):
            variance[k] += (x[cell, k] - mean[k]) ** 2
    running_mean += momentum * (mean - running_mean)
    running_variance += momentum * (variance / (n - 1) - running_variance)
    moments[0] = mean
    moments[1] = 1 / np.sqrt(variance / n + epsilon)
    slope = scale * moments[1]
    kept = np.float32(1 / (1 - dropout))
    zero = np.float32(0)
    out = np.empty_like(x)
    for cell in range(n):
        for k in range(width):
            value = (x[cell, k] - mean[k]) * slope[k] + shift[k]
            out[cell, k] = zero if value < 0 else kept * value
    if dropout:
        _drop(out.reshape(-1), dropout, seed)
    return out


@kernel
def _drop(values: Array, dropout: float, seed: int) -> None:
    """Zero each value with that probability. The gaps between them are geometric, so only the gaps are drawn."""
    rate = 1 / np.log1p(-dropout)
    state = np.uint64(seed)
    place = -1.0
    while True:
        # Knuth's 64-bit linear congruential generator, of which the high bits are used.
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        uniform = (np.int64(state >> np.uint64(32)) + 0.5) / 2.0**32
        place += 1 + np.floor(rate * np.log(uniform))
        if place >= len(values):
            break
        values[int(place)] = 0


@kernel
def _activate_backward(
    running: Any,
    dropout: float,
    seed: int,
    moments: Array,
    x: Array,
    scale: Array,
    shift: Array,
    out: Array,
    gradient: Array,
) -> Any:
    n, width = x.shape
    kept = np.float32(1 / (1 - dropout))
    zero = np.float32(0)
    mean, inverse_spread = moments[0], moments[1]
    to_x = np.empty_like(x)
    to_scale = np.zeros(width, np.float32)
    to_shift = np.zeros(width, np.float32)
    for cell in range(n):
        for k in range(width):
            to_x[cell, k] = gradient[cell, k] * (kept if out[cell, k] > 0 else zero)
        for k in range(width):
            to_shift[k] += to_x[cell, k]
            to_scale[k] += to_x[cell, k] * (x[cell, k] - mean[k])
    to_scale *= inverse_spread
    slope = scale * inverse_spread
    through_mean = to_shift / np.float32(n)
    through_variance = to_scale * inverse_spread / np.float32(n)
    for cell in range(n):
        for k in range(width):
            to_x[cell, k] = slope[k] * (to_x[cell, k] - through_mean[k] - through_variance[k] * (x[cell, k] - mean[k]))
    return to_x, to_scale, to_shift
