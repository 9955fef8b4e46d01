"""Count tables in text."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from scsweep.checking import check_sources
from scsweep.cohort import features
from scsweep.cohort.readers.count_table import read_dense
from scsweep.errors import DatasetError
from tests.helpers import read, read_one
from tests.unit.cohort.samples import (
    BARCODES,
    GENES,
    SYMBOLS,
    WAYS,
    WELLS,
    cells,
    loaded,
    same,
    sample,
    saved,
    table_of,
    wide_cells,
)

pytestmark = pytest.mark.filterwarnings("ignore")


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


@given(WAYS)
def test_count_tables_however_saved(tmp_path_factory, way):
    frame = table_of(sample())
    path = saved(frame.T if way["transposed"] else frame, tmp_path_factory.mktemp("table") / "x.csv", way)
    data = read_one(path)
    assert same(data.X, frame.to_numpy())
    assert list(data.obs_names) == list(frame.index)


def test_the_names_need_not_come_first(tmp_path):
    (tmp_path / "x.csv").write_text("cell1,gene,cell2\n1,CD4,2\n3,CD8,4\n")
    assert table_of(read_one(tmp_path / "x.csv")).to_dict("list") == {"CD4": [1, 2], "CD8": [3, 4]}


def test_columns_that_describe_rows_are_not_counts(tmp_path):
    data = sample()
    frame = table_of(data).T.reset_index(names="Symbol").assign(Length=900).set_axis(data.var["gene_ids"])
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
    matrix = read_dense(tmp_path / "x.csv", None).parts.parts["X"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (matrix.shape, matrix.sum()) == ((500, 10_000), 70_000)
    assert peak < 500 * 10_000 * 4 / 3


@pytest.mark.parametrize("transposed", [False, True])
def test_ids_coordinates_and_totals_are_not_genes_on_either_side(tmp_path, transposed):
    frame = table_of(cells()).assign(x=3, y=4, nCount_RNA=99, donor_id=2, seurat_clusters=1, Total=7)
    (frame.T if transposed else frame).to_csv(tmp_path / "x.csv")
    data, facts = loaded(tmp_path / "x.csv")
    assert same(data.X, cells().X)
    assert "x, y, nCount_RNA, donor_id, seurat_clusters, Total" in facts["notes"][0]


def test_numbers_that_describe_the_cells_are_not_genes(tmp_path):
    described = dict.fromkeys(["age", "sex", "day", "timepoint", "dose", "lane", "well", "lib_size", "n_reads"], 3)
    table_of(cells()).assign(**described, CellType=2, patient=1, PC_1=0.25).to_csv(tmp_path / "x.csv")
    data, facts = loaded(tmp_path / "x.csv")
    assert list(data.var_names) == GENES
    assert facts["notes"][0].endswith("well, lib_size and 4 more")


@pytest.mark.parametrize("kind", [int, float])
def test_plasma_cells_are_not_principal_components(tmp_path, kind):
    table_of(cells()).set_axis([f"PC_{number}" for number in range(30)]).astype(kind).T.to_csv(tmp_path / "x.csv")
    assert same(read_one(tmp_path / "x.csv").X, cells().X)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("names", [BARCODES[:30], WELLS[:30], [*BARCODES[:27], "SS2_1", "SS2_2", "SS2_3"]])
def test_bulk_and_properties_of_the_genes_are_not_cells(tmp_path, names, transposed):
    table = wide_cells(names)
    whole = pd.concat([table, pd.DataFrame({"bulk1": 300, "GC": 45}, table.columns).T])
    (whole.T if transposed else whole).to_csv(tmp_path / "x.csv")
    data, facts = loaded(tmp_path / "x.csv")
    assert same(data.X, table.to_numpy())
    assert facts["notes"][0].endswith("not counts of cells: bulk1, GC")


def test_the_few_cells_of_a_failed_plate_are_kept(tmp_path):
    table = wide_cells(WELLS[:30]) // 3
    table.iloc[0] = 5
    table.to_csv(tmp_path / "x.csv")
    assert same(read_one(tmp_path / "x.csv").X, table.to_numpy())


def test_wells_show_the_orientation(tmp_path):
    (tmp_path / "x.csv").write_text(",p1_A1,p1_A2,p1_B01\nx1,1,2,3\nx2,4,5,6\n")
    assert list(read_one(tmp_path / "x.csv").var_names) == ["x1", "x2"]


@pytest.mark.parametrize("titles", [("seqnames", "start", "end"), ("#chrom", "chromStart", "chromEnd")])
@pytest.mark.parametrize(
    ("further", "first_name"),
    [
        ({}, "1:1000-1500"),
        ({"gene": np.repeat(GENES[:50], 4)}, "1:1000-1500"),
        ({"name": GENES}, GENES[0]),
        ({"gene": [f"YAL{number:03}W" for number in range(200)]}, "YAL000W"),
    ],
)
def test_rows_that_start_with_coordinates_are_peaks_unless_each_has_its_own_gene(tmp_path, titles, further, first_name):
    starts = 1000 * np.arange(1, 201)
    described = pd.DataFrame(dict(zip(titles, (1, starts, starts + 500), strict=True)) | {"width": 500} | further)
    described.join(table_of(cells()).T.reset_index(drop=True)).to_csv(tmp_path / "x.tsv", sep="\t", index=False)
    data = read_one(tmp_path / "x.tsv")
    assert same(data.X, cells().X)
    assert data.var_names[0] == first_name


def test_a_strange_table_among_several_sources_fails_alone(tmp_path, data):
    (tmp_path / "x.csv").write_text("name,kind\na,b\nc,d\n")
    strange, good = check_sources([str(tmp_path / "x.csv"), str(data / "a.h5ad")], {}, {})
    assert "x.csv is not a count table" in strange["error"]
    assert good["cells"] == 80
