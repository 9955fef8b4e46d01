"""Small forms of benchmarks/integration.py. The programs' are in tests/environments."""

import anndata
import pytest

import scsweep
from benchmarks.integration import PANCREAS, difference_from_package, mixing, sampled

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def pancreas(shared, tmp_path_factory):
    return sampled(shared / f"data/rna/{PANCREAS}.h5ad", 300, tmp_path_factory.mktemp("pancreas"))


@pytest.mark.parametrize("name", ["combat", "sysvi", "drvi"])
def test_it_equals_its_package(name, pancreas, tmp_path):
    assert difference_from_package(name, pancreas, tmp_path, epochs=1) < 1e-3


def test_combat_mixes_real_batches_and_keeps_types(pancreas, tmp_path):
    scores = mixing(["combat"], pancreas, tmp_path)
    gain = scores.loc["combat"] - scores.loc["pca"]
    assert gain["label_mixing"] > 0.1
    assert gain["knn_accuracy"] > -0.05


def test_a_batch_of_one_cell_skips_combat_with_the_reason(data, tmp_path):
    file = anndata.read_h5ad(data / "a.h5ad")
    file.obs["batch"] = ["alone", *["rest"] * 79]
    file.write_h5ad(tmp_path / "x.h5ad")
    options = {"suites": ["held_out"], "controls": False, "workers": 0, "tracking": False}
    (run,) = scsweep.run(tmp_path / "x.h5ad", ["combat"], out=tmp_path / "out", **options).cells().itertuples()
    assert (run.status, run.reason) == ("skipped", "combat needs two cells in every batch, and 1 batch(es) have one")
