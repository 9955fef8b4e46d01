"""The autoencoder from stock torch and PyTorch Geometric calls: the speed baseline, and the tests' reference."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor, nn
from torch.distributions import NegativeBinomial
from torch.nn import functional
from torch_geometric.utils import from_scipy_sparse_matrix, subgraph, to_dense_adj

from scsweep.methods.builtin.encoders import ENCODERS
from scsweep.methods.builtin.vgae.layers import stock_layer


def stock_call(encoder: str, conv: nn.Module, x: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
    conv.training = False  # SuperGAT would sample edges for a loss that the model leaves out.
    return conv(x, edges, weights) if ENCODERS[encoder].takes_weights else conv(x, edges)


class PlainModel(nn.Module):
    """With no encoder its layers are dense. `on_genes` gives it the negative binomial loss."""

    def __init__(
        self, encoder: str | None, n_input: int, on_genes: bool = False, hidden: int = 128, latent: int = 10
    ) -> None:
        super().__init__()
        self.encoder = encoder
        shapes = [(n_input, hidden, 4), (hidden, hidden, 4), (hidden, 2 * latent, 1)]
        self.convs = nn.ModuleList([stock_layer(encoder, *s) if encoder else nn.Linear(*s[:2]) for s in shapes])
        self.after = nn.ModuleList([nn.Sequential(nn.BatchNorm1d(hidden), nn.ReLU(), nn.Dropout(0.05)) for _ in "12"])
        self.decoder = nn.Sequential(
            nn.Linear(latent, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, n_input)
        )
        self.bottleneck = nn.Sequential(nn.Linear(latent, 5), nn.Linear(5, latent))
        self.log_dispersion = nn.Parameter(torch.randn(n_input)) if on_genes else None

    def _layer(self, depth: int, x: Tensor, *graph: Tensor) -> Tensor:
        conv = self.convs[depth]
        return stock_call(self.encoder, conv, x, *graph) if self.encoder else conv(x)

    def encode(self, x: Tensor, *graph: Tensor) -> tuple[Tensor, ...]:
        first = self.after[0](self._layer(0, x, *graph))
        second = self.after[1](self._layer(1, first, *graph))
        return self._layer(2, first + second, *graph).chunk(2, dim=1)

    def loss(self, x: Tensor, *graph: Tensor) -> Tensor:
        """`graph` is the edges and their weights, or nothing for dense layers."""
        mean, log_variance = self.encode(x, *graph)
        z = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        total = 0.5 * (mean**2 + log_variance.exp() - log_variance - 1).sum()
        if self.log_dispersion is None:
            pairs = [(self.decoder(z), x), (self.bottleneck(z), z)]
        else:
            pairs = []
            total = total + self._negative_binomial(z, x) + self._negative_binomial(self.bottleneck(z), x)
        if graph:
            pairs.append(((z @ z.T).sigmoid(), to_dense_adj(graph[0], max_num_nodes=len(x))[0]))
        return (total + sum(functional.mse_loss(*pair, reduction="sum") for pair in pairs)) / len(x)

    def _negative_binomial(self, z: Tensor, x: Tensor) -> Tensor:
        log_mean = self.decoder(z).log_softmax(dim=1) + x.sum(dim=1, keepdim=True).log()
        genes = NegativeBinomial(self.log_dispersion.exp(), logits=log_mean - self.log_dispersion, validate_args=False)
        return -genes.log_prob(x).sum()


def train(model: PlainModel, x: Tensor, graph: Sequence[Tensor], steps: int) -> None:
    """On uniformly drawn subgraphs, as for 3,000 cells or fewer."""
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-4)
    for _ in range(steps):
        cells = torch.randperm(len(x), device=x.device)[:512]
        among = subgraph(cells, *graph, relabel_nodes=True, num_nodes=len(x)) if graph else ()
        optimiser.zero_grad()
        model.loss(x[cells], *among).backward()
        optimiser.step()


def edges_on(device: str, graph: csr_matrix | None) -> list[Tensor]:
    return [] if graph is None else [tensor.to(device) for tensor in from_scipy_sparse_matrix(graph)]


def fit_transform(encoder: str, pcs: np.ndarray, graph: csr_matrix, steps: int, seed: int) -> np.ndarray:
    torch.manual_seed(seed)
    x, edges = torch.tensor(pcs), edges_on("cpu", graph)
    model = PlainModel(encoder, x.shape[1])
    train(model, x, edges, steps)
    with torch.no_grad():
        return model.eval().encode(x, *edges)[0].numpy()
