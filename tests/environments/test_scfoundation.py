"""On a small random checkpoint in the published layout, against the authors' own script."""

import shutil

import anndata
import numpy as np
import pandas as pd
import pytest

from scsweep.methods.external.scfoundation import SCFOUNDATION
from tests.environments.rig import assert_ok, in_environment, swept, upstream_code

pytestmark = pytest.mark.environments
WRITE = """
import pathlib, torch
from pretrainmodels import select_model
sizes = dict(depth=2, heads=2, dim_head=8)
model = dict(
    model="mae_autobin",
    encoder=dict(sizes, hidden_dim=16, module_type="transformer"),
    decoder=dict(sizes, hidden_dim=8, module_type="performer"),
)
data = dict(seq_len=19266, n_class=104, pad_token_id=103, mask_token_id=102, bin_num=100, bin_alpha=1.0)
config = dict(model="mae_autobin", model_config={"mae_autobin": model}, dataset_config={"rnaseq": data})
torch.manual_seed(1)
saved = {
    key: dict(config=config, state_dict={f"model.{k}": v for k, v in select_model(model | data).state_dict().items()})
    for key in ("gene", "cell", "rde")
}
torch.save(saved, "models/models.ckpt")
del saved["cell"]["state_dict"]["model.encoder.norm.weight"]
torch.save(saved, "lacking/models.ckpt")
"""
# The script moves everything to CUDA, and imports scanpy, which it does not use for a table.
ON_CPU = """
import runpy, sys, torch
torch.Tensor.cuda = torch.nn.Module.cuda = lambda self: self
sys.modules["scanpy"] = sys.modules["tqdm"] = type("Stand", (), {"tqdm": iter})
runpy.run_path("get_embedding.py", run_name="__main__")
"""


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    """A copy of the authors' model folder, with a checkpoint where their script looks for it."""
    folder = shutil.copytree(upstream_code(SCFOUNDATION) / "model", tmp_path_factory.mktemp("scfoundation") / "model")
    (folder / "lacking").mkdir()
    in_environment(SCFOUNDATION, "python", "-c", WRITE, cwd=folder)
    return folder


def sweep(files, out, weights, **settings):
    return swept(SCFOUNDATION, files, out, weights=weights, code=upstream_code(SCFOUNDATION), hgnc=False, **settings)


def assert_as_upstream(results, path, upstream, folder, **settings):
    z = results.embedding(path.stem, "scfoundation").iloc[:4]
    genes = pd.read_csv(upstream / "OS_scRNA_gene_index.19264.tsv", sep="\t")["gene_name"]
    counts = anndata.read_h5ad(path)[z.index].to_df().rename(columns=str.upper)
    counts = counts.loc[:, ~counts.columns.duplicated()]
    counts.reindex(columns=genes.str.upper(), fill_value=0).to_csv(folder / "counts.csv")
    options = ["--data_path", folder / "counts.csv", "--save_path", folder]
    options += [f"--{name}={value}" for name, value in settings.items()]
    in_environment(SCFOUNDATION, "python", "-c", ON_CPU, *options, cwd=upstream)
    np.testing.assert_allclose(z, np.load(next(folder.glob("*.npy"))), atol=1e-4)


def test_it_equals_the_authors_script_with_its_defaults(upstream, human, mouse, worm, tmp_path):
    results, cells = sweep([human, mouse, worm], tmp_path / "out", upstream / "models")
    assert_ok(cells, "human", "mouse")
    assert (cells.loc[["human", "mouse"], "note.genes_matched_share"] > 0.6).all()
    assert cells.loc["worm", "status"] == "failed" and "vocabulary" in cells.loc["worm", "reason"]
    assert_as_upstream(results, human, upstream, tmp_path)


@pytest.mark.parametrize(
    "settings", [{"tgthighres": "f1"}, {"tgthighres": "a0.5"}, {"tgthighres": "f2", "version": "rde"}]
)
def test_each_kind_of_target_depth_and_version(settings, upstream, mouse, tmp_path):
    results, _ = sweep([mouse], tmp_path / "out", upstream / "models", **settings)
    assert_as_upstream(results, mouse, upstream, tmp_path, **settings)


def test_a_cell_with_no_known_gene_gets_a_row(upstream, mouse, tmp_path):
    data = anndata.read_h5ad(mouse)
    counts = pd.DataFrame(data.X.toarray(), data.obs_names, data.var_names)
    counts.iloc[0] = 5 * counts.columns.str.endswith("Rik")
    anndata.AnnData(counts, data.obs).write_h5ad(tmp_path / "blank.h5ad")
    results, cells = sweep([tmp_path / "blank.h5ad"], tmp_path / "out", upstream / "models")
    assert_ok(cells, "blank")
    assert not results.embedding("blank", "scfoundation").loc[counts.index[0]].iloc[32:].any()


@pytest.mark.parametrize(
    ("weights", "tgthighres", "said"), [("lacking", "f1", "encoder.norm.weight"), ("models", "4x", "tgthighres must")]
)
def test_a_missing_weight_or_a_bad_setting_is_an_error(weights, tgthighres, said, upstream, mouse, tmp_path):
    _, cells = sweep([mouse], tmp_path, upstream / weights, tgthighres=tgthighres)
    assert cells.loc["mouse", "status"] == "failed" and said in cells.loc["mouse", "reason"]
