"""Unpacking tar, zip and gzip, within limits and never outside the given folder."""

import gzip
import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from scsweep.errors import DatasetError

MAX_DEPTH = 3
MAX_MEMBERS = 100_000
MAX_RATIO = 500
ALWAYS_ALLOWED_BYTES = 2**28
ARCHIVE = re.compile(r"(?i)\.(?:tar|tgz|zip|tar\.(?:gz|bz2|xz))$")
GZIPPED_HDF5 = re.compile(r"(?i)\.(?:h5|hdf5|h5ad|h5mu|loom)\.gz$")
_NEVER_READ = re.compile(
    r"(?i)\.(?:bam|bai|bw|bigwig|fastq|fq|cloupe|tbi|rds|tiff?)(?:\.gz)?$|fragments|(?:^|/)(?:\._|__MACOSX/)"
)
_Member = tuple[str, int, Callable[[], Any]]


class Unpacker:
    """The limits hold for one archive and all that is nested in it."""

    def __init__(self, outermost: Path, folder: Path) -> None:
        self._name, self._members = outermost.name, 0
        allowed = max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * outermost.stat().st_size)
        self._limit = self._left = min(allowed, shutil.disk_usage(folder).free)

    def unpack(self, path: Path, target: Path, depth: int = 1) -> None:
        """Into the folder `target`. A nested archive becomes a folder of its name."""
        if depth > MAX_DEPTH:
            raise DatasetError(f"{self._name} nests archives more than {MAX_DEPTH} deep. Unpack it yourself.")
        nested = []
        try:
            for name, size, opener in _members(path):
                self._spend(size, members=1)
                if not _NEVER_READ.search(name):
                    self._copy(opener(), file := target / self._safe(name), size)
                    nested += [file] if ARCHIVE.search(name) or GZIPPED_HDF5.search(name) else []
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
            raise DatasetError(f"{path.name} is truncated or damaged ({error}). Copy or download it again.") from None
        except (RuntimeError, NotImplementedError, OSError) as error:
            raise DatasetError(f"{path.name} cannot be unpacked ({error}). Unpack it yourself.") from None
        for file in dict.fromkeys(nested):
            self.unpack(file, unpacked_at(file), depth + 1)
            file.unlink()

    def _safe(self, name: str) -> PurePosixPath:
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise DatasetError(
                f"{self._name} holds '{name}', which points outside its folder. Do not trust this archive."
            )
        return path

    def _spend(self, size: int, members: int = 0) -> None:
        self._left, self._members = self._left - size, self._members + members
        if self._left < 0:
            raise DatasetError(
                f"{self._name} unpacks to over {self._limit / 2**20:,.0f} MB, which is over {MAX_RATIO} times its size "
                "or more than the disk has free. Unpack what you need yourself."
            )
        if self._members > MAX_MEMBERS:
            raise DatasetError(f"{self._name} holds over {MAX_MEMBERS:,} files. Unpack what you need yourself.")

    def _copy(self, stream: AbstractContextManager[IO[bytes]], file: Path, announced: int) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        with stream as source, file.open("wb") as sink:
            while chunk := source.read(2**20):
                self._spend(max(0, len(chunk) - announced))
                announced = max(0, announced - len(chunk))
                sink.write(chunk)


def unpacked_at(path: Path) -> Path:
    return path.with_name(ARCHIVE.sub("", path.name)) if ARCHIVE.search(path.name) else path.parent


def _members(path: Path) -> Iterator[_Member]:
    """Plain files only: a link could lead anywhere."""
    if GZIPPED_HDF5.search(path.name):
        yield path.stem, 0, partial(gzip.open, path)
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            yield from (
                (m.filename, m.file_size, partial(archive.open, m)) for m in archive.infolist() if not m.is_dir()
            )
    else:
        with tarfile.open(path) as tar:
            yield from ((m.name, m.size, partial(tar.extractfile, m)) for m in tar if m.isfile())
            # tarfile takes a file that ends between two members for a whole one.
            assert tar.fileobj is not None
            tar.fileobj.seek(tar.offset)
            if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError("its end is missing")
