"""Joining samples."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scsweep.errors import DatasetError
from tests.helpers import read, read_one, tar_of, triplet, written
from tests.unit.cohort.samples import GENES, advised_patterns, cells, csv_of, same, sample, table_of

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


def test_symbols_that_r_has_rewritten_still_match(tmp_path):
    first = table_of(cells(0)).set_axis([*GENES[:196], "HLA-A", "7SK", "TBCE", "TBCE"], axis=1)
    second = table_of(cells(1)).set_axis([*GENES[:196], "HLA.A", "X7SK", "TBCE", "TBCE.1"], axis=1)
    data = read_one(written(tmp_path, {"a.csv": first.T.to_csv().encode(), "b.csv": second.to_csv().encode()}))
    assert same(data.X, np.vstack([first, second]))
    assert list(data.var_names[196:198]) == ["HLA-A", "7SK"]


def test_names_made_of_an_id_and_a_symbol_match_by_the_id(tmp_path):
    second = cells(1)
    second.var_names = second.var["gene_ids"] + ".3_" + second.var_names
    data = read_one(written(tmp_path, triplet(cells(0), "a_") | {"b.csv": csv_of(second)}))
    assert same(data.X, sparse.vstack([cells(0).X, second.X]))


def as_mouse(data):
    data.var["gene_ids"] = data.var["gene_ids"].str.replace("ENSG", "ENSMUSG")
    return data


def test_species_are_never_joined_and_the_advice_gives_each(tmp_path):
    human = triplet(cells(0), "s1_") | triplet(cells(1), "s10_")
    written(tmp_path, human | triplet(as_mouse(cells(2)), "s2_"))
    with pytest.raises(DatasetError, match="different species") as refusal:
        read(tmp_path)
    first, second = (read_one(tmp_path, files=pattern) for pattern in advised_patterns(refusal.value))
    assert (first.n_obs, set(first.obs["batch"])) == (60, {"s1", "s10"})
    assert same(second.X, cells(2).X)


def test_a_table_of_symbols_does_not_bridge_two_species(tmp_path):
    files = triplet(cells(0), "a_") | {"b.csv": csv_of(cells(1))} | triplet(as_mouse(cells(2)), "c_")
    with pytest.raises(DatasetError, match="different species"):
        read(written(tmp_path, files))


@pytest.mark.parametrize("depths", [(0.05, 0.05, 0.05), (0.02, 0.02), (0.01, 1)])
def test_an_undetected_gene_is_a_zero(tmp_path, depths):
    parts = [cells(seed, depth=depth) for seed, depth in enumerate(depths)]
    files = {f"{i}.csv": csv_of(part[:, part.X.getnnz(axis=0) > 0]) for i, part in enumerate(parts)}
    data = read_one(written(tmp_path, files))
    whole = pd.concat(map(table_of, parts))
    assert set(data.var_names) == set(whole.columns[whole.any()])
    assert same(data.X, whole[data.var_names].to_numpy())


@pytest.mark.parametrize("depth", [0.05, 20])
def test_a_gene_outside_a_panel_is_not(tmp_path, depth):
    first, second = cells(0, depth=depth)[:, :170], cells(1, depth=depth)[:, 30:]
    data = read_one(written(tmp_path, {"a.csv": csv_of(first), "b.csv": csv_of(second)}))
    assert list(data.var_names) == GENES[30:170]


def test_a_small_panel_does_not_cut_the_other_samples_down(tmp_path):
    with pytest.raises(DatasetError, match="share only 40 of 200 features") as refusal:
        read(written(tmp_path, triplet(cells(0), "whole_") | triplet(cells(1)[:, :40], "panel_")))
    assert [read_one(tmp_path, files=pattern).n_vars for pattern in advised_patterns(refusal.value)] == [200, 40]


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


@pytest.mark.parametrize("contig", ["1", "X1"])
def test_a_contig_is_one_with_or_without_chr(tmp_path, contig):
    files = peaks(0, [("chr1", 100, 200), ("chrX", 100, 200)], "a_")
    files |= peaks(1, [(contig, 150, 220), ("X", 150, 220)], "b_")
    assert list(read_one(written(tmp_path, files)).var_names) == ["chr1:100-220", "chrX:100-220"]
