"""On a small random checkpoint in the published format."""

import anndata
import numpy as np
import pandas as pd
import pytest

from scsweep.methods.external.scprint import SCPRINT
from tests.environments.rig import assert_ok, in_environment, swept

pytestmark = pytest.mark.environments
# The vocabulary is too small for a draw, so it also embeds the cells by a plain pass over all the human genes.
WRITE = """
import os, sys
os.environ.update(LAMIN_SETTINGS_DIR=os.getcwd(), LAMIN_CACHE_DIR=os.getcwd())
import anndata, lightning, numpy as np, torch
from scprint import scPrint
data = anndata.read_h5ad(sys.argv[1])
table = data.to_df().set_axis(data.var["gene_ids"].astype(str), axis=1)
human = sorted([*table.columns[::50], "ENSG00000000000"])
genes = [f"ENSMUSG{number:011}" for number in range(20)] + human
classes = {"sex_ontology_term_id": 2, "cell_type_ontology_term_id": 3}
torch.manual_seed(0)
model = scPrint(genes, ["NCBITaxon:10090", "NCBITaxon:9606"], d_model=32, nhead=2, nlayers=2, transformer="normal",
                gene_pos_enc=list(range(len(genes))), normalization="log", classes=classes, num_batch_labels=2).eval()
for name, value in model.named_parameters():
    if value.ndim == 2:
        torch.nn.init.normal_(value, std=0.3)
declared = {**model.hparams, "transformer": "flash", "precpt_gene_emb": "absent.parquet", "prenorm": True}
torch.save({"state_dict": model.state_dict(), "hyper_parameters": declared,
            "pytorch-lightning_version": lightning.__version__}, "medium-v1.5.ckpt")
x = torch.tensor(table.reindex(columns=human, fill_value=0).to_numpy()).float()
with torch.no_grad():
    output = model(torch.arange(20, len(genes)).expand(len(x), -1), x, req_depth=torch.tensor(table.sum(axis=1).values))
# After the tokens for depth, the whole cell, and sex.
np.save("expected.npy", output["cell_embs"][:, 3])
"""


def test_a_cell_is_its_cell_type_token(human, mouse, worm, tmp_path):
    in_environment(SCPRINT, "python", "-c", WRITE, human, cwd=tmp_path)
    results, cells = swept(SCPRINT, [human, mouse, worm], tmp_path / "out", weights=tmp_path)
    assert_ok(cells, "human", "mouse")
    assert cells.loc["human", "note.genes_matched"] == 302
    assert cells.loc["worm", "status"] == "failed" and "vocabulary" in cells.loc["worm", "reason"]
    expected = pd.DataFrame(np.load(tmp_path / "expected.npy"), anndata.read_h5ad(human).obs_names)
    z = results.embedding("human", "scprint")
    np.testing.assert_allclose(z, expected.loc[z.index], atol=1e-4)
    assert z.std().mean() > 1e-3
