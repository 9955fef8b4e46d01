"""The files of a sweep, in a folder or an object store."""

import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
from pyarrow import fs

from scsweep.errors import StorageError, UsageError
from scsweep.util.cache import cache_folder
from scsweep.util.hashing import sha256

_PARTIAL = ".scsweep-partial"
_PARTIAL_NAME = re.compile(r"[0-9a-f]{32}\.partial")
_REQUESTS_AT_ONCE = 32
_BUFFER_BYTES = 2**16


class Files:
    def __init__(self, root: str | Path) -> None:
        self.is_remote = "://" in str(root)
        self.root: Path | str
        self.local: Path
        """A folder on this machine for what an object store cannot hold: the sweep's own, where it has one."""
        if self.is_remote:
            self.root = str(root)
            self._fs, self._base = _object_store(self.root)
            place = sha256(self._base)[:12]
            self.local = cache_folder() / "sweeps" / place / Path(self._base).name
        else:
            self.root = self.local = Path(root).expanduser().absolute()
            self._fs, self._base = fs.LocalFileSystem(), str(self.root)

    def put(self, name: str, content: bytes) -> None:
        with self.writing(name) as stream:
            stream.write(content)

    @contextmanager
    def writing(self, name: str) -> Iterator[pa.NativeFile]:
        """Write a file so that a reader, or a crash, sees all of it or none."""
        target = f"{self._base}/{name}"
        # An object appears only once it is whole.
        partial = target if self.is_remote else f"{self._base}/{_PARTIAL}/{uuid.uuid4().hex}.partial"
        try:
            for path in () if self.is_remote else (target, partial):
                self._fs.create_dir(path.rpartition("/")[0])
            with self._fs.open_output_stream(partial, compression=None, buffer_size=_BUFFER_BYTES) as stream:
                yield stream
            if not self.is_remote:
                self._fs.move(partial, target)
        except OSError as error:
            if not self.is_remote:
                with suppress(OSError):
                    self._fs.delete_file(partial)
            raise StorageError(
                f"Cannot write to {self.root}: {os.strerror(error.errno) if error.errno else error}."
            ) from None

    def get(self, name: str) -> bytes | None:
        with self.reading(name) as file:
            return None if file is None else file.read()

    def reading(self, name: str) -> AbstractContextManager[pa.NativeFile | None]:
        """None if there is no such file."""
        try:
            return self._fs.open_input_file(f"{self._base}/{name}")
        except FileNotFoundError, NotADirectoryError:
            return nullcontext()

    def stamp(self, name: str) -> tuple[int | None, int | None]:
        """A file's size and modification time, if it exists."""
        info = self._fs.get_file_info(f"{self._base}/{name}")
        return info.size, info.mtime_ns

    def has(self, name: str) -> bool:
        return self._fs.get_file_info(f"{self._base}/{name}").type != fs.FileType.NotFound

    def names_in(self, folder: str) -> list[str]:
        found = self._fs.get_file_info(fs.FileSelector(f"{self._base}/{folder}", allow_not_found=True))
        return sorted(info.base_name for info in found)

    def is_obstructed(self, name: str) -> bool:
        """Whether a folder or a link has this name, or a file has the name of one of its folders."""
        if self.is_remote:
            return False
        path = self.local / name
        folders = [self.local / folder for folder in Path(name).parents]
        return path.is_symlink() or path.is_dir() or any(folder.is_file() for folder in folders)

    def remove(self, name: str) -> None:
        """A file, and the folders that this leaves empty."""
        if not self.has(name):
            return
        self._fs.delete_file(f"{self._base}/{name}")
        if not self.is_remote:
            with suppress(OSError):
                for folder in Path(name).parents[:-1]:
                    (self.local / folder).rmdir()

    def remove_partial_writes(self) -> None:
        """What a killed `put` has left."""
        if not self.is_remote:
            for name in filter(_PARTIAL_NAME.fullmatch, self.names_in(_PARTIAL)):
                self.remove(f"{_PARTIAL}/{name}")
            with suppress(OSError):
                (self.local / _PARTIAL).rmdir()

    def map[Item, Result](self, read: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Many reads, side by side where each would wait for the network."""
        if not self.is_remote:
            return list(map(read, items))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(read, items))


def _object_store(uri: str) -> tuple[fs.FileSystem, str]:
    parts = urlsplit(uri)
    if "@" in uri.partition("?")[0]:
        raise UsageError("The output URI holds credentials. Put them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    if parts.scheme not in ("s3", "gs") or not parts.netloc:
        raise UsageError(f"{uri} is no place for a sweep. Give a folder, s3://BUCKET/PATH or gs://BUCKET/PATH.")
    try:
        filesystem, base = fs.FileSystem.from_uri(uri)
        if filesystem.get_file_info(parts.netloc).type == fs.FileType.NotFound:
            raise UsageError(f"The bucket of {uri} does not exist. Create it first.")
    except (OSError, pa.ArrowException) as error:
        raise UsageError(f"Cannot open {uri}: {error}. Check the endpoint, the region and the credentials.") from None
    return filesystem, base.rstrip("/")
