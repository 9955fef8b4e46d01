"""MatrixMarket files and their lists."""

import gzip

import pytest
from scipy import sparse

from scsweep.checking import check_sources
from scsweep.errors import DatasetError
from tests.helpers import read, read_one, triplet, written
from tests.unit.cohort.samples import same, sample

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("columns", [1, 2, 3])
def test_prefixed_gzipped_genes_files_of_any_width(tmp_path, columns):
    data = read_one(written(tmp_path, triplet(sample(), "GSM1_a_", features="genes.tsv", columns=columns)))
    assert same(data.X, sample().X)
    assert list(data.var_names[3:6]) == ["MT-CO1", "TBCE", "TBCE-1"]


def test_one_features_file_serves_all_samples_if_it_fits(tmp_path):
    files = triplet(sample(0), "GSM1_a-") | triplet(sample(1, 20), "GSM2_b-")
    files["GSE1_features.tsv.gz"] = files.pop("GSM1_a-features.tsv.gz")
    del files["GSM2_b-features.tsv.gz"]
    assert same(read_one(written(tmp_path, files)).X, sparse.vstack([sample(0).X, sample(1, 20).X]))
    (tmp_path / "GSE1_features.tsv.gz").write_bytes(gzip.compress(b"A\nB\n"))
    with pytest.raises(DatasetError, match=r"needs its features file, but GSE1_features.tsv.gz has another length"):
        read(tmp_path)


def test_cell_rangers_raw_and_filtered_outputs_are_one_sample(tmp_path):
    cells = sample(n=40)
    cells.X *= 50
    droplets = sample(n=2000)
    droplets.X = sparse.vstack([cells.X, sparse.eye(1960, 8)], "csr")
    files = triplet(droplets, "outs/raw_feature_bc_matrix/") | triplet(cells[:35], "outs/filtered_feature_bc_matrix/")
    assert same(read_one(written(tmp_path, files | {"outs/metrics_summary.csv": b"a,b,c\n1,2,3"})).X, cells.X[:35])
    (raw,) = check_sources([str(tmp_path / "outs/raw_feature_bc_matrix")], {}, {})
    assert (raw["cells"], raw["empty_droplets"]) == (40, 1960)
