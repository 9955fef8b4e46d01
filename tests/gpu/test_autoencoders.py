"""Every autoencoder on a real GPU. `make gpu` runs these without the shared fixtures, Ray or anndata."""

import copy

import numpy as np
import pytest
import torch
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from torch import nn

from benchmarks.autoencoders import AUTOENCODERS, parts_of, simulated
from benchmarks.plain_model import PlainModel, edges_on
from scsweep.methods.builtin.encoders import ENCODERS
from scsweep.methods.builtin.vgae import steps
from scsweep.methods.builtin.vgae.model import Autoencoder
from scsweep.methods.builtin.vgae.subgraphs import Draw

GPU = "cuda"
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
WITH_GRAPHS = [name for name, method in AUTOENCODERS.items() if "walks_above" in method.parameters]


def small(name):
    return simulated(name, 1000, n_genes=200)[0]


def trained(name, seed=0, **settings):
    """The embedding and the last loss."""
    data = small(name)
    settings = {"epochs": 3, "lr": 1e-3, "subgraph_size": 128, **settings}
    return AUTOENCODERS[name](data, seed=seed, device=GPU, **settings), data.notes["final_loss"]


def assert_identical(first, second):
    np.testing.assert_array_equal(first[0], second[0])
    assert first[1] == second[1]


class OneStep:
    """A model and one subgraph for both devices, with no dropout and the same noise."""

    def __init__(self, name, monkeypatch):
        walks = {"walks_above": 500} if name in WITH_GRAPHS else {}
        self.parts = x, sampler, architecture, _ = parts_of(name, small(name), dropout=0, subgraph_size=200, **walks)
        draw = next(sampler.draws("cpu"))
        self.cpu_batch = next(steps.sparse_batches(x, iter([draw])))
        self.cells = draw.cells[: draw.sizes[0]].numpy()
        moved = Draw(draw.sizes, *(None if part is None else part.to(GPU) for part in draw[1:]))
        dense = torch.as_tensor(x.toarray() if architecture.negative_binomial else x, device=GPU)
        self.gpu_batch = next(steps.padded_batches(dense, iter([moved])))
        torch.manual_seed(0)
        self.cpu_model = Autoencoder(x.shape[1], architecture)
        self.gpu_model = copy.deepcopy(self.cpu_model).to(GPU)
        noise = torch.randn(len(self.cells), architecture.n_latent)
        monkeypatch.setattr(torch, "randn_like", lambda like: noise.to(like.device))

    def loss(self, model, batch):
        return model.loss(*batch, self.parts.weights, 1000)


def gradients(loss, model):
    return [part.cpu() for part in torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)]


def assert_same_gradients(found, expected):
    # Some gradients are truly 0, as of a bias before a batch norm, and hold only the others' rounding.
    rounding = 1e-5 * max(part.norm() for part in expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() <= 1e-3 * theirs.norm() + rounding


def test_every_encoder_is_among_the_methods():
    assert {method.fixed.get("encoder", "gat") for method in AUTOENCODERS.values()} == {None, *ENCODERS}


@pytest.mark.parametrize("name", AUTOENCODERS)
def test_loss_gradients_and_batch_statistics_equal_the_cpus(name, monkeypatch):
    step = OneStep(name, monkeypatch)
    found, expected = step.loss(step.gpu_model, step.gpu_batch), step.loss(step.cpu_model, step.cpu_batch)
    assert found.item() == pytest.approx(expected.item(), rel=1e-5)
    assert_same_gradients(gradients(found, step.gpu_model), gradients(expected, step.cpu_model))
    for ours, theirs in zip(step.gpu_model.activations, step.cpu_model.activations, strict=True):
        torch.testing.assert_close(ours.running_mean.cpu(), theirs.running_mean)
        torch.testing.assert_close(ours.running_var.cpu(), theirs.running_var)


@pytest.mark.parametrize("name", [name for name, method in AUTOENCODERS.items() if method.fixed["bottleneck"]])
def test_loss_and_gradients_equal_those_of_stock_layers(name, monkeypatch):
    step = OneStep(name, monkeypatch)
    model, (x, _), graph = step.gpu_model, step.gpu_batch, step.parts.sampler.graph
    plain = PlainModel(step.parts.architecture.encoder, x.shape[1])
    plain.convs = nn.ModuleList(
        [getattr(layer, "conv", None) or as_linear(layer) for layer in (*model.layers, model.posterior)]
    )
    for after, activation in zip(plain.after, model.activations, strict=True):
        after[0].weight, after[0].bias, after[2].p = activation.weight, activation.bias, 0
    plain.decoder = nn.Sequential(model.decoder, model.output)
    plain.bottleneck, plain.log_dispersion = model.bottleneck, model.log_dispersion
    expected = plain.to(GPU).loss(x, *edges_on(GPU, None if graph is None else graph[step.cells][:, step.cells]))
    found = step.loss(model, step.gpu_batch)
    assert found.item() == pytest.approx(expected.item(), rel=1e-5)
    assert_same_gradients(gradients(found, model), gradients(expected, model))


def as_linear(layer):
    stock = nn.Linear(layer.in_features, layer.out_features)
    stock.weight, stock.bias = layer.weight, layer.bias
    return stock


@pytest.mark.parametrize("name", AUTOENCODERS)
def test_the_seed_decides_the_embedding(name):
    first, again, other = (trained(name, seed) for seed in (0, 0, 1))
    assert_identical(first, again)
    assert np.isfinite(first[0]).all() and not np.allclose(first[0], other[0])


@pytest.mark.parametrize("name", AUTOENCODERS)
def test_types_are_as_well_separated_as_on_a_cpu(name):
    data, types = simulated(name, 1000, n_genes=200)

    def accuracy_and_loss(device, seed):
        embedding = AUTOENCODERS[name](data, seed=seed, epochs=20, lr=3e-3, subgraph_size=128, device=device)
        return cross_val_score(KNeighborsClassifier(15), embedding, types).mean(), data.notes["final_loss"]

    found, expected = (np.mean([accuracy_and_loss(device, s) for s in range(3)], axis=0) for device in (GPU, "cpu"))
    assert found[0] > expected[0] - 0.05
    # A graph encoder separates the types even untrained, so only the loss shows that it has learnt.
    assert found[1] == pytest.approx(expected[1], rel=0.05)


def test_runs_leave_no_memory_behind_even_if_they_diverge():
    expected = trained("ccvgae", walks_above=500)
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    for _ in range(5):
        with pytest.raises(FloatingPointError, match="diverged in epoch 1:"):
            trained("ccvgae-gin", lr=1e6)
        assert_identical(trained("ccvgae", walks_above=500), expected)
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= before + 2**22
