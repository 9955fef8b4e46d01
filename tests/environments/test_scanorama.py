"""On real Scanorama."""

import anndata
import pytest

from benchmarks.integration import PANCREAS, difference_from_package, mixing, sampled

pytestmark = pytest.mark.environments


@pytest.fixture(scope="module")
def pancreas(shared, tmp_path_factory):
    return sampled(shared / f"data/rna/{PANCREAS}.h5ad", 400, tmp_path_factory.mktemp("pancreas"))


def test_it_equals_its_package(pancreas, tmp_path):
    assert difference_from_package("scanorama", pancreas, tmp_path, epochs=0) < 1e-3


def test_it_mixes_batches_and_keeps_types_even_beside_a_batch_of_one_cell(pancreas, tmp_path):
    file = anndata.read_h5ad(pancreas)
    file.obs["batch"] = ["alone", *file.obs["batch"].iloc[1:]]
    file.write_h5ad(tmp_path / "x.h5ad")
    scores = mixing(["scanorama"], tmp_path / "x.h5ad", tmp_path / "out")
    gain = scores.loc["scanorama"] - scores.loc["pca"]
    assert scores.at["scanorama", "width"] == 100
    assert gain["label_mixing"] > 0.1
    assert gain["knn_accuracy"] > -0.05
