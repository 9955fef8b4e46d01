"""The key under which each run's embedding is stored, or will be.

What a run reads is known only afterwards, so it is recorded beside the embedding. Where it has changed since, the run
moves on to a key that is chained from the last. No shard is overwritten, the scores get new keys too, and a file that
is changed back finds its earlier result.
"""

from pathlib import Path

from scsweep.methods.shipping.bundle import PackedMethod
from scsweep.tasks.embed.reads.record import Checker, Folders, Reads
from scsweep.tasks.store import keys
from scsweep.tasks.store.manifest import DatasetRecord
from scsweep.tasks.store.shards import Store


class EmbedKeys:
    def __init__(self, store: Store, *, in_process: bool) -> None:
        self._in_process = in_process
        self._embedded = set(store.keys("embeddings"))
        self._skipped = set(store.keys("skips"))
        recorded = store.keys("reads")
        shards = store.map(lambda key: store.read("reads", key), recorded)
        self._reads = {key: Reads(**shard.info) for key, shard in zip(recorded, shards, strict=True) if shard}
        self.checker = Checker()

    def is_embedded(self, key: str) -> bool:
        return key in self._embedded

    def find(self, dataset: DatasetRecord, method: PackedMethod, seed: int, *, on_gpu: bool) -> str:
        key = keys.embed_key(dataset, method, seed, on_gpu=on_gpu)
        while changes := self._changes_since(key, method):
            key = keys.revised_key(key, changes)
        return key

    def _changes_since(self, key: str, method: PackedMethod) -> dict[str, str | None]:
        reads = self._reads.get(key)
        if reads is None:
            has_result = key in self._embedded or key in self._skipped
            should_have_record = method.user_code or method.program
            return {"record": "lost"} if has_result and should_have_record else {}
        if not reads.isolated and not self._in_process:
            return {"process": "shared"}
        folders = Folders(working=str(Path.cwd()), code=method.user_code.folder if method.user_code else None)
        return self.checker.changes(reads, folders)
