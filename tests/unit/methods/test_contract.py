"""What every registered method must do. Programs are in tests/environments."""

import pickle
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest

from scsweep.cohort.examples import simulate
from scsweep.cohort.readers.h5ad import read_counts
from scsweep.methods.arguments import resolve_settings
from scsweep.methods.builtin.scvi_models import SCVI_BATCH_OWN_GENES
from scsweep.methods.groups import BUILTIN, GROUPS
from scsweep.methods.program import Program
from scsweep.methods.shipping.bundle import pack
from scsweep.tasks.embed.stage import embed
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.prepare.stage import prepare

pytestmark = pytest.mark.filterwarnings("ignore")
FUNCTIONS = {name: method for name, method in BUILTIN.items() if not isinstance(method.function, Program)}
REAL = [name for name in FUNCTIONS if BUILTIN[name] not in GROUPS["controls"]]
WIDTHS = {"control-depth": 1, "control-row-number": 1, "sysvi": 15, "drvi": 32}
CASES = [(name, modality) for name, method in FUNCTIONS.items() for modality in sorted(method.modalities)]


def run(name, prepared, seed=0, **settings):
    """Through the embed stage, which refuses a wrong shape and values that are not finite."""
    method = BUILTIN[name]
    settings = resolve_settings(method, {"epochs": 1, "steps_per_epoch": 3} | settings)
    return embed(prepared, np.arange(len(prepared.cells)) % 2, pack(method, settings), seed).array


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    @cache
    def build(modality, n_cells):
        data, path = simulate(modality, n_cells, seed=0), tmp_path_factory.mktemp("cells") / "x.h5ad"
        data.write_h5ad(path)
        return prepare(read_counts(path, modality), modality, Recipe(n_features=300).for_modality(modality))

    return build


@pytest.mark.parametrize(("name", "modality"), CASES)
def test_shape_seed_and_input(name, modality, simulated):
    """129 cells: fewer than a subgraph, and one more than scvi-tools' batch."""
    prepared = simulated(modality, 129)
    before = pickle.dumps(prepared)
    z = run(name, prepared)
    assert z.shape == (129, WIDTHS.get(name, 10))
    assert pickle.dumps(prepared) == before
    assert np.array_equal(z, run(name, prepared))
    if "epochs" in BUILTIN[name].parameters:
        assert not np.allclose(z, run(name, prepared, seed=1))


@pytest.mark.parametrize("name", REAL)
def test_odd_sizes(name, simulated):
    """143 cells leave scvi-tools a last training batch of one. The mutual graph isolates cells, and
    most cells of an 8-cell subgraph have no neighbour."""
    prepared = simulated(min(BUILTIN[name].modalities), 143)
    z = run(name, prepared, graph="mutual", n_neighbors=2, subgraph_size=8, walks_above=100, n_latent=3)
    assert z.shape == (143, 3)


@pytest.mark.parametrize("modality", ["rna", "atac"])
def test_no_two_methods_give_the_same_embedding(modality, simulated):
    names = [name for name in FUNCTIONS if modality in BUILTIN[name].modalities]
    embeddings = {name: abs(run(name, simulated(modality, 129))) for name in names}
    pairs = [(a, b) for a, b in combinations(names, 2) if WIDTHS.get(a) == WIDTHS.get(b)]
    assert not [(a, b) for a, b in pairs if np.allclose(embeddings[a], embeddings[b], atol=1e-5)]


def test_scvi_batch_can_select_its_own_genes(data):
    raw = read_counts(data / "a.h5ad", "rna")
    method = replace(SCVI_BATCH_OWN_GENES, fixed=SCVI_BATCH_OWN_GENES.fixed | {"n_own_genes": 100})
    packed = pack(method, resolve_settings(method, {"epochs": 1}))
    first, second = (
        embed(
            replace(prepare(raw, "rna", Recipe(n_features=n).for_modality("rna")), raw=raw),
            np.arange(80) % 2,
            packed,
            0,
        )
        for n in (100, 300)
    )
    assert np.array_equal(first.array, second.array)
    assert packed.sees_held_out


def test_every_method_is_described():
    assert all(m.description and m.citation and m.family != "user" for m in BUILTIN.values())
