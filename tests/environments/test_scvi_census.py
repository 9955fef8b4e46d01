"""On a small random model, saved by scvi-tools as the Census model was."""

import anndata
import numpy as np
import pytest

from scsweep.methods.external.scvi_census import SCVI_CENSUS
from tests.environments.rig import assert_ok, in_environment, swept

pytestmark = pytest.mark.environments
# Also leaves what the encoder makes of the file's counts, with no query mapping in between.
WRITE_MODEL = """
import sys, anndata, numpy as np, scvi, torch
scvi.settings.seed = 0
data = anndata.read_h5ad(sys.argv[1])
known = data.to_df().set_axis(data.var["gene_ids"].astype(str), axis=1).sample(400, axis=1, random_state=0)
reference = anndata.AnnData(known.assign(ENSG99999999998=0, ENSG99999999999=0).iloc[:, ::-1].astype("float32"))
reference.obs["batch"] = np.resize(["a", "b", "c"], reference.n_obs)
scvi.model.SCVI.setup_anndata(reference, batch_key="batch")
for name, encoded in [("weights", False), ("batch_aware", True)]:
    model = scvi.model.SCVI(reference, n_layers=2, n_latent=7, gene_likelihood="nb", encode_covariates=encoded)
    model.save(name)
    if not encoded:
        posterior, _ = model.module.eval().z_encoder(torch.tensor(reference.X).log1p())
        np.save("expected.npy", posterior.loc.detach().numpy())
"""


@pytest.fixture(scope="module")
def models(human, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scvi")
    in_environment(SCVI_CENSUS, "python", "-c", WRITE_MODEL, human, cwd=folder)
    return folder


def test_a_cell_is_the_mean_of_its_posterior(models, human, mouse, worm, tmp_path):
    results, cells = swept(SCVI_CENSUS, [human, mouse, worm], tmp_path, weights=models / "weights")
    assert_ok(cells, "human", "mouse")
    assert cells.loc["human", "note.genes_matched"] == 400
    assert cells.loc["worm", "status"] == "failed" and "vocabulary" in cells.loc["worm", "reason"]
    z = results.embedding("human", "scvi-census")
    rows = anndata.read_h5ad(human).obs_names.get_indexer(z.index)
    np.testing.assert_allclose(z, np.load(models / "expected.npy")[rows], atol=1e-5)


def test_an_encoder_that_would_need_training_is_refused(models, human, tmp_path):
    _, cells = swept(SCVI_CENSUS, [human], tmp_path, weights=models / "batch_aware")
    assert "reads the batch" in cells.loc["human", "reason"]
