"""Each pipeline's output as a whole."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scsweep.checking import check_sources
from scsweep.cohort.cell_table import CellTable
from scsweep.errors import DatasetError
from tests.helpers import read, tar_of, triplet, written
from tests.unit.cohort.samples import (
    GENES,
    cells,
    h5_of,
    lines_of,
    loaded,
    mtx_of,
    same,
    table_of,
    thinned,
    with_droplets,
)

pytestmark = pytest.mark.filterwarnings("ignore")


def test_layouts_rebuilt_from_public_reports(shared):
    folder = shared / "data/pipelines"
    wrong = {}
    for name, case in json.loads((folder / "expected.json").read_text()).items():
        options = {
            flag[2:].replace("-", "_"): value for flag, value in zip(case["args"][::2], case["args"][1::2], strict=True)
        }
        if "cell_table" in options:
            options["cell_table"] = folder / options["cell_table"]
        (found,) = check_sources([str(folder / case["path"])], options, {})
        if found["error"]:
            wrong[name] = found["error"]
            continue
        labels = found["labels"] or {}
        found |= {"n_labels": labels.get("levels"), "labels_missing": labels.get("missing"), **found["filters"]}
        found["n_batches"] = (found["batches"] or {}).get("levels")
        want = dict(case["want"])
        if want.pop("total_counts_or", None) == found["total_counts"]:
            del want["total_counts"]
        if differing := {key: (found[key], value) for key, value in want.items() if found[key] != value}:
            wrong[name] = differing
    assert wrong == {}


A = cells(0)
B = cells(1)
BOTH = sparse.vstack([A.X, B.X])
EXONS = thinned(A)
INTRONS = A.X - EXONS.X
NOT_COUNTS = b"never opened"


def cell_ranger():
    files = {"metrics_summary.csv": NOT_COUNTS, "molecule_info.h5": NOT_COUNTS, "possorted_genome_bam.bam": b""}
    files |= {"analysis/pca/10_components/features_selected.csv": NOT_COUNTS, "raw_feature_bc_matrix.h5": NOT_COUNTS}
    files |= {f"analysis/{name}/x.csv": NOT_COUNTS for name in ("dimensionality_reduction/gex", "tf_analysis")}
    files = {f"{run}/outs/{name}": content for run in ("raw", "spatial") for name, content in files.items()}
    files |= triplet(A, "raw/outs/filtered_feature_bc_matrix/")
    return files | {"spatial/outs/filtered_feature_bc_matrix.h5": h5_of(B)}, BOTH


def cell_ranger_2_in_archives():
    inner = triplet(A, "filtered_gene_bc_matrices/hg19/", "", "genes.tsv", 2)
    files = {"s_filtered_gene_bc_matrices.tar.gz": tar_of(inner, "w:gz"), "s_raw_gene_bc_matrices.tar.gz": NOT_COUNTS}
    return files, A.X


def cell_ranger_multi():
    files = {"outs/multi/count/raw_feature_bc_matrix.h5": NOT_COUNTS, "outs/filtered_feature_bc_matrix.h5": NOT_COUNTS}
    for name, data in (("a", A), ("b", B)):
        files[f"outs/per_sample_outs/{name}/sample_filtered_feature_bc_matrix.h5"] = h5_of(data)
        files[f"outs/per_sample_outs/{name}/sample_raw_feature_bc_matrix.h5"] = NOT_COUNTS
    return files, BOTH


def starsolo():
    files = {"s_Solo.out/GeneFull/raw/UniqueAndMult-EM.mtx": NOT_COUNTS, "s_Solo.out/SJ/raw/matrix.mtx": NOT_COUNTS}
    files |= triplet(EXONS, "s_Solo.out/Gene/filtered/") | triplet(with_droplets(A), "s_Solo.out/GeneFull/raw/")
    return files | triplet(A, "s_Solo.out/GeneFull/filtered/") | triplet(B, "t_Solo.out/Gene/filtered/"), BOTH


def starsolo_velocyto_alone():
    files = triplet(A, "Velocyto/filtered/", "")
    del files["Velocyto/filtered/matrix.mtx"]
    parts = {"spliced": EXONS.X, "unspliced": INTRONS, "ambiguous": 0 * A.X}
    return files | {f"Velocyto/filtered/{name}.mtx": mtx_of(part.T) for name, part in parts.items()}, A.X


def kb_lists(prefix, data):
    return {f"{prefix}.barcodes.txt": lines_of(data.obs_names), f"{prefix}.genes.txt": lines_of(data.var["gene_ids"])}


def kb_nac_without_total():
    files = kb_lists("counts_unfiltered/cells_x_genes", A)
    files["counts_unfiltered/cells_x_genes.genes.names.txt"] = lines_of(GENES)
    parts = {"mature": EXONS.X, "nascent": INTRONS, "ambiguous": 0 * A.X, "cell": EXONS.X}
    return files | {f"counts_unfiltered/cells_x_genes.{name}.mtx": mtx_of(part) for name, part in parts.items()}, A.X


def kb_lamanno():
    files = kb_lists("counts_unfiltered/spliced", A) | kb_lists("counts_unfiltered/unspliced", A[::-1])
    files["counts_unfiltered/spliced.mtx"] = mtx_of(EXONS.X)
    return files | {"counts_unfiltered/unspliced.mtx": mtx_of(INTRONS[::-1])}, A.X


def alevin_fry():
    files = {}
    for name, data in (("a", A), ("b", B)):
        genes = [gene + state for state in ("", "-U", "-A") for gene in data.var["gene_ids"]]
        matrix = sparse.hstack([thinned(data).X, data.X - thinned(data).X, 0 * data.X])
        files[f"{name}/af_quant/alevin/quants_mat.mtx"] = mtx_of(matrix)
        files[f"{name}/af_quant/alevin/quants_mat_rows.txt"] = lines_of(data.obs_names)
        files[f"{name}/af_quant/alevin/quants_mat_cols.txt"] = lines_of(genes)
        files[f"{name}/af_quant/featureDump.txt"] = NOT_COUNTS
    return files, BOTH


def parse():
    names = [f"{well:02}_01_27__s1" for well in range(60)]
    described = pd.DataFrame({"bc_wells": names, "sample": ["a"] * 30 + ["b"] * 30, "gene_count": 1})
    genes = pd.DataFrame({"gene_id": A.var["gene_ids"], "gene_name": GENES, "genome": "hg38"})
    files = {"all-sample/DGE_unfiltered/count_matrix.mtx": NOT_COUNTS}
    for name, rows in (("all-sample", slice(60)), ("a", slice(30)), ("b", slice(30, 60))):
        files[f"{name}/DGE_filtered/count_matrix.mtx"] = mtx_of(BOTH.tocsr()[rows])
        files[f"{name}/DGE_filtered/cell_metadata.csv"] = described[rows].to_csv(index=False).encode()
        files[f"{name}/DGE_filtered/all_genes.csv"] = genes.to_csv(index=False).encode()
    return files, BOTH


def bd_rhapsody():
    table = table_of(A).set_axis(range(500, 530)).assign(**{"CD3:SK7|CD3E|AHS0031|pAbO": 900})
    files = {
        "s_RSEC_MolsPerCell.csv": b"####\n## Pipeline Version 1.11\n" + table.to_csv(index_label="Cell_Index").encode()
    }
    others = ("RSEC_ReadsPerCell", "DBEC_MolsPerCell", "RSEC_MolsPerCell_Unfiltered", "Sample_Tag_ReadsPerCell")
    return files | {f"s_{name}.csv": NOT_COUNTS for name in others}, A.X


def bd_long_table(count_title="RSEC_Adjusted_Molecules"):
    table = table_of(A).set_axis(range(500, 530)).rename_axis(index="Cell_Index", columns="Gene")
    entries = table.stack().to_frame(count_title).assign(RSEC_Reads=9, Raw_Molecules=8, DBEC_Reads=7, DBEC_Molecules=1)
    files = {"s_Expression_Data.st": b"####\n" + entries.to_csv(sep="\t").encode()}
    return files | {"s_Expression_Data_Unfiltered.st": NOT_COUNTS, "s_RSEC_ReadsPerCell.csv": NOT_COUNTS}, A.X


def cellbender():
    files = {"s.h5": h5_of(with_droplets(A)), "s_filtered.h5": h5_of(A), "s_posterior.h5": NOT_COUNTS}
    return files | {"s_cell_barcodes.csv": lines_of(A.obs_names)}, A.X


def cosmx():
    table = table_of(cells(0, 32)).assign(NegPrb3=5, SystemControl12=1)
    table.index = pd.MultiIndex.from_product([[1, 2], range(16)], names=["fov", "cell_ID"])
    files = {"s_exprMat_file.csv": table.to_csv().encode(), "s_tx_file.csv": NOT_COUNTS}
    return files, table.query("cell_ID > 0")[GENES].to_numpy()


def xenium():
    controls = A.copy()
    controls.var["feature_types"] = ["Gene Expression"] * 190 + ["Negative Control Probe"] * 10
    files = triplet(controls, "cell_feature_matrix/") | {"cell_feature_matrix.zarr.zip": NOT_COUNTS}
    return files | {"transcripts.csv.gz": NOT_COUNTS, "cells.zarr.zip": NOT_COUNTS}, A.X[:, :190]


def one_file_each(name, header, row):
    files = {}
    for number, (_, counts) in enumerate(table_of(A).iterrows()):
        files[name.format(number)] = lines_of([*header, *(row.format(gene, n) for gene, n in counts.items())])
    return files, A.X


def star():
    return one_file_each(
        "cell{:02}/ReadsPerGene.out.tab", ["N_unmapped\t9\t9\t9", "N_noFeature\t5\t5\t5"], "{}\t{}\t0\t0"
    )


def htseq():
    return one_file_each("GSM{:02}_well.txt", ["__no_feature\t90"], "{}\t{}")


def featurecounts():
    header = ["# Program:featureCounts v2.0.1", "Geneid\tChr\tStart\tEnd\tStrand\tLength\tcell.bam"]
    return one_file_each("well{:02}.txt", header, "{}\t1;1\t5;9\t7;20\t+;+\t14\t{}")


@pytest.mark.parametrize(
    "layout",
    [
        *(cell_ranger, cell_ranger_2_in_archives, cell_ranger_multi, starsolo, starsolo_velocyto_alone),
        *(kb_nac_without_total, kb_lamanno, alevin_fry, parse, bd_rhapsody, cellbender, cosmx, xenium),
        *(star, htseq, featurecounts, bd_long_table),
    ],
)
def test_a_pipelines_output_gives_each_cell_once_and_accounts_for_every_file(tmp_path, layout):
    files, expected = layout()
    data, facts = loaded(written(tmp_path, files))
    assert same(data.X, expected)
    assert data.obs_names.is_unique
    assert len(set(data.obs.get("batch", ["one"]))) == data.n_obs // 30
    accounted = [*facts["files_read"], *facts["files_not_read"]]
    assert len(set(accounted)) == len(accounted)
    assert {name.partition(".tar.gz/")[0].removesuffix(".tar.gz") for name in accounted} == {
        name.removesuffix(".tar.gz") for name in files
    }


def test_files_chooses_another_form(tmp_path):
    data, _ = loaded(written(tmp_path, starsolo()[0]), files="s_*/Gene/*")
    assert same(data.X, EXONS.X)


def test_kb_gives_ids_and_symbols_and_a_square_matrix_has_cells_in_rows(tmp_path):
    square = A[:, :30]
    files = kb_lists("cells_x_genes", square) | {"cells_x_genes.genes.names.txt": lines_of(square.var_names)}
    data, _ = loaded(written(tmp_path, files | {"cells_x_genes.mtx": mtx_of(square.X)}))
    assert same(data.X, square.X)
    assert list(data.var["gene_ids"].items()) == list(square.var["gene_ids"].items())


def test_a_long_table_in_any_order(tmp_path):
    entries = table_of(A).rename_axis("cell").melt(var_name="gene", value_name="count", ignore_index=False)
    entries.query("count > 0").sample(frac=1, random_state=0).to_csv(tmp_path / "x.tsv", sep="\t")
    data, _ = loaded(tmp_path / "x.tsv")
    assert same(data.X, A[data.obs_names, data.var_names].X)
    assert data.X.sum() == A.X.sum()


def test_a_long_table_with_spaces_a_further_column_or_a_total(tmp_path):
    rows = "gene,cell,count,note\nCD4,a,1,x\nCD4 ,b,2,x\nCD8, b ,3,y\n"
    (tmp_path / "x.csv").write_text(rows)
    assert table_of(loaded(tmp_path / "x.csv")[0]).to_dict("list") == {"CD4": [1, 2], "CD8": [0, 3]}
    for further, message in {"Total,,6,": "such as a total", "CD4,a,5,z": "several rows for one gene"}.items():
        (tmp_path / "x.csv").write_text(rows + further)
        with pytest.raises(DatasetError, match=message):
            read(tmp_path / "x.csv")


@pytest.mark.parametrize(("second", "names"), [("a", ["s_a", "t_a"]), ("b", ["a", "b"])])
def test_a_long_tables_samples_are_batches_that_may_repeat_a_cells_name(tmp_path, second, names):
    (tmp_path / "x.csv").write_text(f"sample,gene,cell,count\ns,CD4,a,1\nt,CD4,{second},2\ns ,CD8,a,3\n")
    data, _ = loaded(tmp_path / "x.csv")
    assert table_of(data).to_dict("list") == {"CD4": [1, 2], "CD8": [3, 0]}
    assert list(data.obs["batch"].items()) == list(zip(names, "st", strict=True))


def test_the_advice_for_a_long_table_with_unknown_titles_gives_its_counts(tmp_path):
    rows = "CD4,a,1\nCD8,b,2\n"
    (tmp_path / "x.csv").write_text("what,where,much\n" + rows)
    with pytest.raises(DatasetError, match="title its columns gene, cell and count"):
        read(tmp_path)
    (tmp_path / "x.csv").write_text("gene,cell,count\n" + rows)
    assert same(loaded(tmp_path)[0].X, np.diag([1, 2]))


def test_a_long_table_with_several_unknown_numbers_is_not_a_matrix(tmp_path):
    with pytest.raises(DatasetError, match="the names of its rows repeat"):
        read(written(tmp_path, bd_long_table("much")[0]))


@pytest.mark.parametrize("suffixes", [("-S", "-U", "-A"), ("", "-I")])
def test_other_names_for_a_genes_splicing_states(tmp_path, suffixes):
    files = {"quants_mat.mtx": mtx_of(sparse.hstack([EXONS.X, INTRONS, 0 * A.X][: len(suffixes)]))}
    files["quants_mat_rows.txt"] = lines_of(A.obs_names)
    files["quants_mat_cols.txt"] = lines_of(gene + suffix for suffix in suffixes for gene in GENES)
    data, _ = loaded(written(tmp_path, files))
    assert same(data.X, A.X)
    assert list(data.var_names) == GENES


def test_cosmx_cells_match_their_metadata(tmp_path):
    data, _ = loaded(written(tmp_path, cosmx()[0]))
    table = pd.DataFrame({"fov": np.repeat(["2", "1"], 15), "cell_ID": [*map(str, range(1, 16))] * 2})
    assert list(CellTable("t", table).for_cells(data.obs)["fov"]) == ["1"] * 15 + ["2"] * 15


def test_a_multiome_lists_the_files_of_its_other_half(tmp_path):
    peaks = cells(1)
    peaks.var = pd.DataFrame(index=[f"scaffold-7|x:{1000 * i}-{1000 * i + 500}" for i in range(200)])
    files = triplet(A, "filtered_feature_bc_matrix/") | triplet(peaks, "filtered_peak_bc_matrix/", columns=1)
    assert set(read(written(tmp_path / "x", files))) == {"x_rna", "x_atac"}
    _, facts = loaded(tmp_path / "x", modality="atac")
    assert facts["files_not_read"]["filtered_feature_bc_matrix/matrix.mtx.gz"] == "it holds RNA features"
