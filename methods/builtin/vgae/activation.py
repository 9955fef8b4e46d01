"""Batch norm, ReLU and dropout. Training on a CPU does all three in one pass each way."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor, nn
from torch.nn import functional

from .compiled import compiled, kernel


class Activation(nn.BatchNorm1d):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(width)
        self.dropout = float(dropout)

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda or not self.training:
            return functional.dropout(super().forward(x).relu_(), self.dropout, self.training)
        assert self.running_mean is not None and self.running_var is not None
        running = (self.running_mean.numpy(), self.running_var.numpy(), self.momentum, self.eps)
        # The forward pass leaves the batch's mean and inverse spread in the last of these.
        fixed = (running, self.dropout, int(torch.randint(2**62, ())), np.empty((2, x.shape[1]), np.float32))
        return compiled(_activate, _through_activation, fixed, x, self.weight, self.bias)


@kernel
def _activate(running: Any, dropout: float, seed: int, moments: Array, x: Array, scale: Array, shift: Array) -> Array:
    (n, width), (running_mean, running_variance, momentum, epsilon) = x.shape, running
    mean, variance, out = np.zeros(width, np.float32), np.zeros(width, np.float32), np.empty_like(x)
    for cell in range(n):
        for k in range(width):
            mean[k] += x[cell, k]
    mean /= n
    for cell in range(n):
        for k in range(width):
            variance[k] += (x[cell, k] - mean[k]) ** 2
    running_mean += momentum * (mean - running_mean)
    running_variance += momentum * (variance / (n - 1) - running_variance)
    moments[0], moments[1] = mean, 1 / np.sqrt(variance / n + epsilon)
    slope, kept, zero = scale * moments[1], np.float32(1 / (1 - dropout)), np.float32(0)
    for cell in range(n):
        for k in range(width):
            value = (x[cell, k] - mean[k]) * slope[k] + shift[k]
            out[cell, k] = zero if value < 0 else kept * value
    if dropout:
        # The gaps between dropped entries are geometric, so only they need random numbers.
        rate, state, place, flat = 1 / np.log1p(-dropout), np.uint64(seed), -1.0, out.reshape(-1)
        while True:
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            place += 1 + np.floor(rate * np.log((np.int64(state >> np.uint64(32)) + 0.5) / 2.0**32))
            if place >= len(flat):
                break
            flat[int(place)] = 0
    return out


@kernel
def _through_activation(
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
    (n, width), kept, zero = x.shape, np.float32(1 / (1 - dropout)), np.float32(0)
    mean, inverse_spread = moments[0], moments[1]
    to_x, to_scale, to_shift = np.empty_like(x), np.zeros(width, np.float32), np.zeros(width, np.float32)
    for cell in range(n):
        for k in range(width):
            to_x[cell, k] = gradient[cell, k] * (kept if out[cell, k] > 0 else zero)
        for k in range(width):
            to_shift[k] += to_x[cell, k]
            to_scale[k] += to_x[cell, k] * (x[cell, k] - mean[k])
    to_scale *= inverse_spread
    slope, level, tilt = scale * inverse_spread, to_shift / np.float32(n), to_scale * inverse_spread / np.float32(n)
    for cell in range(n):
        for k in range(width):
            to_x[cell, k] = slope[k] * (to_x[cell, k] - level[k] - tilt[k] * (x[cell, k] - mean[k]))
    return to_x, to_scale, to_shift
