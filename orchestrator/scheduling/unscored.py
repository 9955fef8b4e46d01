"""The embeddings that wait to be scored. Small ones stay in memory, and large ones are read back in part."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scsweep.tasks.score.inputs import SampledEmbedding
from scsweep.tasks.store.embeddings import read_embedding
from scsweep.tasks.store.shards import Store, shard_name
from scsweep.util.blocks import is_large


class UnscoredEmbeddings:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._arrays: dict[str, np.ndarray] = {}
        self._infos: dict[str, dict[str, Any]] = {}

    def add(self, key: str, array: np.ndarray, info: dict[str, Any]) -> None:
        self._infos[key] = info
        if not is_large(array.nbytes):
            self._arrays[key] = array

    def forget(self, key: str) -> None:
        self._arrays.pop(key, None)
        self._infos.pop(key, None)

    def info(self, key: str) -> dict[str, Any]:
        if key not in self._infos:
            self._read(key, rows=np.arange(0))
        return self._infos[key]

    def to_score(self, key: str, n_cells: int, choose_rows: Callable[[], np.ndarray]) -> np.ndarray | SampledEmbedding:
        """`choose_rows` is called only for a large one, since it imports the suites."""
        if key in self._arrays:
            return self._arrays[key]
        n_bytes, _ = self._store.stamp(shard_name("embeddings", key))
        rows = choose_rows() if is_large(n_bytes or 0) else np.arange(n_cells)
        points = self._read(key, rows)
        return points if len(rows) == n_cells else SampledEmbedding(n_cells, rows, points)

    def _read(self, key: str, rows: np.ndarray) -> np.ndarray:
        stored = read_embedding(self._store, key, rows)
        self._infos[key] = stored.info
        return stored.array
