import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scsweep.cohort.examples import bundled_pbmc
from scsweep.cohort.readers.h5ad import read_cells, read_counts, read_embeddings, read_outline
from scsweep.errors import DatasetError

COUNTS = np.random.default_rng(0).poisson(1, (30, 8)).astype(np.float32)


def saved(folder, matrix, names="abcdefgh", var=None, **slots):
    data = anndata.AnnData(matrix, var=pd.DataFrame(var, index=list(names)), **slots)
    data.write_h5ad(folder / "x.h5ad")
    return folder / "x.h5ad"


@pytest.mark.parametrize("form", [np.array, np.int16, sparse.csr_matrix, sparse.csc_matrix])
def test_every_storage_gives_the_same_counts(tmp_path, form):
    assert np.array_equal(read_counts(saved(tmp_path, form(COUNTS)), "rna").matrix.toarray(), COUNTS)


def test_counts_are_found_beside_normalised_values(tmp_path):
    found = read_counts(saved(tmp_path, np.log1p(COUNTS), layers={"counts": COUNTS}), "rna")
    assert found.location == "layers/counts"
    assert np.array_equal(found.matrix.toarray(), COUNTS)
    raw = anndata.AnnData(COUNTS, var=pd.DataFrame(index=list("stuvwxyz")))
    found = read_counts(saved(tmp_path, np.log1p(COUNTS[:, :2]), "st", raw=raw), "rna")
    assert (found.location, list(found.features)) == ("raw.X", list("stuvwxyz"))


@pytest.mark.parametrize(("value", "cause"), [(0.5, "fractional"), (-1, "negative"), (np.nan, "missing or infinite")])
def test_one_value_that_is_no_count_is_noticed(tmp_path, value, cause):
    matrix = COUNTS.copy()
    matrix[-1, -1] = value
    with pytest.raises(DatasetError, match=f"x.h5ad holds no raw counts: X has {cause}"):
        read_counts(saved(tmp_path, sparse.csr_matrix(matrix)), "rna")


def test_a_truncated_file_names_itself(tmp_path):
    path = saved(tmp_path, COUNTS)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(DatasetError, match=r"x\.h5ad is truncated"):
        read_outline(path)


def test_genes_peaks_and_antibodies_are_never_mixed(tmp_path):
    kinds = ["Gene Expression"] * 4 + ["Peaks"] * 3 + ["Antibody Capture"]
    path = saved(tmp_path, COUNTS, var={"feature_types": kinds})
    assert read_outline(path)["modalities"] == ["atac", "rna"]
    assert np.array_equal(read_counts(path, "rna").matrix.toarray(), COUNTS[:, :4])
    assert np.array_equal(read_counts(path, "atac").matrix.toarray(), COUNTS[:, 4:7])


@pytest.mark.parametrize(
    ("pattern", "modalities"),
    [
        ("chr1:{0}00-{0}50", ["atac"]),
        ("1_{0}00_{0}50", ["atac"]),
        ("RP11-{0}K2.1", ["rna"]),
        ("{0}", []),
        ("NC-000007.11-{0}00-{0}50", ["atac"]),
        ("HLA-A*01:01:{0}00-{0}50", ["atac"]),
    ],
)
def test_modality_comes_from_feature_names(tmp_path, pattern, modalities):
    assert read_outline(saved(tmp_path, COUNTS, map(pattern.format, range(1, 9))))["modalities"] == modalities


def test_mitochondrial_genes_are_found_by_symbol(tmp_path):
    symbols = ["MT-CO1", "mt-Nd1", "GRCh38_MT-ND2", "MT.ATP6", "MTOR", "MT1A", "DNMT-1", "CD4"]
    path = saved(tmp_path, COUNTS, [f"ENSG{i}" for i in range(8)], {"feature_name": symbols})
    assert list(read_counts(path, "rna").mitochondrial) == [True] * 4 + [False] * 4


def test_missing_labels_stay_missing(tmp_path):
    obs = pd.DataFrame({"t": pd.Categorical(["a", None, ""] * 10)}, index=map(str, range(30)))
    cells = read_cells(saved(tmp_path, COUNTS, obs=obs), label="t", batch=None)
    assert (cells["label"].isna().sum(), cells["batch"].isna().sum()) == (20, 30)


def test_recovered_pbmc_counts_equal_the_reference_copy(shared):
    assert (bundled_pbmc().X != anndata.read_h5ad(shared / "data/rna/pbmc68k_reduced.h5ad").X).nnz == 0


def test_the_oldest_layout_opens_and_its_scaled_values_are_refused(shared):
    path = shared / "data/formats/h5ad/anndata_v0.5.0.h5ad"
    assert "bulk_labels" in read_outline(path)["columns"]
    assert read_embeddings(path, ["X_pca"])["X_pca"].shape == (700, 50)
    with pytest.raises(DatasetError, match=r"X has negative values.*raw.X has fractional"):
        read_counts(path, "rna")


def test_rs_missing_values_are_missing_in_every_kind_of_column(tmp_path):
    obs = pd.DataFrame(index=list(map(str, range(30))))
    obs = obs.assign(factor=pd.Categorical(["a"] * 30), integer=np.int32(1), double=0.5, logical=True, text="x")
    obs["text"] = [f"x{row}" if row else "NA" for row in range(30)]
    path = saved(tmp_path, COUNTS, obs=obs)
    logical = h5py.enum_dtype({"FALSE": 0, "TRUE": 1, "NA": 2}, np.uint8)
    with h5py.File(path, "r+") as file:
        columns = {"factor/codes": np.int32([-(2**31)] + [0] * 29), "logical": np.array([2] + [1] * 29, logical)}
        for name, values in columns.items():
            attributes = dict(file["obs"].pop(name).attrs)
            file["obs"].create_dataset(name, data=values).attrs.update(attributes)
        file["obs/integer"][0] = -(2**31)
        file["obs/double"][0] = np.nan
    cells = read_cells(path, **{name: name for name in obs})
    assert cells.isna().sum().to_dict() == {"cell": 0, **dict.fromkeys(obs, 1)}
    assert list(cells.iloc[1]) == ["1", "a", "1", "0.5", "True", "x1"]


def test_repeated_barcodes_are_numbered_as_anndata_numbers_them(tmp_path):
    with pytest.warns(UserWarning, match="not unique"):
        path = saved(tmp_path, COUNTS, obs=pd.DataFrame(index=list("abcdefghij") * 3))
        data = anndata.read_h5ad(path)
    data.obs_names_make_unique()
    assert list(read_cells(path)["cell"]) == list(data.obs_names)
    assert "20 cells repeat a name" in read_outline(path)["notes"][0]


def test_spike_ins_summaries_and_controls_are_not_genes(tmp_path):
    names = ["ERCC1", "ERCC-00002", "N_unmapped", "__no_feature", "NegPrb3", "CD4_TotalSeqB", "Blank-12", "CD4"]
    assert list(read_counts(saved(tmp_path, COUNTS, names), "rna").features) == ["ERCC1", "CD4"]


def test_a_strange_file_is_its_own_problem(tmp_path):
    path = saved(tmp_path, COUNTS)
    with h5py.File(path, "r+") as file:
        del file["obs/_index"]
    with pytest.raises(DatasetError, match=r"x\.h5ad cannot be read \(KeyError"):
        read_outline(path)
