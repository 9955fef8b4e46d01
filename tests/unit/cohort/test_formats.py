"""Every format, beside scanpy's and pandas' own readers."""

import gzip
import io
import tarfile
import tracemalloc
import zipfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from scsweep.checking import check_sources
from scsweep.cohort import features, load
from scsweep.cohort.cell_table import CellTable
from scsweep.cohort.readers.count_table import read_dense
from scsweep.cohort.readers.h5ad import read_cells
from scsweep.errors import DatasetError
from scsweep.util import archives
from tests.helpers import read, read_one, tar_of, triplet, written

pytestmark = pytest.mark.filterwarnings("ignore")
SYMBOLS = ["CD4", "RPL13", "SLC2A1", "MT-CO1", "TBCE", "TBCE", "ZNF2", "ACTB"]


def sample(seed=0, n=30):
    rng = np.random.default_rng(seed)
    barcodes = ["".join(np.random.default_rng(i).choice(list("ACGT"), 16)) + "-1" for i in range(n)]
    var = pd.DataFrame({"gene_ids": [f"ENSG{i:011}" for i in range(8)]}, SYMBOLS)
    return anndata.AnnData(sparse.csr_matrix(rng.poisson(2, (n, 8)).astype("f4")), pd.DataFrame(index=barcodes), var)


def same(ours, theirs):
    return ours.shape == theirs.shape and (sparse.csr_matrix(ours) != sparse.csr_matrix(theirs)).nnz == 0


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
    found = {path.name: check_sources([str(path)], {}, {})[0] for path in paths}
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


@pytest.mark.parametrize("columns", [1, 2, 3])
def test_prefixed_gzipped_genes_files_of_any_width(tmp_path, columns):
    data = read_one(written(tmp_path, triplet(sample(), "GSM1_a_", features="genes.tsv", columns=columns)))
    assert same(data.X, sample().X)
    assert list(data.var_names[3:6]) == ["MT-CO1", "TBCE", "TBCE-1"]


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


def test_one_features_file_serves_all_samples_if_it_fits(tmp_path):
    files = triplet(sample(0), "GSM1_a-") | triplet(sample(1, 20), "GSM2_b-")
    files["GSE1_features.tsv.gz"] = files.pop("GSM1_a-features.tsv.gz")
    del files["GSM2_b-features.tsv.gz"]
    assert same(read_one(written(tmp_path, files)).X, sparse.vstack([sample(0).X, sample(1, 20).X]))
    (tmp_path / "GSE1_features.tsv.gz").write_bytes(gzip.compress(b"A\nB\n"))
    with pytest.raises(DatasetError, match=r"needs its features file, but GSE1_features.tsv.gz has another length"):
        read(tmp_path)


def test_samples_that_cannot_be_joined_are_refused(tmp_path):
    mouse = sample(1)
    mouse.var["gene_ids"] = mouse.var["gene_ids"].str.replace("ENSG", "ENSMUSG")
    with pytest.raises(DatasetError, match="share only 0 of 8 features"):
        read(written(tmp_path / "species", triplet(sample(), "a/") | triplet(mouse, "b/")))
    with pytest.raises(DatasetError, match="a and copy hold the same cells"):
        read(written(tmp_path / "twice", triplet(sample(), "a/") | triplet(sample(), "copy/")))


def test_cell_rangers_raw_and_filtered_outputs_are_one_sample(tmp_path):
    cells = sample(n=40)
    cells.X *= 50
    droplets = sample(n=2000)
    droplets.X = sparse.vstack([cells.X, sparse.eye(1960, 8)], "csr")
    files = triplet(droplets, "outs/raw_feature_bc_matrix/") | triplet(cells[:35], "outs/filtered_feature_bc_matrix/")
    assert same(read_one(written(tmp_path, files | {"outs/metrics_summary.csv": b"a,b,c\n1,2,3"})).X, cells.X[:35])
    (raw,) = check_sources([str(tmp_path / "outs/raw_feature_bc_matrix")], {}, {})
    assert (raw["cells"], raw["empty_droplets"]) == (40, 1960)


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


def test_normalised_values_are_never_counts_and_estimates_are_rounded_on_request(tmp_path):
    counts = sample().X.toarray() * 20 + 20
    tables = {
        "log": np.log1p(counts),
        "cpm": np.rint(1e6 * counts / counts.sum(axis=1, keepdims=True)),
        "estimated": counts + 0.25,
    }
    for name, values in tables.items():
        pd.DataFrame(values, sample().obs_names, SYMBOLS).to_csv(tmp_path / f"{name}.csv")
        with pytest.raises(DatasetError, match=f"{name}.csv holds no raw counts"):
            read(tmp_path / f"{name}.csv", round_counts=name != "estimated")
    assert same(read_one(tmp_path / "estimated.csv", round_counts=True).X, counts)


WAYS = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t| "),
        "quoting": st.sampled_from([0, 1, 2]),
        "corner": st.sampled_from([False, None, "ID"]),
        "newline": st.sampled_from(["\n", "\r\n"]),
        **dict.fromkeys(("mark", "title", "blanks", "transposed"), st.booleans()),
    }
)


def saved(frame, path, way):
    text = frame.to_csv(sep=way["separator"], quoting=way["quoting"], index_label=way["corner"])
    rows, gap = text.splitlines(), way["separator"] * frame.shape[1]
    if way["blanks"]:
        rows = ["", *rows[:3], gap, *rows[3:], gap]
    title = [f'"My study, day 3"{gap}'] * way["title"]
    path.write_bytes(("\ufeff" * way["mark"] + way["newline"].join(title + rows)).encode())
    return path


@given(WAYS)
def test_count_tables_however_saved(tmp_path_factory, way):
    frame = sample().to_df().astype(int)
    path = saved(frame.T if way["transposed"] else frame, tmp_path_factory.mktemp("table") / "x.csv", way)
    data = read_one(path)
    assert same(data.X, frame.to_numpy())
    assert list(data.obs_names) == list(frame.index)


@given(WAYS, st.sampled_from(["-1", ".1", ""]))
def test_cell_tables_however_saved(tmp_path_factory, way, suffix):
    data, folder = sample(), tmp_path_factory.mktemp("cells")
    data.write_h5ad(folder / "x.h5ad")
    table = pd.DataFrame(
        {"Cell Type": ["T, naive", "B cell", "NK"] * 10, "n": 1}, data.obs_names.str.replace("-1", suffix)
    )
    path = saved(table[:4:-1], folder / "cells.csv", way)
    labels = read_cells(folder / "x.h5ad", CellTable.read(path), label="Cell Type")["label"]
    assert list(labels.fillna("")) == [""] * 5 + list(table["Cell Type"][5:])


def test_cell_tables_for_several_samples_and_for_other_cells(tmp_path):
    folder, barcodes = (
        written(tmp_path / "x", triplet(sample(0), "a_") | triplet(sample(1), "b_")),
        list(sample().obs_names),
    )
    table = pd.DataFrame(
        {"barcode": barcodes * 2, "sample": ["b"] * 30 + ["a"] * 30, "cell_type": ["B"] * 30 + ["A"] * 30}
    )
    obs = read_one(folder).obs
    assert list(CellTable("t", table).for_cells(obs)["cell_type"]) == ["A"] * 30 + ["B"] * 30
    with pytest.raises(DatasetError, match="appears twice"):
        CellTable("t", table.drop(columns="sample")).for_cells(obs)
    with pytest.raises(DatasetError, match="names only 0 of the 60 cells"):
        CellTable("t", table.assign(barcode="x" + table["barcode"])).for_cells(obs)


def test_the_names_need_not_come_first(tmp_path):
    (tmp_path / "x.csv").write_text("cell1,gene,cell2\n1,CD4,2\n3,CD8,4\n")
    assert read_one(tmp_path / "x.csv").to_df().to_dict("list") == {"CD4": [1, 2], "CD8": [3, 4]}


def test_a_cell_table_with_a_line_break_or_no_usable_column(tmp_path):
    (tmp_path / "t.csv").write_text("cell,kind,batch\n" + "a,T,1\n" * 3 + 'b,"B\ncell",2\n')
    table = CellTable.read(tmp_path / "t.csv")
    assert list(table.rows.iloc[-1]) == ["b", "B\ncell", "2"]
    with pytest.raises(DatasetError, match="neither labels nor batches"):
        table.require_use([None, "donor"])


def test_columns_that_describe_rows_are_not_counts(tmp_path):
    data = sample()
    frame = data.to_df().astype(int).T.reset_index(names="Symbol").assign(Length=900).set_axis(data.var["gene_ids"])
    frame.loc["__no_feature"] = ["", *range(31)]
    frame.to_csv(tmp_path / "x.tsv", sep="\t")
    found = read_one(tmp_path / "x.tsv")
    assert same(found.X, data.X)
    assert list(features.mitochondrial(found.var)).index(True) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\nx,1,2\ny,3,4\n", "do not show whether the rows .* Pass --orientation"),
        ("gene,a,b\nx,1,2\ny,3,4\nw,5,6\nz,3", "line 5 has 2 values under 3 columns"),
        ("gene;a;b\nx;1;2\ny;3,5;4\n", "line 3, column 'a': '3,5' is not a count"),
        ("gene,a,b\nx,1,2\ny,NA,4\n", "'NA' is not a count"),
        ("cell1,cell2,cell3\n1,2,3\n4,5,6\n", "no column that names its rows"),
        ("CD4,0,0,1\nCD8,1,0,0\nCD9,1,2,0\n", "has no header"),
    ],
)
def test_an_ambiguous_or_broken_table_names_the_cause(tmp_path, text, message):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(DatasetError, match=message):
        read(tmp_path / "x.csv")


def test_a_large_table_is_never_dense(tmp_path, monkeypatch):
    monkeypatch.setattr("scsweep.cohort.readers.count_table._VALUES_PER_BLOCK", 2**15)
    header, row = "gene," + ",".join(f"cell{i}" for i in range(500)), ",0" * 499 + ",7"
    (tmp_path / "x.csv").write_text("\n".join([header, *(f"g{i}{row}" for i in range(10_000))]))
    tracemalloc.start()
    data, _ = read_dense(tmp_path / "x.csv", None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (data.shape, data.X.sum()) == ((500, 10_000), 70_000)
    assert peak < 500 * 10_000 * 4 / 3


def zip_of(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.mark.parametrize("name", ["../../../../../out.csv", "/out.csv", "a/../../out.csv", "..\\out.csv"])
@pytest.mark.parametrize(("suffix", "pack"), [("tar", tar_of), ("zip", zip_of)])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, name, suffix, pack):
    (tmp_path / f"x.{suffix}").write_bytes(pack({name: b"x"}))
    with pytest.raises(DatasetError, match="points outside its folder"):
        read(tmp_path / f"x.{suffix}")


def test_links_in_an_archive_are_not_followed(tmp_path):
    with tarfile.open(tmp_path / "x.tar", "w") as tar:
        link = tarfile.TarInfo("a")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        tar.addfile(link)
        tar.addfile(tarfile.TarInfo("a/escaped"))
    with pytest.raises(DatasetError, match="Its files: a/escaped"):
        read(tmp_path / "x.tar")
    assert not (tmp_path / "escaped").exists()


def test_archives_past_the_limits_are_refused(tmp_path, monkeypatch):
    nested = triplet(sample())
    for depth in range(4):
        nested = {f"{depth}.zip": zip_of(nested)}
        written(tmp_path, nested)
    assert same(read_one(tmp_path / "2.zip").X, sample().X)
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 0)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 20)
    zeros = bytes(2**23)
    cases = {
        "3.zip": "more than 3 deep",
        "big.zip": "over 500 times",
        "big.h5.gz": "over 500 times",
        "many.tar": "over 20 files",
    }
    written(tmp_path, {"big.zip": zip_of({"x.csv": zeros}), "big.h5.gz": gzip.compress(zeros)})
    written(tmp_path, {"many.tar": tar_of(dict.fromkeys(map(str, range(21)), b""))})
    for name, message in cases.items():
        with pytest.raises(DatasetError, match=message):
            read(tmp_path / name)


def test_a_truncated_file_names_itself(tmp_path):
    files = triplet(sample())
    whole = {
        "x.zip": zip_of(files),
        "x.tar.gz": tar_of(files, "w:gz"),
        "x.csv.gz": gzip.compress(sample().to_df().to_csv().encode()),
    }
    cut = {name: content[: len(content) // 2] for name, content in whole.items()}
    cut["x.tar"] = tar_of(files | {"more": b"x"})[: 512 * sum(2 + len(content) // 512 for content in files.values())]
    for name in cut:
        with pytest.raises(DatasetError, match=f"^{name} is truncated"):
            read(written(tmp_path, cut) / name)
    for suffix in ("", ".gz"):
        files = triplet(sample(), suffix=suffix)
        files[f"matrix.mtx{suffix}"] = files[f"matrix.mtx{suffix}"][:-40]
        with pytest.raises(DatasetError, match=f"^matrix.mtx{suffix} is truncated"):
            read(written(tmp_path / f"folder{suffix}x", files))
