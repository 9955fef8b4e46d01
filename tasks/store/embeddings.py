"""Embeddings as shards. They are written and read in blocks, so that a large one is never copied."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scsweep.util.blocks import row_blocks

from .shards import Store, shard_name


class StoredEmbedding(NamedTuple):
    array: np.ndarray
    info: dict[str, Any]


def write_embedding(store: Store, key: str, array: np.ndarray, info: dict[str, Any]) -> None:
    width = array.shape[1]
    chunks = [pa.FixedSizeListArray.from_arrays(array[block].ravel(), width) for block in row_blocks(array)]
    store.write("embeddings", key, pa.table({"z": pa.chunked_array(chunks)}), info)


def read_embedding(store: Store, key: str, rows: np.ndarray) -> StoredEmbedding:
    """Only those `rows`, which are in rising order."""
    with store.opened("embeddings", key) as shard:
        if shard is None:
            raise store.damaged("embeddings", key)
        row_type = shard.reader.schema.field("z").type
        array = np.empty((len(rows), row_type.list_size), row_type.value_type.to_pandas_dtype())
        start = 0
        for index in range(shard.reader.num_record_batches):
            block = shard.reader.get_batch(index)["z"].flatten().to_numpy().reshape(-1, row_type.list_size)
            first, last = np.searchsorted(rows, [start, start + len(block)])
            array[first:last] = block[rows[first:last] - start]
            start += len(block)
        return StoredEmbedding(array, shard.info)


def stored_width(store: Store, key: str) -> int | None:
    """From the shard's schema, without reading or checking its rows. None if that cannot be read."""
    with store.reading(shard_name("embeddings", key)) as file:
        try:
            return None if file is None else pa.ipc.open_file(file).schema.field("z").type.list_size
        except pa.ArrowException, KeyError, OSError:
            return None
