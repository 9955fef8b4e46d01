import dataclasses

import numpy as np
import pytest

import scsweep
from scsweep.errors import EmbeddingError
from scsweep.methods.shipping.bundle import pack
from scsweep.tasks.embed.stage import embed


def run(prepared, function, batches=None, **declaration):
    return embed(prepared, batches, pack(scsweep.method(function, name="f", **declaration), {}), 0).array


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda data: data.X[1:], r"shape \(692, 50\); it must be \(693, dimensions\)"),
        (lambda data: data.X[:, 0], "shape"),
        (lambda data: data.X[:, :0], "shape"),
        (lambda data: None, "not NoneType"),
        (lambda data: (data.X, data.X[:, :2]), "not tuple"),
        (lambda data: data.X + 1j, "complex"),
        (lambda data: np.vstack([data.X[1:], np.full(50, np.inf)]), "NaN or infinite values in 1 of 693 cells"),
        (lambda data: data.X * 0, "constant"),
    ],
)
def test_an_unusable_embedding_is_refused(pbmc, function, cause):
    with pytest.raises(EmbeddingError, match=cause):
        run(pbmc, function)


@pytest.mark.parametrize("form", ["pcs", "scaled", "lognorm", "counts"])
def test_a_method_cannot_change_what_the_next_one_gets(pbmc, form):
    def vandal(data):
        matrix = data.X
        matrix *= 2
        data.pcs[:] = 0
        return matrix[:, :5]

    assert np.array_equal(run(pbmc, vandal, input=form), run(pbmc, vandal, input=form))
    assert pbmc.pcs.any()


def test_a_method_that_ignores_its_seed_is_seeded_anyway(pbmc):
    def careless(data):
        import torch

        return torch.randn(len(data.X), 3) + torch.tensor(np.random.rand(len(data.X), 3))

    assert np.array_equal(run(pbmc, careless), run(pbmc, careless))


def test_data_offers_batches_and_the_graph_but_no_labels(pbmc):
    def both(data):
        return np.column_stack([data.batches, data.graph.diagonal()])

    batches = np.arange(len(pbmc.cells)) % 2
    assert np.array_equal(run(pbmc, both, batches), np.column_stack([batches, np.ones_like(batches)]))
    assert {f.name for f in dataclasses.fields(scsweep.Data)} == {
        "X",
        "pcs",
        "modality",
        "features",
        "batches",
        "depth",
        "notes",
    }


def test_only_a_method_that_looks_at_the_batches_is_marked(pbmc):
    def marked(function, batches):
        return embed(pbmc, batches, pack(scsweep.method(function, name="f"), {}), 0).used_batches

    batches = np.arange(len(pbmc.cells)) % 2
    assert not marked(lambda data: data.X, batches)
    assert marked(lambda data: data.X + data.batches[:, None], batches)
    assert not marked(lambda data: data.X + (data.batches is None), None)


@pytest.mark.parametrize("form", ["pcs", "scaled", "lognorm", "counts"])
def test_cells_come_shuffled_and_go_back_in_the_files_order(pbmc, form):
    def everything(data):
        leading = data.X[:, :5]
        dense = leading if isinstance(leading, np.ndarray) else leading.toarray()
        return np.column_stack([dense, data.pcs[:, 0], data.depth, data.batches, np.arange(len(data.pcs))])

    batches = np.arange(len(pbmc.cells)) // 100
    z = run(pbmc, everything, batches, input=form)
    assert np.array_equal(z[:, :-1], everything(pbmc.data(form, batches))[:, :-1])
    assert abs(np.corrcoef(z[:, -1], np.arange(len(z)))[0, 1]) < 0.1
    assert np.abs(np.diff(z[:, -1])).mean() > len(z) / 4, "neighbours in the file are not neighbours in that order"
