"""The negative log-likelihood of genes, whose mean is softmax(logits) × the cell's total."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy import ndarray as Array
from scipy.sparse import csr_matrix
from torch import Tensor, nn

from scsweep.util.simd import exp

from .compiled import array, kernel
from .features import Features

_ENTRIES_PER_BLOCK = 2**18


def negative_binomial(
    x: Features, log_dispersion: Tensor, output: nn.Linear, decodings: Sequence[tuple[float, Tensor]]
) -> Tensor:
    """Summed over all entries, and over the weighted decodings, each of which `output` turns into logits."""
    dispersion = log_dispersion.exp()
    error: Callable[[Tensor], Tensor]
    if isinstance(x, Tensor):
        values, at_values, totals = x, dispersion, x.sum(dim=1, keepdim=True)
        occurrences = dispersion.new_full(dispersion.shape, len(x))

        def error(hidden: Tensor) -> Tensor:
            log_shares = output(hidden).log_softmax(dim=1)
            return ((x + dispersion) * torch.addcmul(dispersion, log_shares.exp(), totals).log() - x * log_shares).sum()

    else:
        # Most values are zero, where the log-gamma terms cancel.
        values, genes = torch.from_numpy(x.data), torch.from_numpy(x.indices)
        at_values, occurrences = dispersion.index_select(0, genes), genes.bincount(minlength=x.shape[1]).float()
        totals = torch.from_numpy(x @ np.ones(x.shape[1], np.float32))

        def error(hidden: Tensor) -> Tensor:
            return _SparseError.apply(hidden, output.weight, output.bias, dispersion, x, totals)

    same_for_all = (
        ((values + at_values).lgamma() - (values + 1).lgamma()).sum()
        + (x.shape[0] * dispersion * log_dispersion - occurrences * dispersion.lgamma()).sum()
        + torch.xlogy(totals, totals).sum()
    )
    return torch.stack([weight * (error(hidden) - same_for_all) for weight, hidden in decodings]).sum()


class _SparseError(torch.autograd.Function):
    """The output layer, the error and all their gradients, on a block of cells that stays in the cache."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, dispersion: Tensor, x: csr_matrix, totals: Tensor
    ) -> Tensor:
        to_hidden, to_weight = torch.empty_like(hidden), torch.zeros_like(weight)
        to_bias, to_dispersion = torch.zeros_like(bias), torch.zeros_like(bias)
        genes, theta, error = x.indices.astype(np.int32, copy=False).view(np.uint32), array(dispersion), 0.0
        step = max(32, _ENTRIES_PER_BLOCK // len(bias) // 32 * 32)
        for start in range(0, len(hidden), step):
            block, rows = slice(start, start + step), (x.indptr[start : start + step + 1], genes, x.data)
            means = hidden[block] @ weight.T
            error -= _lower(*rows, array(bias), means.numpy())
            scales = torch.empty_like(means)
            error += _scale(array(totals[block]), theta, means.numpy(), scales.numpy())
            error += _slopes(*rows, theta, scales.log_().numpy(), means.numpy(), to_bias.numpy(), to_dispersion.numpy())
            torch.mm(means, weight, out=to_hidden[block])
            to_weight.addmm_(means.T, hidden[block])
        ctx.gradients = to_hidden, to_weight, to_bias, to_dispersion
        return torch.tensor(error, dtype=hidden.dtype)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * outer for gradient in ctx.gradients), None, None


@kernel
def _lower(starts: Array, genes: Array, values: Array, bias: Array, logits: Array) -> float:
    """Add the bias, and bring each row's largest to about 0. Gives the sum of values × logits."""
    total = 0.0
    for cell in range(len(logits)):
        row = logits[cell]
        for gene in range(len(row)):
            row[gene] += bias[gene]
        # Non-negative floats order as their bits do, and a maximum of integers uses vector instructions.
        bits, most = row.view(np.int32), np.int32(-1)
        for gene in range(len(row)):
            most = max(most, bits[gene])
        top = np.int32(most).view(np.float32) if most >= 0 else row.max()
        for gene in range(len(row)):
            row[gene] -= top
        for entry in range(starts[cell], starts[cell + 1]):
            total += values[entry] * row[genes[entry]]
    return total


@kernel
def _scale(totals: Array, dispersion: Array, means: Array, scales: Array) -> float:
    """Turn logits into means, and make `scales` those plus the dispersion. Gives Σ totals × log row sums."""
    total = 0.0
    for cell in range(len(means)):
        row_sum = np.float32(0)
        for gene in range(len(dispersion)):
            means[cell, gene] = exp(means[cell, gene])
            row_sum += means[cell, gene]
        factor = totals[cell] / row_sum
        for gene in range(len(dispersion)):
            means[cell, gene] *= factor
            scales[cell, gene] = means[cell, gene] + dispersion[gene]
        total += totals[cell] * np.log(row_sum)
    return total


@kernel
def _slopes(
    starts: Array,
    genes: Array,
    values: Array,
    dispersion: Array,
    log_scales: Array,
    means: Array,
    to_bias: Array,
    to_dispersion: Array,
) -> float:
    """Replace the means by the gradient of the logits. Gives the sum of (value + dispersion) × log scale."""
    total, x, slope = 0.0, np.zeros_like(dispersion), np.empty_like(dispersion)
    for cell in range(len(means)):
        for entry in range(starts[cell], starts[cell + 1]):
            x[genes[entry]] = values[entry]
        row_error = slope_sum = mean_sum = np.float32(0)
        for gene in range(len(x)):
            mean, log_scale, both = means[cell, gene], log_scales[cell, gene], x[gene] + dispersion[gene]
            ratio = both / (mean + dispersion[gene])
            row_error += both * log_scale
            to_dispersion[gene] += log_scale + ratio
            slope[gene] = ratio * mean - x[gene]
            slope_sum += ratio * mean - x[gene]
            mean_sum += mean
        share = slope_sum / mean_sum if mean_sum else np.float32(0)
        for gene in range(len(x)):
            means[cell, gene] = slope[gene] - share * means[cell, gene]
            to_bias[gene] += means[cell, gene]
        x[:] = 0
        total += float(row_error)
    return total
