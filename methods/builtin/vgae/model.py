"""The autoencoder's network and its loss."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from . import losses
from .activation import Activation
from .features import Features
from .graph import Graph
from .layers import DenseLayer, GraphLayer
from .negative_binomial import negative_binomial


@dataclass(frozen=True)
class Architecture:
    n_latent: int
    n_hidden: int
    dropout: float
    encoder: str | None
    """None for dense layers."""
    heads: int
    n_bottleneck: int | None
    negative_binomial: bool = False


@dataclass(frozen=True)
class LossWeights:
    features: float = 1
    bottleneck: float = 1
    kl: float = 1
    adjacency: float = 1
    covariance: float = 0
    mmd: float = 0
    total_correlation: float = 0


class Autoencoder(nn.Module):
    """A variational autoencoder with an optional graph encoder and an optional latent bottleneck."""

    def __init__(self, n_input: int, shape: Architecture) -> None:
        super().__init__()
        hidden, latent = shape.n_hidden, shape.n_latent

        def layer(n_in: int, n_out: int, heads: int = shape.heads) -> nn.Module:
            return DenseLayer(n_in, n_out) if shape.encoder is None else GraphLayer(shape.encoder, n_in, n_out, heads)

        self.layers = nn.ModuleList([layer(n_input, hidden), layer(hidden, hidden)])
        self.activations = nn.ModuleList([Activation(hidden, shape.dropout) for _ in self.layers])
        self.posterior = layer(hidden, 2 * latent, heads=1)
        self.decoder = nn.Sequential(
            nn.Linear(latent, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, hidden), nn.ReLU(inplace=True)
        )
        self.output = nn.Linear(hidden, n_input)
        self.bottleneck = None
        if shape.n_bottleneck is not None:
            narrow = shape.n_bottleneck
            self.bottleneck = nn.Sequential(nn.Linear(latent, narrow), nn.Linear(narrow, latent))
        self.log_dispersion = nn.Parameter(torch.randn(n_input)) if shape.negative_binomial else None

    def encode(self, x: Features, graph: Graph | None) -> tuple[Tensor, Tensor]:
        """The posterior's mean and log-variance."""
        outputs = []
        for layer, activation in zip(self.layers, self.activations, strict=True):
            x = activation(layer(x, graph))
            outputs.append(x)
        mean, log_variance = self.posterior(outputs[0] + outputs[1], graph).chunk(2, dim=1)
        return mean.contiguous(), log_variance.contiguous()

    def loss(self, x: Features, graph: Graph | None, weights: LossWeights, n_cells: int) -> Tensor:
        """Each term summed within a cell and averaged over cells, plus any regulariser of the whole batch."""
        mean, log_variance = self.encode(x, graph)
        z = sample(mean, log_variance)
        narrowed = None if self.bottleneck is None else self.bottleneck(z)
        total = weights.kl * losses.kl_from_prior(mean, log_variance)
        if self.log_dispersion is None:
            total = total + weights.features * losses.squared_error(self.output(self.decoder(z)), x)
            if narrowed is not None:
                total = total + weights.bottleneck * losses.squared_error(narrowed, z)
        else:
            decodings = [(weights.features, self.decoder(z))]
            if narrowed is not None:
                decodings.append((weights.bottleneck, self.decoder(narrowed)))
            total = total + negative_binomial(x, self.log_dispersion, self.output, decodings)
        if graph is not None:
            total = total + weights.adjacency * graph.adjacency_error(z)
        total = total / len(z)
        if weights.covariance:
            total = total + weights.covariance * losses.covariance_penalty(mean, log_variance)
        if weights.mmd:
            total = total + weights.mmd * losses.mmd_from_prior(z)
        if weights.total_correlation:
            total = total + weights.total_correlation * losses.total_correlation(z, mean, log_variance, n_cells)
        return total


def sample(mean: Tensor, log_variance: Tensor) -> Tensor:
    return torch.addcmul(mean, torch.randn_like(mean), (0.5 * log_variance).exp())
