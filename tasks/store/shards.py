"""Shards: Arrow IPC files named by content key, written atomically and checked on reading."""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from scsweep.errors import UsageError
from scsweep.util import blocks
from scsweep.util.cache import cache_folder
from scsweep.util.hashing import digest

from .files import Files

FORMAT_VERSION = 1
Kind = Literal["cells", "embeddings", "maps", "scores", "skips", "failures", "reads"]

_MARK = b"scsweep-sha256:"
# The checksum covers the whole file as it is with this in the checksum's place.
_BLANK_CHECKSUM = _MARK + b"0" * 64
_SMALLEST_PIECE = 2**22
"""Larger than any shard's header or footer, so that no checksum lies across two pieces."""


@dataclass(frozen=True)
class Shard:
    table: pa.Table
    info: dict[str, Any]


@dataclass(frozen=True)
class OpenShard:
    """A checked shard whose rows have not been read."""

    reader: pa.ipc.RecordBatchFileReader
    info: dict[str, Any]


def check_format(version: int, item: str) -> None:
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{item} has format {version}, and this scsweep reads up to {FORMAT_VERSION}. Upgrade scsweep."
        )


class Store(Files):
    """A sweep's files, with its shards."""

    def write(self, kind: Kind, key: str, table: pa.Table, info: dict[str, Any]) -> None:
        """It is written twice, first only to be hashed, so that no copy of it is held."""
        metadata = {"format": str(FORMAT_VERSION), "key": key, "info": json.dumps(info)}
        hashed = _HashedStream()
        _write_table(hashed, table, metadata | {"checksum": _BLANK_CHECKSUM})
        name = shard_name(kind, key)
        with self.writing(name) as stream:
            _write_table(stream, table, metadata | {"checksum": _stated_form(hashed.hash)})
        if blocks.is_large(table.nbytes):
            self._remember(name, is_intact=True)

    def keys(self, kind: Kind) -> list[str]:
        return [name.removesuffix(".arrow") for name in self.names_in(f"shards/{kind}")]

    def intact(self, kind: Kind, key: str) -> bool:
        """False if it is missing, damaged or another key's. A large one is hashed again only if its file changed."""
        name = shard_name(kind, key)
        with self.reading(name) as file:
            if file is None:
                return False
            if blocks.is_large(file.size()) and self._memo(name).exists():
                return True
            return self._checked(name, key, file) is not None

    @contextmanager
    def opened(self, kind: Kind, key: str) -> Iterator[OpenShard | None]:
        """None if it is not intact. It is always hashed."""
        name = shard_name(kind, key)
        with self.reading(name) as file:
            source = None if file is None else self._checked(name, key, file)
            if source is None:
                yield None
                return
            reader = pa.ipc.open_file(source)
            metadata = reader.schema.metadata
            check_format(int(metadata[b"format"]), name)
            yield OpenShard(reader, json.loads(metadata[b"info"]))

    def read(self, kind: Kind, key: str) -> Shard | None:
        with self.opened(kind, key) as shard:
            if shard is None:
                return None
            return Shard(shard.reader.read_all().replace_schema_metadata(), shard.info)

    def require(self, kind: Kind, key: str) -> Shard:
        if (shard := self.read(kind, key)) is None:
            raise self.damaged(kind, key)
        return shard

    def damaged(self, kind: Kind, key: str) -> UsageError:
        return UsageError(f"{shard_name(kind, key)} in {self.root} is missing or damaged. Run the sweep again.")

    def _checked(self, name: str, key: str, file: pa.NativeFile) -> pa.NativeFile | None:
        """Where to read an intact shard from. A small one is fetched once, since a store may be far away."""
        if not blocks.is_large(file.size()):
            content = pa.BufferReader(file.read_buffer())
            return content if _matches_checksum(content, key) else None
        is_intact = _matches_checksum(file, key)
        self._remember(name, is_intact=is_intact)
        return file if is_intact else None

    def _memo(self, name: str) -> Path:
        """It exists if the file was intact when it had its present size and modification time."""
        return cache_folder() / "intact" / digest(str(self.root), name, self.stamp(name))

    def _remember(self, name: str, *, is_intact: bool) -> None:
        memo = self._memo(name)
        with suppress(OSError):  # Without a memo, the shard is hashed.
            if is_intact:
                memo.parent.mkdir(parents=True, exist_ok=True)
                memo.touch()
            else:
                memo.unlink()


def shard_name(kind: Kind, key: str) -> str:
    return f"shards/{kind}/{key}.arrow"


class _HashedStream(io.RawIOBase):
    def __init__(self) -> None:
        self.hash = hashlib.sha256()

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        self.hash.update(content)
        return len(content)


def _write_table(stream: Any, table: pa.Table, metadata: dict[str, Any]) -> None:
    table = table.replace_schema_metadata(metadata)
    with pa.ipc.new_file(stream, table.schema) as writer:
        writer.write_table(table)


def _stated_form(sha256: Any) -> bytes:
    return _MARK + sha256.hexdigest().encode()


def _matches_checksum(file: pa.NativeFile, key: str) -> bool:
    """It works on the raw bytes, so that Arrow never parses a damaged file."""
    size = file.size()
    last_start = max(0, size // _SMALLEST_PIECE - 1) * _SMALLEST_PIECE
    last_piece = file.read_at(size - last_start, last_start)
    mark = last_piece.rfind(_MARK)
    if mark < 0 or last_piece.rfind(key.encode()) < 0:
        return False
    stated = last_piece[mark : mark + len(_BLANK_CHECKSUM)]
    sha256 = hashlib.sha256()
    for start in range(0, last_start, _SMALLEST_PIECE):
        piece = file.read_at(_SMALLEST_PIECE, start)
        sha256.update(piece if start else piece.replace(stated, _BLANK_CHECKSUM))
    sha256.update(last_piece.replace(stated, _BLANK_CHECKSUM))
    return _stated_form(sha256) == stated
