"""Files that R wrote with rds/write.R, beside what R itself reports of them."""

import gzip
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scsweep.cohort.load import load_datasets
from scsweep.cohort.readers import r_files
from scsweep.cohort.readers.h5ad import find_counts, read_cells
from scsweep.cohort.readers.r_objects import read_r_objects
from scsweep.cohort.sources import datasets_in
from scsweep.errors import DatasetError
from tests.helpers import read, read_one
from tests.unit.cohort.samples import loaded, same

pytestmark = pytest.mark.filterwarnings("ignore")
FOLDER = Path(__file__).parent / "rds"
COLUMNS = ["cell_type", "donor", "plate", "treated", "dose", "number"]


def assert_as_r_reports(path):
    report = pd.read_csv(path.with_suffix(".csv"), index_col=0, dtype=dict.fromkeys(COLUMNS, "string"))
    data, _ = loaded(path, modality="rna")
    genes = report.drop(columns=[*COLUMNS, "pc"])
    assert (list(data.obs_names), list(data.var_names)) == (list(report.index), list(genes))
    assert same(data.X, genes.to_numpy())
    assert np.allclose(data.obsm["X_pca"][:, 0], report["pc"])
    (item,) = load_datasets(datasets_in([path], Path(), {"modality": "rna"}), lambda *_: None)
    cells = read_cells(item.dataset.path, **{name: name for name in COLUMNS})
    for name in COLUMNS:
        assert list(cells[name].str.upper().fillna("-")) == list(report[name].str.upper().fillna("-"))


@pytest.mark.parametrize(
    "name", ["seurat3", "seurat4", "seurat4_subset", "seurat5", "seurat5_split", "sce", "sce_dense"]
)
def test_counts_columns_and_reductions_are_those_that_r_reports(name):
    assert_as_r_reports(FOLDER / f"{name}.rds")


def test_assays_are_chosen_and_the_others_named():
    data, facts = loaded(FOLDER / "seurat5.rds")
    assert "left out ADT, SCT" in facts["notes"][0]
    assert same(read_one(FOLDER / "seurat5.rds", layer="SCT").X, 2 * data.X)
    halves = read(FOLDER / "seurat5_split.rds")
    assert {name: half.n_vars for name, half in halves.items()} == {"seurat5_split_atac": 12, "seurat5_split_rna": 20}


def test_bare_matrices_lists_and_files_compressed_twice(tmp_path):
    counts = read_one(FOLDER / "sce.rds").X
    (tmp_path / "x.RDS.gz").write_bytes(gzip.compress((FOLDER / "sce.rds").read_bytes()))
    for path in (FOLDER / "matrix.rds", FOLDER / "frame.rds", FOLDER / "workspace.RData", tmp_path / "x.RDS.gz"):
        assert same(read_one(path).X, counts)
    listed = read_one(FOLDER / "list.rds")
    assert same(listed[listed.obs["batch"] == "list_one"].X, counts)
    assert listed.n_obs == 48


def integers(*values):
    return struct.pack(f">{len(values)}i", *values)


def texts(*values):
    return integers(16, len(values)) + b"".join(integers(9, len(value)) + value.encode() for value in values)


def attribute(name, value):
    return integers(2 | 1 << 10, 1, 9, len(name)) + name.encode() + value


def serialised(path, *parts):
    """In the format of R's serialize(), version 2."""
    with gzip.open(path, "wb", compresslevel=1) as file:
        for part in (b"X\n", integers(2, 0x40300, 0x20300), *parts):
            file.write(part)
    return path


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (integers(14, 2**30), "unpacks to over 256 MB"),
        (integers(16, 2**30), "unpacks to over 256 MB"),
        (integers(19, 2**30), "over 2,000,000 objects"),
        (integers(19, 1) * 1001, "more than 1,000 deep"),
        (integers(14, 100), "truncated"),
        (texts("a", "b"), "but no Seurat object"),
    ],
    ids=["numbers", "texts", "objects", "depth", "cut", "other"],
)
def test_a_file_past_the_limits_is_refused_from_its_first_bytes(tmp_path, content, message):
    with pytest.raises(DatasetError, match=message):
        read(serialised(tmp_path / "x.rds", content))


def test_a_dense_matrix_is_never_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(r_files, "_IN_MEMORY_BYTES", 2**16)
    monkeypatch.setattr("scsweep.cohort.counts._DENSE_ENTRIES_PER_BLOCK", 2**15)
    n = 1500
    names = integers(19, 2) + texts(*(f"gene{i}" for i in range(n))) + texts(*(f"cell{i}" for i in range(n)))
    attributes = attribute("dim", integers(13, 2, n, n)) + attribute("dimnames", names) + integers(254)
    path = serialised(tmp_path / "x.rds", integers(14 | 1 << 9, n * n), np.eye(n, dtype=">f8").tobytes(), attributes)
    tracemalloc.start()
    (reading,) = read_r_objects(path, tmp_path, None, None)
    matrix, _, _ = find_counts(reading.parts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert same(matrix, np.eye(n))
    assert peak < n * n * 8 / 5
