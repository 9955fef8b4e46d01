"""On a small random checkpoint in the published format."""

import anndata
import numpy as np
import pandas as pd
import pytest

from scsweep.methods.external.cellfm import CELLFM
from scsweep.orchestrator.config.presets import PRESETS
from tests.environments.rig import assert_ok, in_environment, repository, swept, upstream_code

pytestmark = pytest.mark.environments
ORIGINAL = "https://github.com/biomed-AI/CellFM/archive/e303d99f87b6ace93f2147280c25239ec04b1b98.tar.gz"
WRITE = """
import sys, anndata, mindspore, numpy as np, pandas as pd, torch
sys.path.insert(0, sys.argv[1])
from layers.utils import Config_80M
from model import Cell_FM
config = Config_80M()
config.enc_dims, config.enc_num_heads, config.ecs, config.ecs_threshold = 64, 2, True, 0.8
torch.manual_seed(0)
net = Cell_FM(27855, config).net
torch.nn.init.normal_(net.gene_emb)
torch.nn.init.normal_(net.value_enc.value_enc.table.weight, std=5)
def spelled(name):
    return name.replace(".weight", ".gamma").replace(".bias", ".beta") if "post_norm" in name else name
state = {spelled(name): value.numpy() for name, value in net.state_dict().items() if name not in sys.argv[2:]}
state["moment1.cls_token"] = state["cls_token"]
mindspore.save_checkpoint([{"name": k, "data": mindspore.Tensor(v)} for k, v in state.items()], "CellFM_80M_weight")
"""
# Upstream's own loader, and one cell at a time with no padding.
DIRECT = """
import sys, anndata, numpy as np, pandas as pd, torch
sys.path.insert(0, sys.argv[1])
from layers.utils import Config_80M
from model import Cell_FM
config = Config_80M()
config.enc_dims, config.enc_num_heads, config.ecs, config.ecs_threshold = 64, 2, True, 0.8
model = Cell_FM(27855, config, "CellFM_80M_weight.ckpt").load_model(weight=True, moment=False)[0].eval()
vocabulary = pd.read_csv(sys.argv[1] + "/csv/expand_gene_info.csv", index_col=0).index
token = {gene.upper(): number + 1 for number, gene in enumerate(vocabulary)}
rows = []
for _, cell in anndata.read_h5ad(sys.argv[2]).to_df().rename(columns=str.upper).iterrows():
    cell = (cell / max(1, cell.sum() / 1e5)).round()
    cell = cell[(cell > 0) & cell.index.isin(token)]
    values = torch.tensor(np.log1p(cell.to_numpy() / cell.sum() * 1e4)).float()[None]
    states, _ = model.net.encode(values, torch.tensor([[*map(token.get, cell.index)]]), None, torch.ones_like(values))
    rows.append(states[0, 3:].mean(0).detach().numpy())
np.save("expected.npy", rows)
"""
# The network and the loading of the authors' integration tutorial, on six cells.
IN_MINDSPORE = """
import sys, anndata, mindspore as ms, numpy as np, pandas as pd
sys.path[:0] = [sys.argv[1], sys.argv[1] + "/tutorials/BatchIntegration"]
ms.common.api.ms_function = ms.jit  # Its name in the release that they used.
from config import Config
from finetune_intergration_model import Backbone
config = Config()
config.enc_dims, config.enc_num_heads, config.enc_nlayers, config.recompute = 64, 2, 2, False
backbone = Backbone(27855, config).set_train(False)
assert not ms.load_param_into_net(backbone, ms.load_checkpoint("CellFM_80M_weight.ckpt"))[0]
vocabulary = pd.read_csv(sys.argv[1] + "/csv/expand_gene_info.csv", index_col=0).index
token = {gene.upper(): number + 1 for number, gene in enumerate(vocabulary)}
rows = []
for _, cell in anndata.read_h5ad(sys.argv[2])[:6].to_df().rename(columns=str.upper).iterrows():
    cell = (cell / max(1, cell.sum() / 1e5)).round()
    cell = cell[(cell > 0) & cell.index.isin(token)]
    values = ms.Tensor(np.log1p(cell.to_numpy() / cell.sum() * 1e4)[None], ms.float32)
    genes = ms.Tensor([[*map(token.get, cell.index)]], ms.int32)
    rows.append(backbone(values, genes, ms.ops.ones((1, len(cell) + 1))).asnumpy()[0, 0])
np.save("expected.npy", rows)
"""


@pytest.fixture(scope="module")
def narrow(human, tmp_path_factory):
    """Too few genes for a draw among them, and some cells deep enough to be scaled down."""
    data = anndata.read_h5ad(human)[:, :2000].copy()
    data.X = data.X * 101
    assert data.X.sum(1).max() > 100_000
    data.write_h5ad(path := tmp_path_factory.mktemp("narrow") / "narrow.h5ad")
    return path


def test_a_cell_is_the_cls_state_of_the_mindspore_original(narrow, tmp_path):
    code = upstream_code(CELLFM)
    in_environment(CELLFM, "python", "-B", "-c", WRITE, code, cwd=tmp_path)
    original = repository("cellfm-original", ORIGINAL)
    in_environment(CELLFM, "python", "-B", "-c", IN_MINDSPORE, original, narrow, cwd=tmp_path)
    expected = pd.DataFrame(np.load(tmp_path / "expected.npy"), anndata.read_h5ad(narrow).obs_names[:6])
    errors = {}
    for name, settings in {"default": {}, "port": {"network": "port"}}.items():
        results, _ = swept(CELLFM, [narrow], tmp_path / name, weights=tmp_path, code=code, hgnc=False, **settings)
        errors[name] = np.abs(results.embedding("narrow", "cellfm").loc[expected.index].to_numpy() - expected).max(
            axis=None
        )
    assert errors["default"] < 1e-4 and errors["port"] > 1e-2, errors


def test_scfoundrys_recipe_is_the_ports_mean_state_of_the_genes(human, narrow, mouse, worm, tmp_path):
    code, data = upstream_code(CELLFM), anndata.read_h5ad(narrow)
    in_environment(CELLFM, "python", "-B", "-c", WRITE, code, cwd=tmp_path)
    options = {"weights": tmp_path, "code": code, "hgnc": False} | PRESETS["scfoundry"].settings["cellfm"]
    results, cells = swept(CELLFM, [human, narrow, mouse, worm], tmp_path / "out", **options)
    assert_ok(cells, "human", "narrow", "mouse")
    assert (cells.loc[["human", "mouse"], "note.genes_matched"] > 10_000).all()
    assert cells.loc["worm", "status"] == "failed" and "vocabulary" in cells.loc["worm", "reason"]
    in_environment(CELLFM, "python", "-B", "-c", DIRECT, code, narrow, cwd=tmp_path)
    z = results.embedding("narrow", "cellfm")
    np.testing.assert_allclose(z, np.load(tmp_path / "expected.npy")[data.obs_names.get_indexer(z.index)], atol=1e-4)
    again, _ = swept(CELLFM, [human], tmp_path / "again", **options)
    np.testing.assert_array_equal(again.embedding("human", "cellfm"), results.embedding("human", "cellfm"))


def test_a_missing_parameter_is_an_error(mouse, tmp_path):
    code = upstream_code(CELLFM)
    in_environment(CELLFM, "python", "-B", "-c", WRITE, code, "ST_emb", cwd=tmp_path)
    _, cells = swept(CELLFM, [mouse], tmp_path / "out", weights=tmp_path, code=code)
    assert "such as ST_emb" in cells.loc["mouse", "reason"]
