"""On real SnapATAC2."""

import pytest

import scsweep
from benchmarks.integration import difference_from_package

pytestmark = pytest.mark.environments


def test_it_equals_its_package(shared, tmp_path):
    path = shared / "data/atac/corces_leukemia_6types.h5ad"
    assert difference_from_package("snapatac2", path, tmp_path, epochs=0) < 1e-3


def test_it_keeps_types_as_lsi_does(shared, tmp_path):
    path = shared / "data/atac/buenrostro_bm0828.h5ad"
    options = {"suites": ["score"], "controls": False, "workers": 0, "tracking": False}
    ranks = scsweep.run(path, ["lsi", "snapatac2"], out=tmp_path, **options).rank().set_index("method")
    assert ranks.at["snapatac2", "width"] == 30
    assert ranks.at["snapatac2", "biology"] > ranks.at["lsi", "biology"] - 0.1
