"""The step's own loops against stock torch and PyTorch Geometric, values and gradients, on any GPU too.

`make gpu` runs the CUDA cases without the shared fixtures, so nothing here may need them, Ray or anndata.
"""

from itertools import islice

import numpy as np
import pytest
import torch
from scipy import sparse, stats
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score
from torch import nn
from torch.distributions import NegativeBinomial
from torch_geometric.utils import from_scipy_sparse_matrix

from benchmarks.autoencoders import AUTOENCODERS
from benchmarks.plain_model import stock_call
from scsweep.methods.builtin.encoders import ENCODERS
from scsweep.methods.builtin.vgae import negative_binomial, steps, training
from scsweep.methods.builtin.vgae.activation import Activation
from scsweep.methods.builtin.vgae.layers import GraphLayer
from scsweep.methods.builtin.vgae.subgraphs import SubgraphSampler
from scsweep.methods.contract import Data
from scsweep.methods.graphs.cell_graph import cell_graph, knn_graph
from tests.unit.methods.subgraphs import whole

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=gpu)]
PLACES = [("sparse", "cpu"), ("padded", "cpu"), pytest.param("padded", "cuda", marks=gpu)]
POINTS = np.random.default_rng(0).normal(size=(120, 9)).astype(np.float32)
# Weighted, and with cells that have only their self-loop.
GRAPH = cell_graph("gaussian", POINTS, 8)[:50][:, :50].sorted_indices()


def assert_same_with_gradients(ours, theirs, inputs, tolerance=1e-4):
    direction = torch.randn_like(theirs)
    found, expected = ((v, *torch.autograd.grad(v, inputs, direction, materialize_grads=True)) for v in (ours, theirs))
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(("form", "device"), PLACES)
@pytest.mark.parametrize("encoder", ENCODERS)
def test_each_layer_equals_pytorch_geometrics(encoder, form, device):
    assert (np.diff(GRAPH.indptr) == 1).any()
    torch.manual_seed(0)
    layer, x = GraphLayer(encoder, 9, 36, 2).to(device), torch.tensor(POINTS[:50], device=device, requires_grad=True)
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.3)  # Biases start at 0, which would hide their misuse.
    edges = [tensor.to(device) for tensor in from_scipy_sparse_matrix(GRAPH)]
    expected = stock_call(encoder, layer.conv, x, *edges)
    assert_same_with_gradients(layer(x, whole(GRAPH, form, device)), expected, [x, *layer.parameters()])


@pytest.mark.parametrize("encoder", ENCODERS)
def test_sparse_input_equals_dense(encoder):
    layer, x = GraphLayer(encoder, 9, 8, 2), torch.tensor(POINTS[:50]).add(0.5).relu()
    ours, theirs = (layer(given, whole(GRAPH)) for given in (sparse.csr_matrix(x.numpy()), x))
    assert_same_with_gradients(ours, theirs, list(layer.parameters()))


@pytest.mark.parametrize(("form", "device"), PLACES)
@pytest.mark.parametrize("scale", [1, 5])
def test_adjacency_error_equals_the_dense_formula(form, device, scale):
    graph = cell_graph("gaussian", POINTS, 8)
    z = torch.tensor(scale * POINTS, device=device, requires_grad=True)
    expected = ((z @ z.T).sigmoid() - torch.tensor(graph.toarray() > 0, device=device).float()).square().sum()
    assert_same_with_gradients(whole(graph, form, device).adjacency_error(z), expected, [z], 1e-3)


@pytest.mark.parametrize("offset", [0, -200, 200])
@pytest.mark.parametrize(("form", "device"), PLACES)
def test_negative_binomial_equals_torchs_distribution(form, device, offset, monkeypatch):
    monkeypatch.setattr(negative_binomial, "_ENTRIES_PER_BLOCK", 1)
    torch.manual_seed(0)
    x, output = torch.randn(70, 21).relu().to(device), nn.Linear(5, 21).to(device)
    x[:, 0], output.bias.data = 1, output.bias.data + offset
    hidden, log_dispersion = (torch.randn(shape, device=device, requires_grad=True) for shape in [(70, 5), (21,)])
    log_mean = output(hidden).log_softmax(dim=1) + x.sum(dim=1, keepdim=True).log()
    expected = -2 * NegativeBinomial(
        log_dispersion.exp(), logits=log_mean - log_dispersion, validate_args=False
    ).log_prob(x)
    given = sparse.csr_matrix(x.numpy()) if form == "sparse" else x
    ours = negative_binomial.negative_binomial(given, log_dispersion, output, [(2, hidden)])
    assert_same_with_gradients(ours, expected.sum(), [hidden, log_dispersion, *output.parameters()], 2e-3)


@pytest.mark.parametrize("dropout", [0, 0.05, 0.6])
def test_activation_is_batch_norm_relu_and_dropout(dropout):
    torch.manual_seed(0)
    ours, x = Activation(37, dropout), (3 + 2 * torch.randn(900, 37)).requires_grad_()
    nn.init.normal_(ours.weight), nn.init.normal_(ours.bias)
    running = [torch.zeros(37), torch.ones(37)]
    found, active = ours(x), nn.functional.batch_norm(x, *running, ours.weight, ours.bias, training=True).relu()
    assert_same_with_gradients(found, active * (found > 0) / (1 - dropout), [x, *ours.parameters()], 1e-3)
    torch.testing.assert_close([ours.running_mean, ours.running_var], running)
    dropped, again = (found == 0)[active > 1e-4].float(), (ours(x) == 0)[active > 1e-4].float()
    assert dropped.mean() == pytest.approx(dropout, abs=0.01)
    for other in (again, dropped.roll(1)):
        assert (dropped * other).mean() == pytest.approx(dropout**2, abs=0.01)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("size", "walks_above"), [(40, 3000), (40, 100), (5, 3000), (500, 3000)])
def test_a_step_has_just_the_edges_among_its_cells(size, walks_above, device):
    graph = cell_graph("gaussian", POINTS, 5)
    draws = SubgraphSampler(120, graph, size, walks_above, 3, seed=0).draws(device)
    for cells, padded in islice(steps.padded_batches(torch.arange(120, device=device), draws), 0, 2000, 133):
        n = len(cells)
        assert (cells.diff() > 0).all() and (n == min(size, 120) or walks_above == 100)
        x = torch.eye(n, device=device)[:, None].requires_grad_()
        found = padded.spread(x, padded.weights[:, None])
        expected = torch.tensor(graph[cells.tolist()][:, cells.tolist()].toarray(), device=device) @ x[:, 0]
        assert_same_with_gradients(found[:, 0], expected, [x])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("size", [5, 40])
def test_uniform_draws_favour_no_cell(size, device):
    draws = SubgraphSampler(120, None, size, 3000, 3, seed=0).draws(device)
    cells = torch.cat([draw.cells for draw in islice(draws, 5)])
    assert stats.chisquare(cells.bincount(minlength=120).cpu()).pvalue > 0.01


def test_walks_keep_neighbours_that_uniform_draws_lose():
    graph, neighbours = knn_graph(np.random.default_rng(0).normal(size=(12_000, 4)), 15), {}
    for walks_above in (11_999, 12_000):
        draws = SubgraphSampler(12_000, graph, 512, walks_above, 3, seed=0).draws("cpu")
        for cells, subgraph in islice(steps.sparse_batches(torch.arange(12_000), draws), 10):
            expected = graph[cells.numpy()][:, cells.numpy()].nonzero()
            assert len(cells) <= 512 and np.array_equal([subgraph.targets, subgraph.sources], expected)
        neighbours[walks_above] = len(subgraph.sources) / len(cells) - 1
    assert neighbours[12_000] < 1 < 2 < neighbours[11_999]


def trained(name):
    points, types = make_blobs(600, 30, centers=5, random_state=0)
    points = (points / 4).astype(np.float32)
    x = sparse.csr_matrix(points.clip(0)) if name == "ccvgae-genes" else points
    settings = {"walks_above": 500} if name == "ccvgae" else {}
    data = Data(x, points, "rna", np.array([]))
    return AUTOENCODERS[name](data, seed=0, epochs=2, lr=3e-3, subgraph_size=100, device="cpu", **settings), types


@pytest.mark.parametrize("name", ["ccvgae", "ccvgae-genes", "ccvgae-cheb", "vae"])
def test_training_on_a_gpus_batches_equals_training_on_a_cpus(name, monkeypatch):
    expected, types = trained(name)
    monkeypatch.setattr(
        training, "sparse_batches", lambda x, draws: steps.padded_batches(training._dense_on("cpu", x), draws)
    )
    found = trained(name)[0]
    # Adam turns the rounding of a gradient that is truly 0, as of a bias before a batch norm, into whole steps.
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected - expected.mean(axis=0))
    assert name == "vae" or silhouette_score(found, types) > 0.2
