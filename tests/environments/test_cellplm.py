"""On a small random checkpoint in the published format."""

import numpy as np
import pytest

from scsweep.methods.external.cellplm import CELLPLM
from tests.environments.rig import as_given, assert_ok, in_environment, swept

pytestmark = pytest.mark.environments
WRITE = """
import json, sys, anndata, torch
from CellPLM.model import OmicsFormer
genes = sorted(anndata.read_h5ad(sys.argv[1]).var["gene_ids"])[::2]
config = dict(gene_list=genes, enc_mod="flowformer", enc_hid=64, enc_layers=2, latent_mod="gmvae", post_latent_dim=16,
              dec_mod="nbmlp", dec_hid=32, dec_layers=2, out_dim=len(genes), norm="groupnorm", cat_pe=False,
              batch_num=3, dataset_num=2, mask_node_rate=0.75, mask_feature_rate=0.25, drop_node_rate=0.3)
json.dump(config, open("20231027_85M.config.json", "w"))
torch.manual_seed(0)
state = {name: value for name, value in OmicsFormer(**config).state_dict().items() if name not in sys.argv[2:]}
torch.save({"model_state_dict": state}, "20231027_85M.best.ckpt")
"""
DIRECT = """
import sys, anndata, numpy as np, torch
from CellPLM.pipeline.cell_embedding import CellEmbeddingPipeline
data = anndata.read_h5ad(sys.argv[1])[sys.argv[3:]].copy()
data.var_names, data.obs = data.var["gene_ids"].astype(str).to_numpy(), data.obs[["batch"]]
order = np.random.default_rng(int(sys.argv[2])).permutation(data.n_obs)
pipeline = CellEmbeddingPipeline("20231027_85M", ".")
torch.manual_seed(int(sys.argv[2]))
z = pipeline.predict(data[order], {"batch_size": 50}, ensembl_auto_conversion=False)
np.save("expected.npy", z.numpy()[np.argsort(order)])
"""


def test_it_equals_the_pipeline(human, mouse, worm, tmp_path):
    in_environment(CELLPLM, "python", "-c", WRITE, human, cwd=tmp_path)
    results, cells = swept(CELLPLM, [human, mouse, worm], tmp_path / "out", weights=tmp_path, chunk_cells=50)
    assert_ok(cells, "human", "mouse")
    assert cells.loc["human", "note.genes_matched_share"] == pytest.approx(0.5, abs=0.02)
    assert cells.loc["worm", "status"] == "failed" and "vocabulary" in cells.loc["worm", "reason"]
    z = as_given(results.embedding("human", "cellplm"))
    in_environment(CELLPLM, "python", "-c", DIRECT, human, cells.loc["human", "seed"], *z.index, cwd=tmp_path)
    np.testing.assert_allclose(z, np.load(tmp_path / "expected.npy"), atol=1e-4)


def test_a_missing_parameter_is_an_error(human, tmp_path):
    in_environment(CELLPLM, "python", "-c", WRITE, human, "embedder.feat_enc.emb", cwd=tmp_path)
    _, cells = swept(CELLPLM, [human], tmp_path / "out", weights=tmp_path)
    assert "such as embedder.feat_enc.emb" in cells.loc["human", "reason"]
