"""Archives, their limits, and truncated files."""

import gzip
import io
import tarfile
import zipfile

import pytest

from scsweep.errors import DatasetError
from scsweep.util import archives
from tests.helpers import read, read_one, tar_of, triplet, written
from tests.unit.cohort.samples import same, sample, table_of

pytestmark = pytest.mark.filterwarnings("ignore")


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
    with pytest.raises(DatasetError, match="a/escaped: it is of no format"):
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
        "x.csv.gz": gzip.compress(table_of(sample()).to_csv().encode()),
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


def test_only_datasets_leave_members_packed(tmp_path):
    files = {"model.rds": b"weights", "fragments/vocabulary.bam": b"words"}
    path = written(tmp_path, {"x.tar": tar_of(files)}) / "x.tar"
    archives.Unpacker(path, tmp_path).unpack(path, tmp_path / "out")
    assert {name: (tmp_path / "out" / name).read_bytes() for name in files} == files
