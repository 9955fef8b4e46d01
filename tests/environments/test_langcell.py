"""On a small random checkpoint in the published format."""

import anndata
import numpy as np
import pandas as pd
import pytest

from scsweep.methods.external.langcell import LANGCELL
from tests.environments.rig import assert_ok, in_environment, swept, upstream_code

pytestmark = pytest.mark.environments
# It also embeds six cells by a plain ranking, with none of upstream's code.
WRITE = """
import sys, anndata, numpy as np, pandas as pd, torch
from transformers import BertConfig, BertModel
token, median, by_name = (pd.read_pickle(f"{sys.argv[1]}/geneformer_001/geneformer/{name}.pkl")
                          for name in ("token_dictionary", "gene_median_dictionary", "gene_name_id_dict"))
torch.manual_seed(0)
model = BertModel(BertConfig(vocab_size=len(token) + 1, hidden_size=16, intermediate_size=32, num_hidden_layers=1,
                             num_attention_heads=1, max_position_embeddings=2048, initializer_range=0.5)).eval()
state = {name: value for name, value in model.state_dict().items() if name not in sys.argv[3:]}
model.save_pretrained("cell_bert", state_dict=state, safe_serialization=False)
projection = torch.nn.Linear(16, 8)
torch.save(projection.state_dict(), "cell_proj.bin")

data, median = anndata.read_h5ad(sys.argv[2]), pd.Series(median)
own = set(data.var["gene_ids"])
by_name = {str(name).upper(): id for name, id in by_name.items() if id not in own}
ids = [id if id in median else by_name.get(name.upper()) for name, id in data.var["gene_ids"].items()]
table = data[:6].to_df().set_axis(ids, axis=1)
table = table.loc[:, table.columns.isin(median.index) & ~table.columns.duplicated()]
rows = []
for _, cell in table.iterrows():
    ranks = [len(token), *map(token.get, (cell[cell > 0] / median).dropna().nlargest(2047).index)]
    z = projection(model(torch.tensor([ranks])).last_hidden_state[0, 0]).detach().numpy()
    rows.append(z / np.linalg.norm(z))
np.save("../expected.npy", rows)
"""


def test_a_cell_is_the_projected_cls_state_of_its_ranked_genes(human, mouse, worm, tmp_path):
    code, weights = upstream_code(LANGCELL), tmp_path / "weights"
    weights.mkdir()
    in_environment(LANGCELL, "python", "-B", "-c", WRITE, code, human, cwd=weights)
    results, cells = swept(LANGCELL, [human, mouse, worm], tmp_path / "out", weights=weights, code=code, hgnc=False)
    assert_ok(cells, "human", "mouse")
    assert (cells.loc[["human", "mouse"], "note.genes_matched"] > 10_000).all()
    assert cells.loc["worm", "status"] == "failed" and "vocabulary" in cells.loc["worm", "reason"]
    expected = pd.DataFrame(np.load(tmp_path / "expected.npy"), anndata.read_h5ad(human).obs_names[:6])
    z, expected = results.embedding("human", "langcell").align(expected, join="inner", axis=0)
    np.testing.assert_allclose(z, expected, atol=1e-4)
    assert z.std().mean() > 1e-3


def test_a_missing_parameter_is_an_error(human, tmp_path):
    code, weights = upstream_code(LANGCELL), tmp_path / "weights"
    weights.mkdir()
    in_environment(
        LANGCELL, "python", "-B", "-c", WRITE, code, human, "encoder.layer.0.output.dense.weight", cwd=weights
    )
    _, cells = swept(LANGCELL, [human], tmp_path / "out", weights=weights, code=code)
    assert "lacks 1 of the model's parameters" in cells.loc["human", "reason"]
