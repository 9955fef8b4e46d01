"""On real Seurat."""

import anndata
import pytest
from sklearn.metrics import silhouette_score

import scsweep
from tests.environments.rig import assert_ok

pytestmark = pytest.mark.environments


def test_both_integrations_mix_batches_and_keep_types(shared, mouse, tmp_path):
    path, options = shared / "data/rna/cellbench_3lines_2protocols.h5ad", {"suites": ["geometry"], "controls": False}
    results = scsweep.run([path, mouse], ["seurat", "pca"], out=tmp_path, settings={"n_latent": 30}, **options)
    obs, plain = anndata.read_h5ad(path).obs, results.embedding(path.stem, "pca")
    for name in ("seurat-cca", "seurat-rpca"):
        cells = results.cells().query("method == @name").set_index("dataset")
        assert_ok(cells, path.stem)
        assert cells.loc["mouse", "reason"] == f"{name} needs two batches"
        z = results.embedding(path.stem, name)
        types, batches = obs.loc[z.index, "cell_type"], obs.loc[z.index, "batch"]
        assert z.shape[1] == 30 and silhouette_score(z, types) > silhouette_score(plain, types)
        assert silhouette_score(z, batches) < silhouette_score(plain, batches) / 2
