"""Downloads from a local server that has the archives' layouts, and their faults."""

import hashlib
import json
from pathlib import Path

import pandas as pd
import pytest

from scsweep.cli.fetching import fetch_sources
from scsweep.cohort.cohort_table import read_cohort
from scsweep.cohort.examples import simulate
from scsweep.cohort.load import load_datasets
from scsweep.cohort.remote import collections
from scsweep.cohort.remote.collections import named_cohort
from scsweep.cohort.sources import datasets_in
from scsweep.errors import DatasetError
from scsweep.util import download
from tests.archive import CHALLENGE, CONTENT, URL, geo_record, publish_simulated_series
from tests.helpers import cli, read_one, triplet, written

UUID = "0" * 8 + "-0000" * 3 + "-" + "1" * 12


def get(sha256=None):
    return download.download(URL, sha256, lambda *_: None)


@pytest.fixture
def geo(archive):
    publish_simulated_series(archive)
    return archive


def test_a_cut_download_resumes_and_is_then_cached(archive):
    archive.faults[URL] = ["cut"] * 7
    assert get().read_bytes() == CONTENT
    starts = [int(asked[6:-1]) for _, asked in archive.asked[1:]]
    assert len(starts) == 7
    assert 0 < starts[0] < starts[1]
    archive.asked.clear()
    assert get(hashlib.sha256(CONTENT).hexdigest().upper()).read_bytes() == CONTENT
    assert not archive.asked
    get().write_bytes(b"damaged")
    assert get().read_bytes() == CONTENT


def test_a_file_that_changed_between_runs_is_not_spliced(archive):
    archive.faults[URL] = ["cut", 404]
    with pytest.raises(DatasetError, match="HTTP 404"):
        get()
    archive.files[URL] = CONTENT[::-1]
    assert get().read_bytes() == CONTENT[::-1]


def test_retries_are_polite_and_bounded(archive, monkeypatch):
    monkeypatch.setattr(download, "FIRST_PAUSE", 0.01)
    archive.faults[URL] = [429] + [503] * 9
    with pytest.raises(DatasetError, match=r"could not be downloaded \(HTTP 503\)"):
        get()
    assert archive.pauses[1::2] == [1, 0.02, 0.04, 0.08, 0.16]
    assert archive.pauses[::2] == pytest.approx([turn / 3 for turn in range(1, 7)])


def test_a_wrong_checksum_is_refused(archive):
    with pytest.raises(DatasetError, match="has the SHA-256"):
        get("0" * 64)


def test_a_series_and_a_sample(geo):
    series = read_one("GSE1001")
    assert series.obs["batch"].value_counts().to_dict() == {"GSM2001_s": 60, "GSM2002_s": 60}
    assert (series.X[60:] != simulate("rna", 60, 1).X).nnz == (series.X[60:] != read_one("gsm2002").X).nnz == 0
    assert not [url for url, _ in geo.asked if geo.files[url] == b"huge"]
    geo.asked.clear()
    assert read_one("GSE1001").n_obs == 120
    assert not geo.asked


def test_cellxgene_by_dataset_id_version_id_or_page(archive, data):
    api, file = "https://api.cellxgene.cziscience.com/curation/v1", "https://datasets.cellxgene.cziscience.com/v.h5ad"
    version = {"assets": [{"filetype": "RDS", "url": URL}, {"filetype": "H5AD", "url": file}]}
    archive.files[file] = (data / "a.h5ad").read_bytes()
    archive.files[f"{api}/datasets/{UUID}/versions"] = json.dumps([version, {}]).encode()
    archive.files[f"{api}/dataset_versions/{UUID.replace('1', '2')}"] = json.dumps(version).encode()
    for source in (f"cellxgene:{UUID}", UUID.replace("1", "2"), f"https://cellxgene.cziscience.com/e/{UUID}.cxg/"):
        assert read_one(source).obs["cell_type"].nunique() == 5


def test_fetch_writes_a_table_and_keeps_the_users_edits(geo, tmp_path, data):
    secret = "https://example.org/a.h5ad?token=secret"
    geo.files[secret] = (data / "a.h5ad").read_bytes()
    sources, table = (
        ["GSM2001", "GSE1002", "PRJEB1", "https://example.org/gone.h5", secret],
        tmp_path / "data/cohort.csv",
    )
    run = cli("fetch", *sources, cwd=tmp_path)
    assert run.returncode == 1
    assert all(part in run.stdout for part in ("GSE1002 is restricted", "holds sequencing reads", "HTTP 404", "2 of 5"))
    assert "downloading a.h5ad" in run.stderr
    assert "secret" not in table.read_text() + run.stdout + run.stderr
    rows = {dataset.id: dataset for dataset in read_cohort(table)}
    assert (rows["GSM2001"].study, rows["a"].path, rows["a"].label_key) == ("GSE1001", tmp_path / "data/a.h5ad", None)

    table.write_text(table.read_text().replace("PRJEB1,PRJEB1", f"PRJEB1,{data}/b.h5ad"))
    (tmp_path / "data/a.h5ad").unlink()
    assert fetch_sources(["PRJEB1", secret], table.parent, None, table_only=False)
    found = json.loads(cli("check", table, "--json").stdout)
    assert {one["dataset"]: one["cells"] for one in found} == {
        "GSM2001": 60,
        "GSE1002": None,
        "PRJEB1": 80,
        "gone": None,
        "a": 80,
    }


def test_the_papers_manifest(archive, shared, tmp_path):
    archive.files[collections.MANIFEST_URL] = (shared / "data/published_manifest.csv").read_bytes()
    assert fetch_sources(["paper"], tmp_path, None, table_only=True)
    assert read_cohort(tmp_path / "cohort.csv") == named_cohort("paper")
    table = pd.read_csv(tmp_path / "cohort.csv", dtype=str).set_index("id")
    assert table["modality"].value_counts().to_dict() == {"rna": 100, "atac": 100}
    assert list(table.index[table["restricted"].notna()]) == [f"restricted_{number}" for number in range(1, 7)]
    assert not any(word in (tmp_path / "cohort.csv").read_text() for word in ("BCG", "GSM82486", "GSE266511"))
    assert table["exclude"].dropna().to_dict() == dict.fromkeys(
        ["GSE183904_GastricHmCancer", "GSE226131_HSCMmAged", "GSE145926_new"], "reserved for a case study"
    )
    assert table["files"].eq("first-10x").sum() == 51
    assert list(table.loc[["endo_GSE84133", "GSE164378_new"], "files"]) == ["*human*", "*RNA_3P*"]
    assert table.loc["GSM8002549_Veh-Veh_R1_filtered_peak_bc_matrix", ["study", "listed_cells"]].fillna(
        ""
    ).tolist() == ["GSE252523", ""]
    assert [len(named_cohort(name)) for name in ("case-studies", "tabula-sapiens")] == [6, 26]


def test_a_web_page_is_never_kept_as_the_download(archive):
    archive.files[URL] = CHALLENGE
    with pytest.raises(DatasetError, match="sent a web page"):
        get()
    archive.files[URL] = CONTENT
    assert get().read_bytes() == CONTENT


def test_403_is_tried_again_at_ncbi_alone(geo):
    geo.faults[geo_record("GSM2001")] = [403]
    geo.faults[URL] = [403]
    assert read_one("GSM2001").n_obs == 60
    with pytest.raises(DatasetError, match="HTTP 403"):
        get()


@pytest.mark.parametrize("reply", [b"", b"<html>", b"[]", b'{"assets": [1]}'])
def test_a_strange_reply_is_one_datasets_problem(archive, data, reply):
    archive.files[f"https://api.cellxgene.cziscience.com/curation/v1/dataset_versions/{UUID}"] = reply
    remote, local = load_datasets(datasets_in([UUID, data / "a.h5ad"], Path(), {}), lambda *_: None)
    assert "describes no dataset" in remote.problem
    assert local.problem is None


def test_an_unwritable_cache_names_its_variable(archive, tmp_path, monkeypatch):
    (tmp_path / "home").write_text("")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    for source in (URL, written(tmp_path / "x", triplet(simulate("rna", 20, 0)))):
        with pytest.raises(DatasetError, match="Set XDG_CACHE_HOME"):
            read_one(source)


OWN_ROWS = [
    "\ufeff# My cohort",
    "ID;Path;URL;My Notes",
    'mine;;https://example.org/get?id=7;"a; b"',
    "# to do",
    "",
    "theirs;../x.h5ad",
    "GSM2002;GSM2002;;kept",
]


def test_fetch_changes_only_the_rows_that_it_fetched(geo, tmp_path):
    table = tmp_path / "cohort.csv"
    table.write_bytes("\r\n".join(OWN_ROWS).encode())
    assert fetch_sources(["GSM2002", "GSM2001"], tmp_path, None, table_only=False)
    assert table.read_bytes().decode().split("\r\n") == [
        OWN_ROWS[0],
        f"{OWN_ROWS[1]};modality;study;fetched_from",
        *OWN_ROWS[2:-1],
        "GSM2002;./GSM2002.h5ad;;kept;rna;GSE1001;GSM2002",
        "GSM2001;./GSM2001.h5ad;;;rna;GSE1001;GSM2001",
        "",
    ]
    before = table.read_bytes()
    assert fetch_sources(["GSM2002"], tmp_path, None, table_only=False)
    assert table.read_bytes() == before


def test_a_new_column_of_keys_leaves_the_other_rows_as_they_read(tmp_path):
    table = tmp_path / "cohort.csv"
    table.write_text("\n".join(OWN_ROWS), encoding="utf-8")
    before = read_cohort(table)
    assert fetch_sources(["tabula-sapiens"], tmp_path, None, table_only=True)
    assert read_cohort(table) == before + named_cohort("tabula-sapiens")
