"""The autoencoder from stock torch and PyTorch Geometric calls: the speed baseline, and the tests' reference."""

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.utils import from_scipy_sparse_matrix, subgraph, to_dense_adj

from scsweep.methods.builtin.encoders import ENCODERS
from scsweep.methods.builtin.vgae.layers import stock_layer


def stock_call(encoder: str, conv: nn.Module, x: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
    conv.training = False  # SuperGAT would sample edges for a loss that the model leaves out.
    return conv(x, edges, weights) if ENCODERS[encoder].takes_weights else conv(x, edges)


class PlainModel(nn.Module):
    def __init__(self, encoder: str, n_input: int, hidden: int = 128, latent: int = 10) -> None:
        super().__init__()
        self.encoder = encoder
        shapes = [(n_input, hidden, 4), (hidden, hidden, 4), (hidden, 2 * latent, 1)]
        self.convs = nn.ModuleList([stock_layer(encoder, *shape) for shape in shapes])
        self.after = nn.ModuleList([nn.Sequential(nn.BatchNorm1d(hidden), nn.ReLU(), nn.Dropout(0.05)) for _ in "12"])
        self.decoder = nn.Sequential(
            nn.Linear(latent, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, n_input)
        )
        self.bottleneck = nn.Sequential(nn.Linear(latent, 5), nn.Linear(5, latent))

    def encode(self, x: Tensor, *graph: Tensor) -> tuple[Tensor, ...]:
        first = self.after[0](stock_call(self.encoder, self.convs[0], x, *graph))
        second = self.after[1](stock_call(self.encoder, self.convs[1], first, *graph))
        return stock_call(self.encoder, self.convs[2], first + second, *graph).chunk(2, dim=1)

    def loss(self, x: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        mean, log_variance = self.encode(x, edges, weights)
        z = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        pairs = [
            (self.decoder(z), x),
            (self.bottleneck(z), z),
            ((z @ z.T).sigmoid(), to_dense_adj(edges, max_num_nodes=len(x))[0]),
        ]
        kl = 0.5 * (mean**2 + log_variance.exp() - log_variance - 1).sum()
        return (kl + sum(functional.mse_loss(*pair, reduction="sum") for pair in pairs)) / len(x)


def fit_transform(encoder: str, pcs: np.ndarray, graph: csr_matrix, steps: int, seed: int, device: str) -> np.ndarray:
    """On uniformly drawn subgraphs, as for 3,000 cells or fewer."""
    torch.manual_seed(seed)
    x = torch.tensor(pcs, device=device)
    edges, weights = (tensor.to(device) for tensor in from_scipy_sparse_matrix(graph))
    model = PlainModel(encoder, x.shape[1]).to(device)
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-4)
    for _ in range(steps):
        cells = torch.randperm(len(x), device=device)[:512]
        optimiser.zero_grad()
        model.loss(x[cells], *subgraph(cells, edges, weights, relabel_nodes=True, num_nodes=len(x))).backward()
        optimiser.step()
    with torch.no_grad():
        return model.eval().encode(x, edges, weights)[0].cpu().numpy()
