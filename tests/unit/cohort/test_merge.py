"""Joining samples."""

import numpy as np
import pytest
from scipy import sparse

from scsweep.errors import DatasetError
from tests.helpers import read, read_one, tar_of, triplet, written
from tests.unit.cohort.samples import same, sample

pytestmark = pytest.mark.filterwarnings("ignore")


def test_samples_join_on_ids_with_unique_barcodes_and_a_batch(tmp_path):
    first, second = sample(0), sample(1)
    shuffled = second[:, [7, 5, 4, 3, 2, 1, 0]].copy()
    shuffled.var["gene_ids"] += ".12"
    inner = {
        "GSM1_a.tar.gz": tar_of(triplet(first, "filtered_feature_bc_matrix/"), "w:gz"),
        **triplet(shuffled, "GSM2_b_"),
    }
    data = read_one(written(tmp_path, {"GSE1_RAW.tar": tar_of(inner)}) / "GSE1_RAW.tar")
    assert same(data.X, sparse.vstack([first.X, second.X]).tocsr()[:, [0, 1, 2, 3, 4, 5, 7]])
    assert list(data.obs["batch"]) == ["GSM1_a"] * 30 + ["GSM2_b"] * 30
    assert list(data.obs_names[[0, 30]]) == [f"{name}_{first.obs_names[0]}" for name in ("GSM1_a", "GSM2_b")]
    assert same(read_one(tmp_path / "GSE1_RAW.tar", files="gsm2*").X, shuffled.X)


def test_samples_that_cannot_be_joined_are_refused(tmp_path):
    mouse = sample(1)
    mouse.var["gene_ids"] = mouse.var["gene_ids"].str.replace("ENSG", "ENSMUSG")
    with pytest.raises(DatasetError, match="share only 0 of 8 features"):
        read(written(tmp_path / "species", triplet(sample(), "a/") | triplet(mouse, "b/")))
    with pytest.raises(DatasetError, match="a and copy hold the same cells"):
        read(written(tmp_path / "twice", triplet(sample(), "a/") | triplet(sample(), "copy/")))


def peaks(seed, regions, prefix):
    files = triplet(sample(seed)[:, : len(regions)], prefix, "")
    del files[f"{prefix}features.tsv"]
    return files | {f"{prefix}peaks.bed": "".join("\t".join(map(str, region)) + "\n" for region in regions).encode()}


def test_different_peak_sets_get_their_common_regions(tmp_path):
    files = peaks(0, [("chr1", 100, 200), ("chr1", 250, 300), ("chr1", 900, 950), ("chr2", 100, 200)], "a_")
    data = read_one(written(tmp_path / "near", files | peaks(1, [("chr2", 150, 220), ("chr1", 180, 260)], "b_")))
    a, b = sample(0).X.toarray(), sample(1).X.toarray()
    assert list(data.var_names) == ["chr1:100-300", "chr2:100-220"]
    assert same(data.X, np.vstack([np.column_stack([a[:, 0] + a[:, 1], a[:, 3]]), b[:, [1, 0]]]))
    with pytest.raises(DatasetError, match="only 0 of 2 peaks in common"):
        read(written(tmp_path / "far", files | peaks(1, [("chr3", 150, 220), ("chr4", 180, 260)], "b_")))
