"""Formats that hold a whole sample in one file."""

import gzip

import numpy as np
import pytest
import zarr

from scsweep.checking import check_sources
from scsweep.cohort import load
from scsweep.cohort.readers.h5ad import Parts, find_counts, read_embeddings, read_obs
from scsweep.errors import DatasetError
from tests.helpers import read, triplet, written
from tests.unit.cohort.samples import same, sample

pytestmark = pytest.mark.filterwarnings("ignore")


def test_zarr_gzipped_h5ad_and_a_process_of_its_own(tmp_path, monkeypatch):
    data = sample()
    data.obs["cell_type"], data.obsm["X_z"], data.layers["umis"] = "T", np.ones((30, 2)), data.X
    data.X = data.X.log1p()
    data.write_zarr(tmp_path / "x.zarr")
    data.write_h5ad(tmp_path / "x.h5ad")
    (tmp_path / "x.h5ad.gz").write_bytes(gzip.compress((tmp_path / "x.h5ad").read_bytes()))
    for name in ("x.zarr", "x.h5ad.gz"):
        found = read(tmp_path / name)["x"]
        assert same(found.X, sample().X)
        assert (set(found.obs["cell_type"]), list(found.obsm)) == ({"T"}, ["X_z"])
        monkeypatch.setattr(load, "_IN_OWN_PROCESS_ABOVE", 0)
    (tmp_path / "cut.loom").write_bytes((tmp_path / "x.h5ad").read_bytes()[:999])
    with pytest.raises(DatasetError, match=r"^cut\.loom is truncated"):
        read(tmp_path / "cut.loom")


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_anndatas_layout_for_any_name(tmp_path, suffix):
    data = sample()
    data.obs["cell_type"], data.obs["CD4/CD8"] = "T", 2.0
    data.layers["scaled"], data.layers["umis/cell"] = data.X * 0.3, data.X
    data.X = data.X.log1p()
    for number in range(12):
        data.obsm[f"X_{number}"] = np.full((30, 2), number)
    path = tmp_path / f"x.{suffix}"
    getattr(data, f"write_{suffix}")(path, compat="0.14")
    source = path if suffix == "h5ad" else Parts("x", zarr.open_group(path, mode="r"))
    assert same(find_counts(source)[0], sample().X)
    assert set(read_obs(source)["CD4/CD8"]) == {2.0}
    assert {name: z[0, 0] for name, z in read_embeddings(source, None).items()} == {f"X_{n}": n for n in range(12)}
    assert check_sources([str(path)], {}, {})[0]["cells"] == 30


def test_a_multiome_gives_two_datasets_and_antibodies_are_counted(tmp_path):
    data = sample()
    data.var["feature_types"] = ["Gene Expression"] * 4 + ["Peaks"] * 3 + ["Antibody Capture"]
    data.write_h5ad(tmp_path / "x.h5ad")
    for source in (written(tmp_path / "x", triplet(data)), tmp_path / "x.h5ad"):
        found = [
            [one[key] for key in ("dataset", "features", "other_features")]
            for one in check_sources([str(source)], {}, {})
        ]
        assert found == [["x_atac", 3, 1], ["x_rna", 4, 1]]
    (one,) = check_sources([str(written(tmp_path / "genes", triplet(sample())))], {"modality": "atac"}, {})
    assert (one["modality"], one["notes"]) == ("rna", ["it is listed as ATAC, but its features are RNA"])
