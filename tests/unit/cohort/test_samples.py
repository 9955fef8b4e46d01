"""What is one sample of single cells: its parts, its second forms, its droplets, and bulk libraries beside it."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scsweep.errors import DatasetError
from tests.helpers import read, triplet, written
from tests.unit.cohort.samples import (
    BARCODES,
    GENES,
    WELLS,
    advised_patterns,
    cells,
    csv_of,
    h5_of,
    lines_of,
    loaded,
    named,
    same,
    table_of,
    thinned,
    wide_cells,
    with_counts,
)

pytestmark = pytest.mark.filterwarnings("ignore")
A = cells(0)
EXONS = thinned(A)
INTRONS = with_counts(A, A.X - EXONS.X)


@pytest.mark.parametrize(
    "names",
    [("s_exon.csv", "s_intron.csv"), ("spliced/s.csv", "unspliced/s.csv"), ("exonic.s.csv", "intronic.s.csv")],
)
def test_a_samples_parts_are_added_up(tmp_path, names):
    detected = INTRONS[::-1, INTRONS.X.getnnz(axis=0) > 0]
    files = {names[0]: csv_of(EXONS), names[1]: csv_of(detected), "t.csv": csv_of(cells(1))}
    data, facts = loaded(written(tmp_path, files))
    assert same(data.X, sparse.vstack([A.X, cells(1).X]))
    assert list(data.obs["batch"].unique()) == ["s", "t"]
    assert set(facts["files_read"]) == set(files)


def test_a_run_named_for_its_introns_that_has_the_exons_too_is_not_added_to_them(tmp_path):
    data, _ = loaded(written(tmp_path, {"s_exons.h5": h5_of(EXONS), "s_introns.h5": h5_of(A)}))
    assert same(data.X, A.X)


def test_samples_named_like_parts_with_their_own_cells_stay_apart(tmp_path):
    files = {"exon.csv": csv_of(A), "intron.csv": csv_of(named(cells(1), BARCODES[30:60]))}
    assert list(loaded(written(tmp_path, files))[0].obs["batch"].unique()) == ["exon", "intron"]


def with_ambient(data, counts):
    """And a thousand droplets that hold `counts` each."""
    ambient = np.random.default_rng(0).multinomial(counts, np.full(data.n_vars, 1 / data.n_vars), 1000)
    matrix = sparse.vstack([data.X, sparse.csr_matrix(ambient)], "csr")
    return anndata.AnnData(matrix, pd.DataFrame(index=[*data.obs_names, *BARCODES[-1000:]]), data.var)


def test_empty_droplets_are_judged_by_the_sum_of_the_parts(tmp_path):
    whole = cells(0, 60, depth=4)
    introns = thinned(whole, np.repeat([0.6, 0.01], [50, 10])[:, None])
    parts = {"spliced.h5": with_counts(whole, whole.X - introns.X), "unspliced.h5": introns}
    data, facts = loaded(written(tmp_path, {name: h5_of(with_ambient(part, 2)) for name, part in parts.items()}))
    assert same(data.X, whole.X)
    assert facts["empty_droplets"] == 1000


@pytest.mark.parametrize(
    ("name", "n_cells"),
    [
        ("raw_feature_bc_matrix.h5", 30),
        ("raw.h5", 1030),
        ("per_sample_outs/raw/sample_filtered_feature_bc_matrix.h5", 1030),
    ],
)
def test_only_a_pipelines_own_name_says_that_shallow_barcodes_are_empty(tmp_path, name, n_cells):
    files = {name: h5_of(with_ambient(cells(0, depth=2), 40))}
    assert loaded(written(tmp_path, files))[0].n_obs == n_cells


def test_a_raw_matrix_with_deep_droplets_gives_way_to_the_cells_called_from_it(tmp_path):
    files = {"raw_feature_bc_matrix.h5": h5_of(with_ambient(A, 300)), "called.csv": csv_of(A)}
    assert loaded(written(tmp_path, files))[1]["files_read"] == ["called.csv"]


@pytest.mark.parametrize("names", [("a.csv", "b.csv"), ("b.csv", "a.csv")])
def test_molecules_come_before_reads(tmp_path, names):
    reads = A.copy()
    reads.X.data += np.random.default_rng(0).poisson(3 * A.X.data)
    assert same(loaded(written(tmp_path, {names[0]: csv_of(A), names[1]: csv_of(reads)}))[0].X, A.X)


def test_counts_come_before_their_zeros_and_ones(tmp_path):
    assert same(loaded(written(tmp_path, {"a.csv": csv_of(with_counts(A, A.X > 0)), "b.csv": csv_of(A)}))[0].X, A.X)


def three_samples():
    return {name: named(cells(seed, 60), BARCODES[60 * seed :][:60]) for seed, name in enumerate("abc")}


@pytest.mark.parametrize(
    ("n_each", "wanted"), [(8, "a.h5 b.h5 c.h5"), (25, "a.h5 b.h5 c.h5"), (55, "a.h5 b.h5 c.h5"), (60, "merged.h5ad")]
)
def test_an_annotated_merge_is_read_only_if_it_has_every_cell_of_its_samples(tmp_path, n_each, wanted):
    parts = three_samples()
    merged = anndata.concat([part[:n_each] for part in parts.values()], merge="same")
    merged.obs["cell_type"] = "T"
    merged.write_h5ad(tmp_path / "merged.h5ad")
    data, facts = loaded(written(tmp_path, {f"{name}.h5": h5_of(part) for name, part in parts.items()}))
    assert (data.n_obs, facts["files_read"]) == (180, wanted.split())


def test_a_subset_is_known_although_other_cells_share_barcodes_by_chance(tmp_path):
    chance = named(cells(1, 20, depth=0.2), BARCODES[40:60])
    own = named(cells(2, 90), BARCODES[200:290])
    whole = cells(0, 150)
    files = {"s.h5": h5_of(whole), "t.h5": h5_of(anndata.concat([whole[:40], chance, own], merge="same"))}
    with pytest.raises(DatasetError, match="cells in common"):
        read(written(tmp_path, files))


def test_the_advice_on_overlapping_files_keeps_the_other_samples(tmp_path):
    whole = cells(0, 120)
    files = {"early.csv": csv_of(whole[:75]), "late.csv": csv_of(whole[50:]), "other.csv": csv_of(cells(1))}
    with pytest.raises(DatasetError, match="25 cells in common") as refusal:
        read(written(tmp_path, files))
    assert {loaded(tmp_path, files=pattern)[0].n_obs for pattern in advised_patterns(refusal.value)} == {105, 100}


def test_a_librarys_subsets_do_not_become_its_batches(tmp_path):
    whole = cells(0, 100)
    files = {"s.h5": h5_of(whole), "T.csv": csv_of(whole[:50]), "B.csv": csv_of(whole[50:90])}
    assert loaded(written(tmp_path, files))[1]["files_read"] == ["s.h5"]


def test_gene_activities_are_not_a_multiomes_rna(tmp_path):
    peaks = table_of(A).set_axis([f"chr1:{number}000-{number}500" for number in range(1, 201)], axis=1)
    written(tmp_path, {"peaks.csv": peaks.to_csv().encode(), "GeneScores.csv": csv_of(cells(1))})
    assert "gene activities" in loaded(tmp_path)[1]["files_not_read"]["GeneScores.csv"]
    assert same(loaded(tmp_path, files="GeneScores*")[0].X, cells(1).X)


def test_cells_that_were_numbered_anew_are_read_once(tmp_path):
    some = named(A[:4:-1, :20:-1], [f"cell{number}" for number in range(25)])
    data, facts = loaded(written(tmp_path, {"s.h5": h5_of(A), "figure.csv": csv_of(some)}))
    assert same(data.X, A.X)
    assert "another form of s.h5" in facts["files_not_read"]["figure.csv"]


def test_equal_counts_of_one_shared_gene_do_not_make_two_panels_one_sample(tmp_path):
    files = {}
    for seed, genes in enumerate((GENES[:100], GENES[99:])):
        table = table_of(cells(seed))[genes].set_axis([f"cell{seed}{number:02}" for number in range(30)])
        table[GENES[99]] = range(500, 530)
        files[f"{seed}.csv"] = table.to_csv().encode()
    with pytest.raises(DatasetError, match="different species or references"):
        read(written(tmp_path, files))


def test_plates_of_zeros_and_ones_are_told_from_copies(tmp_path):
    plates = [named(with_counts(A, cells(seed).X > 0), WELLS[:30]) for seed in (0, 1, 0)]
    data, facts = loaded(written(tmp_path, {f"{number}.csv": csv_of(plate) for number, plate in enumerate(plates)}))
    assert data.n_obs == 60
    assert "1.csv" in facts["files_read"]


def test_aggregated_libraries_give_way_to_their_samples(tmp_path):
    parts = [cells(0), named(cells(1), BARCODES[30:60])]
    aggregated = anndata.concat(parts, merge="same")
    aggregated.obs_names = [*BARCODES[:30], *(barcode.replace("-1", "-2") for barcode in BARCODES[30:60])]
    files = {"aggr.h5": h5_of(thinned(aggregated)), "a.h5": h5_of(parts[0]), "b.h5": h5_of(parts[1])}
    assert loaded(written(tmp_path, files))[1]["files_read"] == ["a.h5", "b.h5"]


def test_a_small_panel_on_the_same_wells_is_not_dropped_as_antibodies(tmp_path):
    whole = named(cells(0), WELLS[:30])
    panel = named(cells(1)[:, :40], WELLS[:30])
    with pytest.raises(DatasetError, match="their panels differ") as refusal:
        read(written(tmp_path, {"whole.csv": csv_of(whole), "panel.csv": csv_of(panel)}))
    assert [loaded(tmp_path, files=pattern)[0].n_vars for pattern in advised_patterns(refusal.value)] == [200, 40]


def test_a_deep_plate_is_cells_but_as_many_deep_days_are_bulk(tmp_path):
    deep = cells(1, 48, depth=50)
    days = [f"donor{donor}_D{day}" for donor in range(12) for day in (1, 3, 7, 14)]
    for names, n_cells in ((WELLS[:48], 78), (days, 30)):
        files = {"droplets.csv": csv_of(A), "deep.csv": csv_of(named(deep, names))}
        assert loaded(written(tmp_path / names[0], files))[0].n_obs == n_cells


@pytest.mark.parametrize(
    ("names", "dropouts", "is_read"),
    [
        ([f"patient{number}" for number in range(30)], 0, False),
        ([f"library_{barcode[:8]}" for barcode in BARCODES[:6]], 0, False),
        ([f"patient{number}" for number in range(30)], 0.3, True),
    ],
)
def test_deep_columns_that_lack_only_rare_genes_are_bulk(tmp_path, names, dropouts, is_read):
    rng = np.random.default_rng(0)
    means = np.repeat([20_000, 0.2], [60, 140])
    counts = rng.poisson(means, (len(names), 200)) * (rng.random((len(names), 200)) >= dropouts)
    files = {"droplets.csv": csv_of(A), "deep.csv": pd.DataFrame(counts, names, GENES).T.to_csv().encode()}
    assert ("deep.csv" in loaded(written(tmp_path, files))[1]["files_read"]) == is_read


def test_a_few_deep_cells_are_kept_beside_many_like_them(tmp_path):
    many = named(cells(0, depth=500), [f"a{number}" for number in range(30)])
    few = named(cells(1, 10, depth=500), [f"b{number}" for number in range(10)])
    written(tmp_path, {"many.csv": csv_of(many), "few.csv": csv_of(few)})
    assert loaded(tmp_path)[0].n_obs == 40
    with pytest.raises(DatasetError, match="as bulk libraries do"):
        read(tmp_path / "few.csv")


def file_of_each(table, name):
    return {name.format(cell): row.to_csv(sep="\t", header=False).encode() for cell, row in table.iterrows()}


@pytest.mark.parametrize("name", ["{plate}/{{}}.counts", "{plate}/{{}}/htseq.txt"])
def test_the_folders_of_single_cells_files_are_their_batches(tmp_path, name):
    files = {}
    for seed, plate in enumerate(("p1", "p2")):
        files |= file_of_each(table_of(named(cells(seed, 4), WELLS[:4])), name.format(plate=plate))
    data, _ = loaded(written(tmp_path, files))
    assert same(data.X, sparse.vstack([cells(0, 4).X, cells(1, 4).X]))
    assert list(data.obs["batch"].items()) == [(f"{p}_{well}", p) for p in ("p1", "p2") for well in WELLS[:4]]


def test_bulk_and_lengths_among_single_cells_files_are_listed(tmp_path):
    table = wide_cells(WELLS[:24])
    others = pd.DataFrame({"tube": 300, "lengths": 2000}, table.columns).T
    data, facts = loaded(written(tmp_path, file_of_each(pd.concat([table, others]), "{}.txt")))
    assert same(data[table.index].X, table.to_numpy())
    assert data.n_obs == 24
    assert all("a bulk library, or the genes' lengths" in facts["files_not_read"][f"{n}.txt"] for n in others.index)


@pytest.mark.parametrize(("other", "factor"), [("reads", 3), ("fpkm", 1.37), ("htseq.counts", 1)])
def test_a_cell_with_two_files_is_read_once(tmp_path, other, factor):
    table = table_of(named(A, WELLS[:30]))
    files = file_of_each(table, "{}_umi.txt") | file_of_each(table * factor, f"{{}}_{other}.txt")
    data, facts = loaded(written(tmp_path, files))
    assert same(data[table.index].X, A.X)
    assert (data.n_obs, len(facts["files_not_read"])) == (30, 30)


@pytest.mark.parametrize(
    ("titles", "row"),
    [
        ("gene reads umis", "{gene} 99 {n}"),
        ("gene unstranded forward reverse", "{gene} {n} 1 2"),
        ("id symbol count", "{gene} name {n}"),
        ("gene_id length effective_length expected_count TPM", "{gene} 900 700 {n}.00 1.25"),
    ],
)
def test_the_columns_of_one_cells_file_are_not_cells(tmp_path, titles, row):
    files = {}
    for cell, counts in table_of(named(A[:3], WELLS[:3])).iterrows():
        files[f"{cell}.txt"] = lines_of([titles, *(row.format(gene=gene, n=n) for gene, n in counts.items())])
    assert same(loaded(written(tmp_path, files))[0].X, A.X[:3])


def test_a_cells_exons_and_introns_in_its_own_folder_are_added_up(tmp_path):
    files = {}
    for name, part in {"exon": EXONS, "intron": INTRONS}.items():
        files |= file_of_each(table_of(named(part[:4], WELLS[:4])), f"{{}}/{name}.txt")
    data, _ = loaded(written(tmp_path, files))
    assert same(data.X, A.X[:4])
    assert list(data.obs_names) == WELLS[:4]


def test_long_tables_with_an_unknown_title_are_not_one_cell_each(tmp_path):
    entries = table_of(named(A, WELLS[:30])).rename_axis(index="well", columns="gene").T.stack().rename("count")
    with pytest.raises(DatasetError, match="title its columns gene, cell and count"):
        read(written(tmp_path, dict.fromkeys(["a.csv", "b.csv"], entries.to_csv().encode())))


def test_htseq_files_with_symbols(tmp_path):
    files = {}
    for number, counts in enumerate(A.X[:3].toarray().astype(int)):
        rows = ("\t".join(map(str, row)) for row in zip(A.var["gene_ids"], GENES, counts, strict=True))
        files[f"cell{number}.count"] = lines_of([*rows, "__no_feature\t\t90"])
    data, _ = loaded(written(tmp_path, files))
    assert same(data.X, A.X[:3])
    assert list(data.obs_names) == ["cell0", "cell1", "cell2"]


def test_missing_values_in_a_matrixs_cell_metadata(tmp_path):
    files = triplet(A[:3], suffix="")
    files["barcodes.tsv"] = "barcode\tcell_type\n{}\tT\n{}\tNA\n{}\t\n".format(*BARCODES[:3]).encode()
    assert list(loaded(written(tmp_path, files))[0].obs["cell_type"].isna()) == [False, True, True]


@pytest.mark.parametrize(("listed", "notes"), [("30.0", []), ("31.0", ["lists 31"]), ("1,200", ["as a plain number"])])
def test_listed_cells_are_compared_or_a_note_says_why_not(tmp_path, listed, notes):
    _, facts = loaded(written(tmp_path, {"s.h5": h5_of(A)}), listed_cells=listed)
    assert all(map(str.endswith, facts["notes"], notes, strict=True))
