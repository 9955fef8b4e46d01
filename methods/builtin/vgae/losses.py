"""Likelihoods and regularisers. Sums are over a whole batch; regularisers are one value for it."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def squared_error(estimate: Tensor, target: Tensor) -> Tensor:
    return functional.mse_loss(estimate, target, reduction="sum")


def kl_from_prior(mean: Tensor, log_variance: Tensor) -> Tensor:
    return 0.5 * (torch.addcmul(log_variance.exp() - log_variance, mean, mean).sum() - mean.numel())


def covariance_penalty(mean: Tensor, log_variance: Tensor) -> Tensor:
    """DIP-VAE-II: the squared distance of the latent's covariance from the identity."""
    centred = mean - mean.mean(dim=0)
    covariance = centred.T @ centred / len(mean) + log_variance.exp().mean(dim=0).diag()
    return (covariance - torch.eye(len(covariance), device=mean.device)).square().sum()


def mmd_from_prior(z: Tensor) -> Tensor:
    """InfoVAE: unbiased squared MMD under the kernel exp(-|x - y|² / 2d), with the prior's terms in closed form."""
    n, d = z.shape
    norms = z.square().sum(dim=1)
    within = ((z @ z.T - norms / 2 - norms[:, None] / 2) / d).exp()
    across = (d / (d + 1)) ** (d / 2) * (-norms / (2 * (d + 1))).exp().mean()
    return (within.sum() - n) / (n * (n - 1)) - 2 * across + (d / (d + 2)) ** (d / 2)


def total_correlation(z: Tensor, mean: Tensor, log_variance: Tensor, n_cells: int) -> Tensor:
    """β-TCVAE: E[log q(z) - Σ log q(z_d)], the batch's other cells standing for the dataset's other cells."""
    n = len(z)
    log_weights = torch.full((n, n), math.log((n_cells - 1) / (n_cells * (n - 1))), device=z.device)
    log_weights.fill_diagonal_(-math.log(n_cells))
    # Each Gaussian's log-density is quadratic in z, so one product gives dimensions × samples × cells.
    precision = (-log_variance).exp()
    powers = torch.stack([z.square(), z, torch.ones_like(z)], dim=2).transpose(0, 1)
    terms = torch.stack([-precision / 2, mean * precision, -(mean.square() * precision + log_variance) / 2], dim=2)
    coefficients = terms.permute(1, 2, 0)
    joint = (powers.transpose(0, 1).flatten(1) @ coefficients.flatten(0, 1) + log_weights).logsumexp(dim=1)
    # One dimension at a time stays in the processor's cache.
    marginals = sum(
        torch.addmm(log_weights, power, coefficient).logsumexp(dim=1)
        for power, coefficient in zip(powers, coefficients, strict=True)
    )
    return (joint - marginals).mean()
