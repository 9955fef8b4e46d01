"""On a small random encoder, saved by SCimilarity's own class."""

import anndata
import numpy as np
import pytest

from scsweep.methods.external.scimilarity import SCIMILARITY
from tests.environments.rig import assert_ok, in_environment, swept

pytestmark = pytest.mark.environments
# Also leaves what the encoder makes of counts that are aligned and normalised here. The genes are in no sorted order.
WRITE_MODEL = """
import json, sys, anndata, numpy as np, pandas as pd, torch
from pathlib import Path
from scimilarity.nn_models import Encoder
torch.manual_seed(0)
counts = anndata.read_h5ad(sys.argv[1]).to_df().sample(3000, axis=1, random_state=0)
counts.insert(5, "ABSENT", 0)
encoder = Encoder(counts.shape[1], latent_dim=9, hidden_dim=[32, 16]).eval()
encoder.save_state("encoder.ckpt")
Path("gene_order.tsv").write_text("\\n".join(counts.columns))
Path("layer_sizes.json").write_text(json.dumps({key: list(value.shape) for key, value in encoder.state_dict().items()}))
pd.Series(["a type"]).to_csv("label_ints.csv")
expression = np.log1p(counts.div(counts.sum(axis=1), axis=0) * 1e4).to_numpy("float32")
np.save("expected.npy", encoder(torch.tensor(expression)).detach().numpy())
"""


def test_cells_are_normalised_over_the_models_genes_and_encoded(human, mouse, worm, tmp_path):
    (weights := tmp_path / "weights").mkdir()
    in_environment(SCIMILARITY, "python", "-c", WRITE_MODEL, human, cwd=weights)
    results, cells = swept(SCIMILARITY, [human, mouse, worm], tmp_path / "out", weights=weights, hgnc=False)
    assert_ok(cells, "human", "mouse")
    assert cells.loc["human", "note.genes_matched"] == 3000 > cells.loc["mouse", "note.genes_matched"]
    assert cells.loc["worm", "status"] == "failed" and "vocabulary" in cells.loc["worm", "reason"]
    z = results.embedding("human", "scimilarity")
    rows = anndata.read_h5ad(human).obs_names.get_indexer(z.index)
    np.testing.assert_allclose(z, np.load(weights / "expected.npy")[rows], atol=1e-5)
