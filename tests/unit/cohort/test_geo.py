"""Layouts that GEO's series have, with simulated counts, on a local imitation of GEO."""

import gzip

import pytest

from scsweep.cli.fetching import fetch_sources
from scsweep.cohort.cohort_table import read_cohort
from scsweep.errors import DatasetError
from tests.archive import CHALLENGE, geo_family, geo_record, publish
from tests.helpers import read, tar_of, triplet
from tests.unit.cohort.samples import BARCODES, GENES, SIDE_FILES, cells, csv_of, frame, h5_of, loaded, same, thinned

pytestmark = pytest.mark.filterwarnings("ignore")


def series(archive, samples, own=None, **fields):
    """GSE1001, with a sample for each dict of files. Each field is a list with a value for each sample."""
    for number, files in enumerate(samples):
        named = {f"GSM200{number}_{name}": content for name, content in files.items()}
        publish(archive, f"GSM200{number}", named, "GSE1001", **{name: all[number] for name, all in fields.items()})
    publish(
        archive, "GSE1001", {f"GSE1001_{name}": content for name, content in {"RAW.tar": b"", **(own or {})}.items()}
    )
    return "GSE1001"


def table(name, data):
    return {f"{name}.csv.gz": gzip.compress(csv_of(data))}


def downloaded(archive):
    return {url.rpartition("/")[2] for url, _ in archive.asked if "/suppl/" in url}


def test_words_in_names_and_mixed_formats_drop_no_sample(archive):
    samples = [table("METASTASIS_dense", cells(0)), table("NORM1", cells(1)), table("hESC_Day0_gene", cells(2))]
    samples += [triplet(cells(3)), {"E15_5_counts.tar.gz": tar_of(triplet(cells(4), "mm10/"), "w:gz")}]
    data, facts = loaded(series(archive, samples, {"tcr.txt": SIDE_FILES["receptors"]}))
    assert data.obs["batch"].nunique() == 5
    assert set(facts["files_not_read"]) == {"GSE1001_RAW.tar", "GSE1001_tcr.txt"}


def test_raw_and_processed_are_one_sample_and_cell_rangers_raw_is_not_downloaded(archive):
    first = triplet(cells(0), "raw_") | triplet(cells(0)[:, 30:], "processed_")
    second = {"raw_feature_bc_matrix.h5": b"huge", "filtered_feature_bc_matrix.h5": h5_of(cells(1))}
    data, facts = loaded(series(archive, [first, second]))
    assert data.shape == (60, 200)
    assert "GSM2001_raw_feature_bc_matrix.h5" in facts["files_not_read"].keys() - downloaded(archive)


def test_antibodies_named_like_genes_are_left_out(archive):
    antibodies = thinned(cells(1))[:, :40].copy()
    del antibodies.var["gene_ids"]
    data, _ = loaded(series(archive, [triplet(cells(0), "RNA_3P-"), triplet(antibodies, "ADT_3P-")]))
    assert same(data.X, cells(0).X)


@pytest.mark.parametrize("libraries", [["lib"], ["lib1", "lib2"]])
def test_single_cells_on_the_series_beside_bulk_on_the_samples(archive, libraries):
    samples = [{"counts.csv": frame(GENES, libraries, scale)} for scale in (1, 2, 3)]
    data, facts = loaded(series(archive, samples, table("umi", cells(0))))
    assert same(data.X, cells(0).X)
    assert len(facts["files_not_read"]) == 4


def test_visium_spots_are_not_joined_with_cells(archive):
    spots = triplet(cells(1), "C1.") | {"C1.tissue_positions_list.csv": frame(BARCODES[:30], ["row", "column"])}
    source = series(archive, [table("immune_counts", cells(0)), spots])
    data, facts = loaded(source)
    assert same(data.X, cells(0).X)
    assert "Visium" in facts["files_not_read"]["GSM2001_C1.matrix.mtx.gz"]
    assert same(loaded(source, files="*.mtx*")[0].X, cells(1).X)


def test_a_series_of_two_species_gives_a_dataset_for_each(archive, tmp_path):
    samples = [table(name, cells(seed)) for seed, name in enumerate(["human1", "human2", "mouse1"])]
    source = series(archive, samples, organism_ch1=["Homo sapiens", "Homo sapiens", "Mus musculus"])
    assert {name: data.n_obs for name, data in read(source).items()} == {"GSE1001_human": 60, "GSE1001_mouse": 30}
    assert loaded(source, files="*human*")[0].n_obs == loaded(source, species="human")[0].n_obs == 60
    for _ in range(2):
        assert fetch_sources([source], tmp_path, None, table_only=False)
        rows = read_cohort(tmp_path / "cohort.csv")
        assert [(row.id, row.study) for row in rows] == [("GSE1001_human", source), ("GSE1001_mouse", source)]


def test_the_papers_rule_takes_one_sample_and_reports_another_count(archive):
    lacking = {name: content for name, content in triplet(cells(0), "a_").items() if "features" not in name}
    source = series(archive, [lacking, triplet(cells(1), "b_", features="genes.tsv"), triplet(cells(2), "c_")])
    data, facts = loaded(source, files="first-10x", listed_cells="31")
    assert same(data.X, cells(1).X)
    assert len(downloaded(archive)) == 3
    assert facts["notes"] == ["30 cells were read, where the cohort lists 31"]
    assert loaded(source, files="first-10x", listed_cells="30")[1]["notes"] == []
    publish(archive, "GSM2003", {"GSM2003_filtered_feature_bc_matrix.h5": h5_of(cells(3))}, "GSE1001")
    publish(archive, "GSE1001", {})
    assert same(loaded(source, files="first-10x", modality="rna")[0].X, cells(3).X)


def test_a_super_series_and_one_without_a_family_file(archive):
    series(archive, [{}], table("umi", cells(0)))
    publish(archive, "GSE1002", {}, relation="SuperSeries of: GSE1001")
    assert same(loaded("GSE1002")[0].X, cells(0).X)
    publish(archive, "GSM2009", table("GSM2009", cells(1)), "GSE1003")
    publish(archive, "GSE1003", {})
    del archive.files[geo_family("GSE1003")]
    assert same(loaded("GSE1003")[0].X, cells(1).X)


def test_a_challenge_is_not_a_missing_record(archive):
    with pytest.raises(DatasetError, match="no public record GSE7"):
        read("GSE7")
    archive.files[geo_record("GSE7")] = CHALLENGE
    with pytest.raises(DatasetError, match=r"challenge for scripts.*Try again later"):
        read("GSE7")


def test_a_sample_with_only_fragments_says_what_to_do(archive):
    series(archive, [{"fragments.tsv.gz": b"huge"}])
    with pytest.raises(DatasetError, match="Give the peak matrix"):
        read("GSM2000")
    assert not downloaded(archive)
