"""One signature for dense and graph layers."""

from torch import Tensor, nn

from scsweep.methods.builtin.encoders import ENCODERS

from .features import Features, linear
from .graph import Graph
from .pyg_compat import MESSAGES


class DenseLayer(nn.Linear):
    def forward(self, x: Features, graph: object) -> Tensor:  # type: ignore[override]
        return linear(x, self.weight, self.bias)


class GraphLayer(nn.Module):
    """PyTorch Geometric's layer holds and initialises the parameters."""

    def __init__(self, encoder: str, n_in: int, n_out: int, heads: int) -> None:
        super().__init__()
        self.conv = stock_layer(encoder, n_in, n_out, heads)
        self._messages = MESSAGES[encoder]

    def forward(self, x: Features, graph: Graph) -> Tensor:
        return self._messages(self.conv, x, graph)


def stock_layer(encoder: str, n_in: int, n_out: int, heads: int) -> nn.Module:
    import torch_geometric.nn  # Takes seconds, which the dense models need not pay.

    spec = ENCODERS[encoder]
    build = getattr(torch_geometric.nn, spec.layer)
    if spec.family == "attention":
        if n_out % heads:
            raise ValueError(f"n_hidden ({n_out}) must be a multiple of heads ({heads}).")
        return build(n_in, n_out // heads, heads=heads, **spec.options)
    if encoder == "gin":
        return build(nn.Sequential(nn.Linear(n_in, n_out), nn.ReLU(), nn.Linear(n_out, n_out)), **spec.options)
    if encoder == "edgeconv":
        # Its paper's edge function is one linear map; the ReLU that follows commutes with the maximum.
        return build(nn.Linear(2 * n_in, n_out), **spec.options)
    return build(n_in, n_out, **spec.options)
