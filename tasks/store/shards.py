"""Shards: Arrow IPC files named by content key, written atomically and checked on reading."""

import json
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from scsweep.errors import UsageError
from scsweep.util.hashing import sha256

from .files import Files

FORMAT_VERSION = 1
Kind = Literal["cells", "embeddings", "maps", "scores", "skips", "failures", "reads"]

_MARK = b"scsweep-sha256:"
# The checksum covers the whole file as it is with this in the checksum's place.
_BLANK_CHECKSUM = _MARK + b"0" * 64


@dataclass(frozen=True)
class Shard:
    table: pa.Table
    info: dict[str, Any]


def check_format(version: int, item: str) -> None:
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{item} has format {version}, and this scsweep reads up to {FORMAT_VERSION}. Upgrade scsweep."
        )


class Store(Files):
    """A sweep's files, with its shards."""

    def write(self, kind: Kind, key: str, table: pa.Table, info: dict[str, Any]) -> None:
        metadata = {
            "format": str(FORMAT_VERSION),
            "key": key,
            "info": json.dumps(info),
            "checksum": _BLANK_CHECKSUM,
        }
        table = table.replace_schema_metadata(metadata)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        content = sink.getvalue().to_pybytes()
        self.put(shard_name(kind, key), content.replace(_BLANK_CHECKSUM, _checksum(content)))

    def keys(self, kind: Kind) -> list[str]:
        return [name.removesuffix(".arrow") for name in self.names_in(f"shards/{kind}")]

    def intact(self, kind: Kind, key: str) -> bytes | None:
        """The shard's bytes, or None if it is missing, damaged or another key's. Either way it has to be computed."""
        content = self.get(shard_name(kind, key))
        if content is None:
            return None
        # Found in the raw bytes, so that Arrow never parses a damaged file.
        start = content.rfind(_MARK)
        stated = content[start : start + len(_BLANK_CHECKSUM)]
        whole = start >= 0 and _checksum(content.replace(stated, _BLANK_CHECKSUM)) == stated
        return content if whole and content.rfind(key.encode()) >= 0 else None

    def read(self, kind: Kind, key: str) -> Shard | None:
        if (content := self.intact(kind, key)) is None:
            return None
        table = pa.ipc.open_file(pa.py_buffer(content)).read_all()
        metadata = table.schema.metadata
        check_format(int(metadata[b"format"]), shard_name(kind, key))
        return Shard(table.replace_schema_metadata(), json.loads(metadata[b"info"]))

    def require(self, kind: Kind, key: str) -> Shard:
        if (shard := self.read(kind, key)) is None:
            raise UsageError(f"{shard_name(kind, key)} in {self.root} is missing or damaged. Run the sweep again.")
        return shard


def shard_name(kind: Kind, key: str) -> str:
    return f"shards/{kind}/{key}.arrow"


def _checksum(content: bytes) -> bytes:
    return _MARK + sha256(content).encode()


def embedding_table(embedding: np.ndarray) -> pa.Table:
    return pa.table({"z": pa.FixedSizeListArray.from_arrays(embedding.ravel(), embedding.shape[1])})


def embedding_array(table: pa.Table) -> np.ndarray:
    return table["z"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
