"""On a small random checkpoint in the published format."""

import anndata
import numpy as np
import pandas as pd
import pytest

from scsweep.methods.external.scbert import SCBERT
from tests.environments.rig import assert_ok, in_environment, swept, upstream_code

pytestmark = pytest.mark.environments
# It also embeds six cells the plain way.
WRITE = """
import os, sys, anndata, numpy as np, pandas as pd, torch
sys.path.insert(0, sys.argv[1])
from performer_pytorch import PerformerLM
table = anndata.read_h5ad(sys.argv[2]).to_df()
genes = ["ABSENT", *sorted(gene for gene in table if gene.isalnum() and gene.isupper() and gene[:4] != "ENSG")[::20]]
anndata.AnnData(np.zeros((2, len(genes))), var=pd.DataFrame(index=genes)).write_h5ad("panglao_10000.h5ad")
os.mkdir("../data")
np.save("../data/gene2vec_16906.npy", np.random.default_rng(0).normal(size=(len(genes), 16)))
torch.manual_seed(0)
model = PerformerLM(num_tokens=7, dim=16, depth=2, max_seq_len=len(genes) + 1, heads=2).eval()
torch.save({"epoch": 1, "model_state_dict": model.state_dict()}, "panglao_pretrain.pth")
x = table.reindex(columns=genes, fill_value=0).to_numpy(float)[:6]
x = np.pad(np.log2(1 + x / x.sum(1, keepdims=True) * 1e4).clip(max=5).astype(int), ((0, 0), (0, 1)))
with torch.no_grad():
    np.save("../expected.npy", [model(torch.tensor(row)[None], return_encodings=True)[0, -1].numpy() for row in x])
"""


def test_a_cell_is_the_state_after_its_binned_genes(human, mouse, worm, tmp_path):
    code, weights = upstream_code(SCBERT), tmp_path / "weights"
    weights.mkdir()
    in_environment(SCBERT, "python", "-B", "-c", WRITE, code, human, cwd=weights)
    results, cells = swept(SCBERT, [human, mouse, worm], tmp_path / "out", weights=weights, code=code, hgnc=False)
    assert_ok(cells, "human", "mouse")
    assert (cells.loc[["human", "mouse"], "note.genes_matched"] > 300).all()
    assert cells.loc["worm", "status"] == "failed" and "vocabulary" in cells.loc["worm", "reason"]
    expected = pd.DataFrame(np.load(tmp_path / "expected.npy"), anndata.read_h5ad(human).obs_names[:6])
    z, expected = results.embedding("human", "scbert").align(expected, join="inner", axis=0)
    np.testing.assert_allclose(z, expected, atol=1e-4)
    assert z.std().mean() > 1e-3
