"""On a small random checkpoint in the published format."""

import anndata
import numpy as np
import pandas as pd
import pytest

from scsweep.methods.external.sccello import SCCELLO
from tests.environments.rig import assert_ok, in_environment, swept, upstream_code

pytestmark = pytest.mark.environments
# It also embeds six cells by a plain ranking, through the whole pretraining model.
WRITE = """
import sys, anndata, numpy as np, pandas as pd, torch
sys.path.insert(0, sys.argv[1])
from sccello.src.utils.data_loading import get_prestored_data
from sccello.src import cell_ontology, model_prototype_contrastive as upstream
from transformers import BertConfig
# The ontology's tables serve only the training losses.
cell_ontology.get_forbidden_cell_type_contrast = lambda _: np.zeros((2, 2))
cell_ontology.get_hierarchy_cell_type_contrast = lambda _: [np.zeros((2, 2))]
config = BertConfig.from_json_file(sys.argv[1] + "/sccello/configs/pretrain/sccello_bert_model.json")
config.update(dict(hidden_size=16, intermediate_size=32, num_hidden_layers=2, max_position_embeddings=256,
                   initializer_range=0.3, tau=0.1, data_branch="frac100", total_logging_steps=1))
torch.manual_seed(0)
model = upstream.PrototypeContrastiveForMaskedLM(config).eval()
state = {name: value for name, value in model.state_dict().items() if name not in sys.argv[3:]}
model.save_pretrained(".", state_dict=state, safe_serialization=False)

token, median = get_prestored_data("token_dictionary_pkl"), pd.Series(get_prestored_data("gene_median_dictionary_pkl"))
names = get_prestored_data("vocab_id2name_csv").dropna()
by_name = dict(zip(names["name"].str.upper(), names["id"]))
data = anndata.read_h5ad(sys.argv[2])
ids = [id if id in median else by_name.get(name.upper()) for name, id in data.var["gene_ids"].items()]
table = data[:6].to_df().set_axis(ids, axis=1)
table = table.loc[:, table.columns.isin(median.index) & ~table.columns.duplicated()]
ranks = [[token["<cls>"], *map(token.get, (cell / median).nlargest(255).index)] for _, cell in table.iterrows()]
with torch.no_grad():
    np.save("../expected.npy", model(torch.tensor(ranks), output_hidden_states=True).logits[:, -1])
"""


def test_a_cell_is_the_cls_state_of_its_ranked_genes(human, mouse, worm, tmp_path):
    code, weights = upstream_code(SCCELLO), tmp_path / "weights"
    weights.mkdir()
    in_environment(SCCELLO, "python", "-B", "-c", WRITE, code, human, cwd=weights)
    results, cells = swept(SCCELLO, [human, mouse, worm], tmp_path / "out", weights=weights, code=code, hgnc=False)
    assert_ok(cells, "human", "mouse")
    assert (cells.loc[["human", "mouse"], "note.genes_matched"] > 10_000).all()
    assert cells.loc["worm", "status"] == "failed" and "vocabulary" in cells.loc["worm", "reason"]
    expected = pd.DataFrame(np.load(tmp_path / "expected.npy"), anndata.read_h5ad(human).obs_names[:6])
    z, expected = results.embedding("human", "sccello").align(expected, join="inner", axis=0)
    np.testing.assert_allclose(z, expected, atol=1e-4)
    assert z.std().mean() > 1e-3


def test_a_missing_parameter_is_an_error(human, tmp_path):
    code, weights = upstream_code(SCCELLO), tmp_path / "weights"
    weights.mkdir()
    in_environment(
        SCCELLO, "python", "-B", "-c", WRITE, code, human, "bert.encoder.layer.1.output.dense.weight", cwd=weights
    )
    _, cells = swept(SCCELLO, [human], tmp_path / "out", weights=weights, code=code)
    assert "lacks 1 of the model's parameters" in cells.loc["human", "reason"]
