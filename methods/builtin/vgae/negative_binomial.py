"""The negative log-likelihood of genes, whose mean is softmax(logits) × the cell's total."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy import ndarray as Array
from scipy.sparse import csr_matrix
from torch import Tensor, nn

from .features import Features
from .kernels.compiled import array, exp, kernel

_ENTRIES_PER_BLOCK = 2**18


def negative_binomial(
    x: Features, log_dispersion: Tensor, output: nn.Linear, decodings: Sequence[tuple[float, Tensor]]
) -> Tensor:
    """Summed over all entries, and over the weighted decodings, each of which `output` turns into logits."""
    dispersion = log_dispersion.exp()
    if isinstance(x, Tensor):
        values = x
        at_values = dispersion
        occurrences = dispersion.new_full(dispersion.shape, len(x))
        totals = x.sum(dim=1, keepdim=True)
    else:
        # Most values are zero, where the log-gamma terms cancel.
        values = torch.from_numpy(x.data)
        genes = torch.from_numpy(x.indices)
        at_values = dispersion.index_select(0, genes)
        occurrences = genes.bincount(minlength=x.shape[1]).float()
        totals = torch.from_numpy(x @ np.ones(x.shape[1], np.float32))

    def error(hidden: Tensor) -> Tensor:
        """The terms that depend on the decoding."""
        if not isinstance(x, Tensor):
            return _SparseError.apply(hidden, output.weight, output.bias, dispersion, x, totals)
        log_shares = output(hidden).log_softmax(dim=1)
        return ((x + dispersion) * torch.addcmul(dispersion, log_shares.exp(), totals).log() - x * log_shares).sum()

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
        to_hidden = torch.empty_like(hidden)
        to_weight = torch.zeros_like(weight)
        to_bias = torch.zeros_like(bias)
        to_dispersion = torch.zeros_like(bias)
        genes = x.indices.astype(np.int32, copy=False).view(np.uint32)
        theta = array(dispersion)
        error = 0.0
        step = max(32, _ENTRIES_PER_BLOCK // len(bias) // 32 * 32)
        for start in range(0, len(hidden), step):
            block = slice(start, start + step)
            rows = (x.indptr[start : start + step + 1], genes, x.data)
            # This buffer holds the logits, then the means, and then the gradient of the logits.
            means = hidden[block] @ weight.T
            error -= _shift_logits(*rows, array(bias), means.numpy())
            scales = torch.empty_like(means)
            error += _logits_to_means(array(totals[block]), theta, means.numpy(), scales.numpy())
            log_scales = scales.log_().numpy()
            error += _means_to_gradient(*rows, theta, log_scales, means.numpy(), to_bias.numpy(), to_dispersion.numpy())
            torch.mm(means, weight, out=to_hidden[block])
            to_weight.addmm_(means.T, hidden[block])
        ctx.gradients = to_hidden, to_weight, to_bias, to_dispersion
        return torch.tensor(error, dtype=hidden.dtype)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * outer for gradient in ctx.gradients), None, None


@kernel
def _shift_logits(starts: Array, genes: Array, values: Array, bias: Array, logits: Array) -> float:
    """Add the bias, and bring each row's largest to about 0. Gives the sum of values × logits."""
    total = 0.0
    for cell in range(len(logits)):
        row = logits[cell]
        for gene in range(len(row)):
            row[gene] += bias[gene]
        # Non-negative floats order as their bits do, and a maximum of integers uses vector instructions.
        bits = row.view(np.int32)
        most = np.int32(-1)
        for gene in range(len(row)):
            most = max(most, bits[gene])
        top = np.int32(most).view(np.float32) if most >= 0 else row.max()
        for gene in range(len(row)):
            row[gene] -= top
        for entry in range(starts[cell], starts[cell + 1]):
            total += values[entry] * row[genes[entry]]
    return total


@kernel
def _logits_to_means(totals: Array, dispersion: Array, means: Array, scales: Array) -> float:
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
def _means_to_gradient(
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
    total = 0.0
    x = np.zeros_like(dispersion)  # One cell's values, dense.
    slope = np.empty_like(dispersion)
    for cell in range(len(means)):
        for entry in range(starts[cell], starts[cell + 1]):
            x[genes[entry]] = values[entry]
        row_error = slope_sum = mean_sum = np.float32(0)
        for gene in range(len(x)):
            mean = means[cell, gene]
            log_scale = log_scales[cell, gene]
            both = x[gene] + dispersion[gene]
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
