"""The 14 graph encoders, each a PyTorch Geometric layer. Declaring them imports nothing heavy.

`vgae.pyg_compat` computes each layer for the options given here.
"""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Encoder:
    layer: str
    """A class in `torch_geometric.nn`."""
    family: Literal["attention", "convolution", "propagation", "message passing"]
    citation: str
    options: dict[str, Any] = field(default_factory=dict)
    takes_weights: bool = False


# Our graphs have their self-loops already. Layers that would sum neighbours average them, because a
# cell has many more neighbours in the whole graph than in a training subgraph.
_LOOPED = {"add_self_loops": False}
_MEAN = {"aggr": "mean"}


def _spectral(layer: str, family: Any, citation: str, **options: Any) -> Encoder:
    return Encoder(layer, family, citation, options, takes_weights=True)


ENCODERS = {
    "gat": Encoder("GATConv", "attention", "arXiv:1710.10903", _LOOPED),
    "gatv2": Encoder("GATv2Conv", "attention", "arXiv:2105.14491", _LOOPED),
    "transformer": Encoder("TransformerConv", "attention", "arXiv:2009.03509"),
    "supergat": Encoder("SuperGATConv", "attention", "openreview:Wi5KUNlqWty", _LOOPED),
    "gcn": _spectral("GCNConv", "convolution", "arXiv:1609.02907", **_LOOPED),
    # With its paper's pooling transform; without, it is the same layer as an averaging graphconv.
    "sage": Encoder("SAGEConv", "convolution", "arXiv:1706.02216", {"project": True}),
    "graphconv": Encoder("GraphConv", "convolution", "arXiv:1810.02244", _MEAN, takes_weights=True),
    # K = 1 would ignore the graph.
    "cheb": _spectral("ChebConv", "convolution", "arXiv:1606.09375", K=2),
    "tag": _spectral("TAGConv", "propagation", "arXiv:1710.10370", K=3),
    # Its own ReLU would keep the posterior's mean from being negative.
    "arma": _spectral("ARMAConv", "propagation", "arXiv:1901.01343", act=None),
    # K = 1 would be gcn again.
    "sg": _spectral("SGConv", "propagation", "arXiv:1902.07153", K=2, **_LOOPED),
    "ssg": _spectral("SSGConv", "propagation", "openreview:CYO5T-YjWZV", K=2, alpha=0.05, **_LOOPED),
    "gin": Encoder("GINConv", "message passing", "arXiv:1810.00826", _MEAN),
    "edgeconv": Encoder("EdgeConv", "message passing", "arXiv:1801.07829"),
}
