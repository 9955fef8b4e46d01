"""What each PyTorch Geometric layer computes, from that layer's own parameters, as operations of a `Graph`.

The parameters' attribute names are not documented, and pyproject.toml bounds the library's version for them.
Each linear map comes before its sum over neighbours, which gives the same value and lets the input stay sparse.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from .features import Features, linear
from .graph import Graph


def _mapped(layer: Any, x: Features) -> Tensor:
    return linear(x, layer.weight, layer.bias)


def _by_head(conv: Any, layer: Any, x: Features) -> Tensor:
    return _mapped(layer, x).view(-1, conv.heads, conv.out_channels)


def _passed(graph: Graph, x: Tensor, weights: Tensor) -> Tensor:
    return graph.spread(x[:, None], weights[:, None]).flatten(1)


def _attended(graph: Graph, x: Tensor, scores: Tensor) -> Tensor:
    return graph.spread(x, graph.softmax(scores)).flatten(1)


def gat(conv: Any, x: Features, graph: Graph) -> Tensor:
    h = _by_head(conv, conv.lin, x)
    scores = graph.additive(h, conv.att_src, conv.att_dst)
    return _attended(graph, h, leaky_relu(scores, conv.negative_slope)) + conv.bias


def gatv2(conv: Any, x: Features, graph: Graph) -> Tensor:
    left, right = _by_head(conv, conv.lin_l, x), _by_head(conv, conv.lin_r, x)
    return _attended(graph, left, graph.leaky_dots(left, right, conv.att, conv.negative_slope)) + conv.bias


def transformer(conv: Any, x: Features, graph: Graph) -> Tensor:
    key, query, value = (_by_head(conv, layer, x) for layer in (conv.lin_key, conv.lin_query, conv.lin_value))
    return _attended(graph, value, graph.dots(key, query) / conv.out_channels**0.5) + _mapped(conv.lin_skip, x)


def supergat(conv: Any, x: Features, graph: Graph) -> Tensor:
    """Without its loss on sampled edges, so that every encoder has the same objective."""
    h = _by_head(conv, conv.lin, x)
    scores = graph.additive(h, conv.att_l, conv.att_r) * graph.dots(h, h).sigmoid()
    return _attended(graph, h, leaky_relu(scores, conv.negative_slope)) + conv.bias


def gcn(conv: Any, x: Features, graph: Graph) -> Tensor:
    return _passed(graph, _mapped(conv.lin, x), graph.normalised) + conv.bias


def sage(conv: Any, x: Features, graph: Graph) -> Tensor:
    return _passed(graph, _mapped(conv.lin_l, _mapped(conv.lin, x).relu()), graph.uniform) + _mapped(conv.lin_r, x)


def graphconv(conv: Any, x: Features, graph: Graph) -> Tensor:
    neighbours = _passed(graph, linear(x, conv.lin_rel.weight), graph.uniform * graph.weights)
    return neighbours + linear(x, conv.lin_root.weight, conv.lin_rel.bias)


def cheb(conv: Any, x: Features, graph: Graph) -> Tensor:
    own, first = conv.lins
    return linear(x, own.weight, conv.bias) - _passed(graph, _mapped(first, x), graph.normalised_without_loops)


def tag(conv: Any, x: Features, graph: Graph) -> Tensor:
    total = _mapped(conv.lins[-1], x)
    for power in reversed(range(conv.K)):
        total = _passed(graph, total, graph.normalised) + _mapped(conv.lins[power], x)
    return total + conv.bias


def arma(conv: Any, x: Features, graph: Graph) -> Tensor:
    own = linear(x, conv.root_weight.squeeze((0, 1)).T, conv.bias.flatten())
    return _passed(graph, linear(x, conv.init_weight.squeeze(0).T), graph.normalised) + own


def sg(conv: Any, x: Features, graph: Graph) -> Tensor:
    h = linear(x, conv.lin.weight)
    for _ in range(conv.K):
        h = _passed(graph, h, graph.normalised)
    return h + conv.lin.bias


def ssg(conv: Any, x: Features, graph: Graph) -> Tensor:
    h = linear(x, conv.lin.weight)
    total = torch.add(conv.lin.bias, h, alpha=conv.alpha)
    for _ in range(conv.K):
        h = _passed(graph, h, graph.normalised)
        total = total.add(h, alpha=(1 - conv.alpha) / conv.K)
    return total


def gin(conv: Any, x: Features, graph: Graph) -> Tensor:
    first, _, second = conv.nn
    h = linear(x, first.weight)
    return second((_passed(graph, h, graph.uniform) + h + first.bias).relu())


def edgeconv(conv: Any, x: Features, graph: Graph) -> Tensor:
    of_cell, of_difference = conv.nn.weight.chunk(2, dim=1)
    return linear(x, of_cell - of_difference, conv.nn.bias) + graph.largest(linear(x, of_difference))


MESSAGES: dict[str, Callable[[Any, Features, Graph], Tensor]] = {
    function.__name__: function
    for function in (gat, gatv2, transformer, supergat, gcn, sage, graphconv, cheb, tag, arma, sg, ssg, gin, edgeconv)
}
