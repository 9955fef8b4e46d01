"""Real files of every format, beside scanpy's and pandas' own readers."""

import tarfile

import anndata
import h5py
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

from scsweep.checking import check_sources
from scsweep.cohort import features
from tests.helpers import read, read_one
from tests.unit.cohort.samples import same

pytestmark = pytest.mark.filterwarnings("ignore")


def by_pandas(separator, *, transpose):
    def reader(path):
        frame = pd.read_csv(path, sep=separator, index_col=0)
        return anndata.AnnData(frame.to_numpy().T if transpose else frame.to_numpy())

    return reader


@pytest.mark.parametrize(
    ("name", "reader", "twin"),
    [
        ("10x_h5/atac_10k_pbmc_ATACv2_f_bc_ex.h5", lambda path: sc.read_10x_h5(path, gex_only=False), None),
        ("10x_h5/multiome_pbmc_granulocyte_ff_bc_ex.h5", sc.read_10x_h5, None),
        ("10x_h5/v2_filtered_gene_bc_matrices_h5.h5", sc.read_10x_h5, None),
        ("10x_h5/v3_1K_pbmc_citeseq.h5", sc.read_10x_h5, None),
        ("10x_h5/v3_filtered_feature_bc_matrix.h5", sc.read_10x_mtx, "10x_mtx_v3"),
        ("10x_mtx_v2", sc.read_10x_mtx, None),
        ("10x_mtx_v2_seurat", sc.read_10x_mtx, None),
        ("10x_mtx_v3", sc.read_10x_mtx, None),
        ("10x_mtx_v3/matrix.mtx.gz", sc.read_10x_mtx, "10x_mtx_v3"),
        ("geo_prefixed_renamed", sc.read_10x_mtx, "10x_mtx_v3"),
        ("10x_mtx_v3_uncompressed", by_pandas(",", transpose=False), "dense/test_small.csv"),
        ("archives/test_10X.zip", by_pandas(",", transpose=False), "dense/test_small.csv"),
        ("dense/test_small.csv", by_pandas(",", transpose=False), None),
        ("dense/test_small.tsv", by_pandas("\t", transpose=False), None),
        ("dense/test_small_duplicate_gene_names.csv", by_pandas(",", transpose=False), None),
        ("dense/pbmc_raw.txt", by_pandas("\t", transpose=True), None),
        ("dense/sc_dropseq.count.csv.gz", by_pandas(",", transpose=True), None),
        ("dense/GSE111672_PDAC-A-indrop-filtered-expMat.txt.gz", by_pandas("\t", transpose=True), None),
        ("loom/sympathetic.loom", lambda path: anndata.AnnData(h5py.File(path)["matrix"][:].T), None),
        ("loom/L1_DRG_20_example.loom", lambda path: anndata.AnnData(h5py.File(path)["matrix"][:].T), None),
    ],
)
def test_real_files_equal_another_readers_counts(shared, name, reader, twin):
    folder = shared / "data/formats"
    assert same(read_one(folder / name).X, reader(folder / (twin or name)).X)


def test_real_files_with_several_parts(shared, tmp_path):
    folder = shared / "data/formats"
    path = folder / "10x_h5/v2_multiple_genomes.h5"
    assert same(
        read_one(path).X, sparse.hstack([sc.read_10x_h5(path, genome=g).X for g in ("another_genome", "hg19_chr21")])
    )
    halves = read(folder / "h5mu/test_rna_atac.h5mu")
    with h5py.File(folder / "h5mu/test_rna_atac.h5mu") as file:
        assert all(
            same(halves[f"test_rna_atac_{m}"].X, anndata.io.read_elem(file[f"mod/{m}/X"])) for m in ("rna", "atac")
        )
    with tarfile.open(folder / "archives/filtered_feature_bc_matrix.tar.gz") as tar:
        tar.extractall(tmp_path, filter="data")
    assert same(read_one(tar.name).X, sc.read_10x_mtx(tmp_path / "filtered_feature_bc_matrix").X)
    var = read_one(folder / "10x_h5/v3_1K_pbmc_citeseq.h5").var
    assert list(var.index[features.mitochondrial(pd.DataFrame(index=var["gene_ids"].astype(str) + ".2"))]) == [
        name for name in var.index if name.startswith("MT-")
    ]


def test_real_anndata_files_are_read_or_refused_with_the_cause(shared):
    paths = sorted(path for kind in ("h5ad", "zarr") for path in (shared / "data/formats" / kind).iterdir())
    found = {path.name: check_sources([str(path)], {"modality": "rna"}, {})[0] for path in paths}
    refused = {name: one["error"].split(": ")[1][:16] for name, one in found.items() if one["error"]}
    assert refused == {
        **dict.fromkeys(["10x_pbmc68k_reduced.h5ad", "anndata_v0.5.0.h5ad"], "X has negative v"),
        **dict.fromkeys(["anndata_v0.11.4.h5ad", "anndata_v0.11.4.zarr.zip"], "it has no matrix"),
    }
    for path in paths[:7]:
        assert path.name in refused or found[path.name]["total_counts"] == anndata.read_h5ad(path).X.sum()
    assert (
        found["10x_pbmc68k_reduced.zarr.zip"]["total_counts"]
        == anndata.read_h5ad(shared / "data/rna/pbmc68k_reduced.h5ad").X.sum()
    )
