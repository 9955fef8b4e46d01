"""Content decides which files are samples. Names do not."""

import gzip

import anndata
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from scsweep.cohort.discovery.listing import Source
from scsweep.errors import DatasetError
from tests.helpers import read, tar_of, triplet, written
from tests.unit.cohort.samples import (
    BARCODES,
    GENES,
    SIDE_FILES,
    advised_patterns,
    cells,
    csv_of,
    h5_of,
    lines_of,
    loaded,
    mtx_of,
    same,
    thinned,
    with_droplets,
)

pytestmark = pytest.mark.filterwarnings("ignore")
WORDS = """
normoxia metastasis NORM1 RAW_LPS LPS raw filtered unfiltered processed meta metadata unlabeled labeled annotated
cluster1 summary scaled spatial analysis genes cells barcodes features counts matrix fragments motif umap bulk ADT
T_cells tpm a a_1 A peaks spliced outs count Gene
""".split()  # noqa: SIM905
WRITERS = {
    "triplet": lambda name, data: triplet(data, f"{name}_"),
    "folder": lambda name, data: triplet(data, f"{name}/", ""),
    "archive": lambda name, data: {f"{name}.tar": tar_of(triplet(data))},
    "h5": lambda name, data: {f"{name}.h5": h5_of(data)},
    "table": lambda name, data: {f"{name}.csv": csv_of(data)},
    "counts": lambda name, data: {f"{name}_counts.csv.gz": gzip.compress(csv_of(data))},
}
FORMS = {
    "copy": lambda data: data,
    "fewer molecules": thinned,
    "fewer genes": lambda data: data[:, 40:].copy(),
    "fewer cells": lambda data: data[5:].copy(),
    "all droplets": with_droplets,
}


@settings(max_examples=12)
@given(
    names=st.lists(st.sampled_from(WORDS), min_size=8, max_size=8, unique=True),
    writers=st.lists(st.sampled_from(list(WRITERS)), min_size=5, max_size=5),
    forms=st.lists(st.sampled_from(list(FORMS)), max_size=2),
    sides=st.lists(st.sampled_from(list(SIDE_FILES)), max_size=3),
)
def test_names_side_files_and_second_forms_never_change_the_cells(tmp_path_factory, names, writers, forms, sides):
    samples = [cells(seed) for seed in range(3)]
    files = {}
    for name, writer, data in zip(names, writers, samples, strict=False):
        files |= WRITERS[writer](name, data)
    for name, writer, form, data in zip(names[3:], writers[3:], forms, samples, strict=False):
        files |= WRITERS[writer](name, FORMS[form](data))
    files |= {f"{name}.txt": SIDE_FILES[side] for name, side in zip(names[5:], sides, strict=False)}
    data, facts = loaded(written(tmp_path_factory.mktemp("x"), files))
    assert sorted(data.X.toarray().tolist()) == sorted(sparse.vstack([one.X for one in samples]).toarray().tolist())
    assert data.obs["batch"].str.lower().nunique() == 3
    assert {name.partition(".tar/")[0] for name in [*facts["files_read"], *facts["files_not_read"]]} == {
        name.removesuffix(".tar") for name in files
    }


@pytest.mark.parametrize("depth", [0.1, 1, 50])
def test_plates_with_the_same_wells_are_samples_at_any_depth(tmp_path, depth):
    plates = [cells(0), cells(1, depth=depth)]
    if depth > 1:  # As in real cells, many genes drop out.
        plates[1].X = sparse.csr_matrix(plates[1].X.toarray() * (np.random.default_rng(0).random((30, 200)) < 0.4))
    for number, plate in enumerate(plates):
        plate.obs_names = [f"A{well}" for well in range(30)]
        (tmp_path / f"plate{number}.csv").write_bytes(csv_of(plate))
    assert loaded(tmp_path)[0].n_obs == 60


def test_nuclei_counted_with_and_without_introns_are_one_sample(tmp_path):
    whole = cells(0, depth=10)
    exons = thinned(whole, np.linspace(0.02, 0.9, 200))
    data, facts = loaded(written(tmp_path, {"a.h5": h5_of(exons), "b.h5": h5_of(whole)}))
    assert same(data.X, whole.X)
    assert "another form of b.h5" in facts["files_not_read"]["a.h5"]


def test_a_merged_file_beside_its_samples(tmp_path):
    parts = {"a": cells(0), "b": cells(1)}
    merged = anndata.concat(parts, index_unique="_", merge="same")
    written(tmp_path, {f"{name}.h5": h5_of(part) for name, part in parts.items()} | {"all.csv": csv_of(merged)})
    assert loaded(tmp_path)[1]["files_read"] == ["a.h5", "b.h5"]
    (tmp_path / "b.h5").unlink()
    assert loaded(tmp_path)[1]["files_read"] == ["all.csv"]


def test_subsets_that_overlap_in_part_leave_the_choice_to_the_user(tmp_path):
    data = cells(0, 120)
    with pytest.raises(DatasetError, match="25 cells in common") as refusal:
        read(written(tmp_path, {"early.csv": csv_of(data[:75]), "late.csv": csv_of(data[50:])}))
    assert {loaded(tmp_path, files=pattern)[0].n_obs for pattern in advised_patterns(refusal.value)} == {75, 70}


@pytest.mark.parametrize("name", ["atac_fragments.tsv.gz", "x.tsv"])
@pytest.mark.parametrize("orientation", [None, "genes-in-rows", "cells-in-rows"])
def test_fragments_are_never_counts(tmp_path, name, orientation):
    text = lines_of(["# id=x", *(f"chr1\t{100 + i}\t{300 + i}\t{BARCODES[i % 7]}\t2" for i in range(60))])
    written(tmp_path, {name: gzip.compress(text) if name.endswith("gz") else text})
    for source in (tmp_path / name, tmp_path):
        with pytest.raises(DatasetError, match=r"lists reads, not counts\. Give the peak matrix"):
            read(source, orientation=orientation)


def test_bulk_libraries_alone_are_refused(tmp_path):
    with pytest.raises(DatasetError, match="as bulk libraries do"):
        read(written(tmp_path, {"x.csv": SIDE_FILES["bulk"]}) / "x.csv")


def test_a_damaged_sample_stops_its_dataset(tmp_path):
    for damaged in ({"b.csv": csv_of(cells(1))[:-9]}, {"b.h5": h5_of(cells(1))[:999]}):
        (name,) = damaged
        with pytest.raises(DatasetError, match=f"^{name}"):
            read(written(tmp_path / name[2:], {"a.csv": csv_of(cells(0)), **damaged}))


def test_lists_pair_by_their_names_and_a_sample_never_borrows_barcodes(tmp_path):
    files = {}
    for name, data in (("GSE1_WholeLung", cells(0)), ("GSE1_HighResolution", cells(1)[::-1])):
        files[f"{name}_rawcounts.mtx"] = mtx_of(data.X.T)
        files[f"{name}_barcodes.txt"] = lines_of(data.obs_names)
        files[f"{name}_genes.txt"] = lines_of(GENES)
    assert list(loaded(written(tmp_path, files), files="*High*")[0].obs_names) == BARCODES[:30][::-1]
    (tmp_path / "GSE1_WholeLung_barcodes.txt").unlink()
    for source in (tmp_path, tmp_path / "GSE1_WholeLung_rawcounts.mtx"):
        with pytest.raises(DatasetError, match="needs its barcodes file"):
            read(source)


def test_an_edit_behind_a_link_is_seen(tmp_path):
    target = written(tmp_path / "elsewhere", triplet(cells(0)))
    (tmp_path / "x").mkdir()
    (tmp_path / "x/sample").symlink_to(target)
    (target / "loop").symlink_to(tmp_path / "x")
    assert same(loaded(tmp_path / "x")[0].X, cells(0).X)
    written(target, triplet(cells(1)))
    assert same(loaded(tmp_path / "x")[0].X, cells(1).X)


def test_the_state_covers_the_files_that_are_opened_and_no_other(tmp_path):
    written(tmp_path, triplet(cells(0), "a_", "", "GENES.TSV") | triplet(cells(1), "b_", "") | {"a.bam": b"reads"})

    def state_changes(source, name):
        before = Source.local(source).state("a_*")
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes() + b"\n")
        return Source.local(source).state("a_*") != before

    for source in (tmp_path, tmp_path / "a_matrix.mtx"):
        changing = {path.name for path in tmp_path.iterdir() if state_changes(source, path.name)}
        assert changing == {"a_matrix.mtx", "a_barcodes.tsv", "a_GENES.TSV"}


def test_further_matrices_on_a_samples_lists_are_listed(tmp_path):
    files = triplet(cells(0), "s_") | {"s_exons.mtx": mtx_of(thinned(cells(0)).X.T), "s_graph.mtx": mtx_of(np.eye(30))}
    data, facts = loaded(written(tmp_path, files))
    assert same(data.X, cells(0).X)
    assert set(facts["files_not_read"]) == {"s_exons.mtx", "s_graph.mtx"}
