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
_MACOS_METADATA = re.compile(r"(?:^|/)(?:\._|__MACOSX/)")
_Member = tuple[str, int, Callable[[], Any]]


def _most_bytes_by_ratio(packed: Path) -> int:
    return max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * packed.stat().st_size)


def most_bytes_from(packed: Path, folder: Path) -> int:
    """How much a compressed file may unpack to, in `folder`."""
    return min(_most_bytes_by_ratio(packed), shutil.disk_usage(folder).free)


class Unpacker:
    """The limits hold for one archive and all that is nested in it. Members that are not `wanted` stay packed."""

    def __init__(self, outermost: Path, folder: Path, wanted: Callable[[str], bool] = lambda name: True) -> None:
        self.left_packed: list[Path] = []
        """Where each unwanted member would have gone."""
        self._name = outermost.name
        self._wanted = wanted
        self._limit = most_bytes_from(outermost, folder)
        self._bytes = 0
        self._skippable = _most_bytes_by_ratio(outermost)
        self._members = 0

    def unpack(self, path: Path, target: Path, depth: int = 1) -> None:
        """Into the folder `target`. A nested archive becomes a folder of its name."""
        if depth > MAX_DEPTH:
            raise DatasetError(f"{self._name} nests archives more than {MAX_DEPTH} deep. Unpack it yourself.")
        try:
            written = self._write_members(path, target)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
            raise DatasetError(f"{path.name} is truncated or damaged ({error}). Copy or download it again.") from None
        except (RuntimeError, NotImplementedError, OSError) as error:
            raise DatasetError(f"{path.name} cannot be unpacked ({error}). Unpack it yourself.") from None
        for file in dict.fromkeys(written):
            if ARCHIVE.search(file.name) or GZIPPED_HDF5.search(file.name):
                self.unpack(file, _unpacked_at(file), depth + 1)
                file.unlink()

    def _write_members(self, path: Path, target: Path) -> list[Path]:
        written = []
        for name, size, opener in _members(path):
            self._count_member()
            file = target / self._safe(name)
            if self._wanted(name) and not _MACOS_METADATA.search(name):
                self._count_bytes(size)
                self._copy(opener(), file, size)
                written.append(file)
            else:
                self._count_skipped(size)
                self.left_packed.append(file)
        return written

    def _safe(self, name: str) -> PurePosixPath:
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise DatasetError(
                f"{self._name} holds '{name}', which points outside its folder. Do not trust this archive."
            )
        return path

    def _count_member(self) -> None:
        self._members += 1
        if self._members > MAX_MEMBERS:
            raise DatasetError(f"{self._name} holds over {MAX_MEMBERS:,} files. Unpack what you need yourself.")

    def _count_bytes(self, size: int) -> None:
        self._bytes += size
        if self._bytes > self._limit:
            raise DatasetError(
                f"{self._name} unpacks to over {self._limit / 2**20:,.0f} MB, which is over {MAX_RATIO} times its size "
                "or more than the disk has free. Unpack what you need yourself."
            )

    def _count_skipped(self, size: int) -> None:
        """A member that stays packed takes no room on the disk, but may take time to read past."""
        self._skippable -= size
        if self._skippable < 0:
            raise DatasetError(
                f"{self._name} unpacks to over {MAX_RATIO} times its size. Unpack what you need yourself."
            )

    def _copy(self, stream: AbstractContextManager[IO[bytes]], file: Path, announced: int) -> None:
        """The announced size has been counted already. A gzip file announces none."""
        file.parent.mkdir(parents=True, exist_ok=True)
        with stream as source, file.open("wb") as sink:
            while chunk := source.read(2**20):
                self._count_bytes(max(0, len(chunk) - announced))
                announced = max(0, announced - len(chunk))
                sink.write(chunk)


def _unpacked_at(path: Path) -> Path:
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
