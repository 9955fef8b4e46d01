"""On a small random checkpoint with the published vocabulary, file names and keys."""

import json
import shutil

import anndata
import numpy as np
import pytest

from scsweep.methods.external.scgpt import SCGPT, SCGPT_INTEGRATED
from tests.environments.rig import as_given, assert_ok, in_environment, swept

pytestmark = pytest.mark.environments
WRITE = """
import json, pathlib, sys, torch, scgpt
root = pathlib.Path(sys.argv[1])
vocab = json.loads((pathlib.Path(scgpt.__file__).parent / "tokenizer/default_census_vocab.json").read_text())
vocab |= {token: len(vocab) + n for n, token in enumerate(["<pad>", "<cls>", "<eoc>"])}
args = dict(embsize=16, nheads=2, d_hid=24, nlayers=2, n_layers_cls=3, dropout=0.2, pad_token="<pad>", pad_value=-2)
torch.manual_seed(1)
native = scgpt.model.TransformerModel(len(vocab), 16, 2, 24, 2, vocab=vocab, do_mvc=True).state_dict()
# As published: flash-attention's names, no classifier, and an embedding that only pretraining used.
published = {k.replace("in_proj_", "Wqkv."): v for k, v in native.items() if not k.startswith("cls_decoder.")}
published["flag_encoder.weight"] = torch.randn(2, 16)
lacking = {k: v for k, v in published.items() if not k.endswith("1.self_attn.Wqkv.weight")}
for name, state in {"native": native, "published": published, "lacking": lacking}.items():
    (root / name).mkdir()
    torch.save(state, root / name / "best_model.pt")
    (root / name / "vocab.json").write_text(json.dumps(vocab))
    (root / name / "args.json").write_text(json.dumps(args))
"""
EMBED = """
import os, sys, anndata, numpy as np, scanpy as sc, torch, scgpt
os.sched_getaffinity = lambda _: ()
given = np.load(sys.argv[2])
data = anndata.AnnData(given["counts"], var={"feature_name": given["genes"]})
if n_genes := int(sys.argv[5]):
    sc.pp.highly_variable_genes(data, n_top_genes=n_genes, flavor="seurat_v3")
    data = data[:, data.var["highly_variable"]].copy()
np.random.seed(int(sys.argv[4]))
torch.manual_seed(int(sys.argv[4]))
data = scgpt.tasks.embed_data(data, sys.argv[1], device="cpu", use_fast_transformer=False)
np.save(sys.argv[3], data.obsm["X_scGPT"])
"""
TRAIN = """
import pathlib, sys, types, numpy as np, torch
from integrate import *
torch.manual_seed(0)
np.random.seed(0)
job = types.SimpleNamespace(weights=pathlib.Path(sys.argv[1]), settings={"epochs": 3}, note=lambda **_: None)
model = pretrained_model(job, GeneVocab.from_file(job.weights / "vocab.json"), 2)
genes, batches = torch.arange(10).repeat(20, 1), torch.arange(20) % 2
cells = {"gene_ids": genes, "values": torch.full((20, 10), 20.0), "batch_labels": batches}
error = lambda: validation_error(model, masked_minibatches(cells, np.ones(20, bool), "cpu"))
before, start_of = error(), copy.deepcopy(dict(model.named_parameters()))
fine_tune(job, model, cells, "cpu")
assert error() < before
unmoved = {name.split(".")[0] for name, value in model.named_parameters() if torch.equal(value, start_of[name])}
assert unmoved == {"cls_decoder"}, unmoved
# A cell's embedding does not depend on the batch of the cell before it.
backwards = {name: values.flip(0) for name, values in cells.items()}
np.testing.assert_allclose(embedded(model, backwards, "cpu")[::-1], embedded(model, cells, "cpu"), atol=1e-6)
# The transformer in pieces has the gradient of the whole.
layers = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(8, 2, 8, 0, batch_first=True), 2).double()
tokens, padding = torch.randn(5, 7, 8).double(), torch.zeros(5, 7, dtype=torch.bool)
whole, pieces = (
    torch.autograd.grad(route(tokens, src_key_padding_mask=padding).mean(0).exp().sum(), list(layers.parameters()))
    for route in (layers, InPieces(layers))
)
torch.testing.assert_close(pieces, whole)
"""


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scgpt")
    in_environment(SCGPT, "python", "-c", WRITE, folder)
    return folder


@pytest.fixture(scope="module")
def awkward(human, checkpoints, tmp_path_factory):
    """Its first cell has no gene that the model knows, and is a batch of its own."""
    data = anndata.read_h5ad(human)
    known = data.var_names.isin(json.loads((checkpoints / "published/vocab.json").read_text()))
    counts = data.to_df().to_numpy(copy=True)
    counts[0] = np.where(known, 0, 5)
    data = anndata.AnnData(counts, data.obs, data.var[[]])
    data.obs["batch"] = ["alone", *data.obs["batch"][1:]]
    data.write_h5ad(path := tmp_path_factory.mktemp("awkward") / "awkward.h5ad")
    return path


def assert_species_told_apart(cells):
    assert_ok(cells, "human", "mouse", "awkward")
    assert (cells.loc[["human", "mouse"], "note.genes_matched_share"] > 0.7).all()
    assert cells.loc["worm", "status"] == "failed" and "vocabulary" in cells.loc["worm", "reason"]


def by_embed_data(results, cells, human, checkpoints, n_genes, folder):
    """Our embedding, and that of the authors' zero-shot tutorial on weights that need no renaming."""
    z = as_given(results.embedding("human", "scgpt"))
    counts = anndata.read_h5ad(human)[z.index].to_df()
    given, expected = folder / "given.npz", folder / "expected.npy"
    np.savez(given, counts=counts.to_numpy(np.float32), genes=counts.columns.to_numpy(str))
    seed = cells.loc["human", "seed"]
    in_environment(SCGPT, "python", "-c", EMBED, checkpoints / "native", given, expected, seed, n_genes)
    return z, np.load(expected)


def test_it_equals_the_zero_shot_tutorial(checkpoints, human, tmp_path):
    results, cells = swept(SCGPT, [human], tmp_path / "out", weights=checkpoints / "published", hgnc=False)
    assert_ok(cells, "human")
    np.testing.assert_allclose(*by_embed_data(results, cells, human, checkpoints, 3000, tmp_path), atol=1e-5)


def test_with_all_genes_it_equals_embed_data(checkpoints, human, mouse, worm, awkward, tmp_path):
    options = {"weights": checkpoints / "published", "n_genes": 0, "hgnc": False}
    results, cells = swept(SCGPT, [human, mouse, worm, awkward], tmp_path / "out", **options)
    assert_species_told_apart(cells)
    assert anndata.read_h5ad(awkward).obs_names[0] in results.embedding("awkward", "scgpt").index
    assert cells.loc["human", "note.cells_cut_share"] == 1
    np.testing.assert_allclose(*by_embed_data(results, cells, human, checkpoints, 0, tmp_path), atol=1e-5)


@pytest.mark.parametrize("method", [SCGPT, SCGPT_INTEGRATED], ids=lambda method: method.name)
def test_a_missing_encoder_weight_is_an_error(method, checkpoints, mouse, tmp_path):
    _, cells = swept(method, [mouse], tmp_path, weights=checkpoints / "lacking")
    assert "such as transformer_encoder.layers.1.self_attn.in_proj_weight" in cells.loc["mouse", "reason"]


@pytest.mark.parametrize("change", [{"nlayers": 1}, {"d_hid": 16}], ids=["unused", "misshapen"])
def test_weights_that_do_not_fit_their_config_are_an_error(change, checkpoints, mouse, tmp_path):
    weights = shutil.copytree(checkpoints / "published", tmp_path / "weights")
    (weights / "args.json").write_text(json.dumps(json.loads((weights / "args.json").read_text()) | change))
    _, cells = swept(SCGPT, [mouse], tmp_path / "out", weights=weights)
    assert "best_model.pt does not fit" in cells.loc["mouse", "reason"]


def test_fine_tuning_runs_with_any_batches_and_repeats(checkpoints, human, mouse, worm, awkward, tmp_path):
    options = {"weights": checkpoints / "published", "n_genes": 100}
    results, cells = swept(SCGPT_INTEGRATED, [human, mouse, worm, awkward], tmp_path / "out", epochs=2, **options)
    assert_species_told_apart(cells)
    assert cells["note.genes_by_cell_ranger"].dropna().index.tolist() == ["awkward"]
    z = results.embedding("human", "scgpt-integrated")
    np.testing.assert_allclose(np.linalg.norm(z, axis=1), 1, atol=1e-5)
    again, _ = swept(SCGPT_INTEGRATED, [human], tmp_path / "again", epochs=2, **options)
    np.testing.assert_array_equal(again.embedding("human", "scgpt-integrated"), z)


def test_fine_tuning_trains_every_part_and_lowers_the_error(checkpoints, tmp_path):
    for name, file in SCGPT_INTEGRATED.function.files.items():
        shutil.copy(file, tmp_path / name)
    shutil.copy(file.parents[1] / "scsweep_job.py", tmp_path)
    in_environment(SCGPT_INTEGRATED, "python", "-c", TRAIN, checkpoints / "published", cwd=tmp_path)
