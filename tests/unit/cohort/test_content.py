"""A digest changes with whatever is read from a file, and with nothing else."""

import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scsweep.cohort import counts
from scsweep.cohort.examples import simulate
from scsweep.cohort.readers.content import array_digest, counts_digests, text_digest
from scsweep.cohort.readers.h5ad import Parts, read_counts
from scsweep.errors import DatasetError

LAYOUTS = {
    "csr": lambda matrix: matrix,
    "csc": lambda matrix: matrix.tocsc(),
    "array": sparse.csr_array,
    "dense": lambda matrix: matrix.toarray(),
    "double": lambda matrix: matrix.astype("float64"),
}


def digests(data, path=None):
    if path:
        data.write_h5ad(path)
    return counts_digests(path or Parts.of(data), "rna")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_same_counts_have_one_digest_in_every_layout(tmp_path, layout):
    data = simulate("rna", 50, 0)
    expected = digests(data)
    data = anndata.AnnData(LAYOUTS[layout](data.X), var=data.var)
    assert digests(data) == digests(data, tmp_path / "a.h5ad") == expected
    assert digests(anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")) == expected


def test_any_small_change_to_the_counts_is_another_digest():
    matrix = np.random.default_rng(0).poisson(2, (6, 5))
    variants = [matrix, matrix[::-1], matrix[:, ::-1], 2 * matrix, matrix.reshape(5, 6), np.pad(matrix, (0, 1))]
    for place in np.ndindex(matrix.shape):
        for step in (1, 2**20):
            variants.append(matrix.copy())
            variants[-1][place] += step
    assert len({counts.counts_checksum(variant) for variant in variants}) == len(variants)


@pytest.mark.parametrize(
    ("column", "values", "is_read"),
    [
        ("highly_variable", True, False),
        ("gene_symbols", [f"S{i}" for i in range(1000)], True),
        ("gene_ids", [f"ENSG{i:011}" for i in range(1000)], True),
        ("chrom", ["MT"] + ["1"] * 999, True),
        ("ercc", [True] + [False] * 999, True),
        ("feature_types", ["Antibody Capture"] + ["Gene Expression"] * 999, True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_only_the_columns_of_var_that_are_read_count(column, values, is_read):
    data = simulate("rna", 30, 0)
    before = digests(data)
    data.var[column] = values
    assert (digests(data) != before) == is_read


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_it_refuses_what_reading_refuses(tmp_path, layout):
    per_10k = 10 * np.random.default_rng(0).multinomial(1000, np.full(100, 0.01), size=30)
    data = anndata.AnnData(sparse.csr_matrix(per_10k).asformat(layout))
    data.write_h5ad(tmp_path / "a.h5ad")
    for read in (read_counts, counts_digests):
        with pytest.raises(DatasetError, match="has about 10000 in every cell"):
            read(tmp_path / "a.h5ad", "rna")


@pytest.mark.parametrize("layout", ["csr", "csc", "dense"])
def test_the_matrix_is_never_held_whole(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(counts, "_SPARSE_ENTRIES_PER_BLOCK", 2**14)
    monkeypatch.setattr(counts, "_DENSE_ENTRIES_PER_BLOCK", 2**14)
    matrix = np.random.default_rng(0).integers(1, 9, (4000, 500)).astype("float32")
    anndata.AnnData(LAYOUTS[layout](sparse.csr_matrix(matrix))).write_h5ad(tmp_path / "a.h5ad")
    tracemalloc.start()
    try:
        counts_digests(tmp_path / "a.h5ad", "rna")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < matrix.nbytes / 3


def test_texts_and_arrays():
    texts = [["a", "b"], ["b", "a"], ["a", None], ["a", "None"], ["ab", ""], ["a", "b", "a"], ["a", "b", "b"]]
    assert len({text_digest(pd.Series(values, dtype="string")) for values in texts}) == len(texts)
    array = np.arange(6.0).reshape(3, 2)
    same = [array, np.asfortranarray(array), pd.DataFrame(array), sparse.csc_matrix(array)]
    assert len(set(map(array_digest, same))) == 1
    others = [array, array.reshape(2, 3), array.astype("float32"), array[::-1]]
    assert len(set(map(array_digest, others))) == len(others)
