"""A short training of the neural integration methods. benchmarks/integration.py has the full one."""

import pytest

from benchmarks.integration import PANCREAS, mixing, sampled


@pytest.mark.long
def test_they_mix_real_batches_and_keep_types(shared, tmp_path):
    pancreas = sampled(shared / f"data/rna/{PANCREAS}.h5ad", 300, tmp_path)
    scores = mixing(["sysvi", "drvi"], pancreas, tmp_path / "out", n_latent=10, epochs=60, **{"sysvi.epochs": 200})
    gains = scores.drop("pca") - scores.loc["pca"]
    assert (gains["label_mixing"] > 0.1).all(), scores.to_string()
    assert (gains["knn_accuracy"] > -0.1).all(), scores.to_string()
