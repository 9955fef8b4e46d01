"""Labels and batches from a table."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scsweep.cohort.cell_table import CellTable
from scsweep.cohort.readers.h5ad import read_cells
from scsweep.errors import DatasetError
from tests.helpers import read_one, triplet, written
from tests.unit.cohort.samples import WAYS, loaded, sample, saved

pytestmark = pytest.mark.filterwarnings("ignore")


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
        CellTable("t", table.assign(barcode=table["barcode"].str[::-1])).for_cells(obs)


def test_a_cell_table_with_a_line_break_or_no_usable_column(tmp_path):
    (tmp_path / "t.csv").write_text("cell,kind,batch\n" + "a,T,1\n" * 3 + 'b,"B\ncell",2\n')
    table = CellTable.read(tmp_path / "t.csv")
    assert list(table.rows.iloc[-1]) == ["b", "B\ncell", "2"]
    with pytest.raises(DatasetError, match="neither labels nor batches"):
        table.require_use([None, "donor"])


def test_a_cell_table_with_two_header_rows(tmp_path):
    (tmp_path / "t.csv").write_text("names,,groups,\ncell,id,kind,batch\na,1,T,1\nb,2,B,2\n")
    with pytest.raises(DatasetError, match="Give it one header row"):
        CellTable.read(tmp_path / "t.csv")


def test_a_digest_covers_what_decides_a_column_and_nothing_else():
    rows = pd.DataFrame({"cell": ["a", "b"], "batch": ["1", "2"], "sample": ["x", "x"], "note": ["p", "q"]})

    def digest(table, column="batch"):
        return CellTable("t", table).digest(column)

    assert digest(rows) == digest(rows[::-1]) == digest(rows.assign(note="edited"))
    changed = [rows.assign(cell=["b", "a"]), rows.assign(batch=["1", "1"]), rows.assign(sample=["x", "y"])]
    changed.append(rows.rename(columns={"batch": "sample", "sample": "batch"}))
    assert len({digest(rows), digest(rows, "sample"), *map(digest, changed)}) == 6


@pytest.mark.parametrize("spelling", ["s1:{}x", "s1_{}-1", "{}-1_1", "s1#{}"])
def test_names_that_other_tools_have_decorated(spelling):
    barcodes = sample().obs_names
    obs = pd.DataFrame(index=[spelling.format(name[:-2]) for name in barcodes])
    table = pd.DataFrame({"barcode": barcodes, "n": range(30)})
    assert list(CellTable("t", table[::-1]).for_cells(obs)["n"]) == list(range(30))


def test_a_cell_table_in_the_datasets_folder_counts_as_read(tmp_path):
    written(tmp_path, triplet(sample()) | {"types.csv": b"cell,cell_type\na,T\nb,B\n"})
    assert list(loaded(tmp_path)[1]["files_not_read"]) == ["types.csv"]
    _, facts = loaded(tmp_path, cell_table=tmp_path / "types.csv")
    assert ("types.csv" in facts["files_read"], facts["files_not_read"]) == (True, {})
