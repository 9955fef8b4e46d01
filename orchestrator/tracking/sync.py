"""The process that makes MLflow show what the shards hold. Every step can be repeated safely."""

import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from mlflow.entities import RunTag

from scsweep.analysis.exports import VIEWS
from scsweep.tasks.store.manifest import Manifest
from scsweep.tasks.store.shards import Store
from scsweep.tasks.store.status import FailedAttempts, Status, read_run
from scsweep.version import __version__

from .client import CELL, SWEEP, EmbeddedRunStore, Known, RunStore
from .records import MlflowRecord, identity, run_record
from .tracker import FINISH, URI_VARIABLE

_PARENT = "parent"
_CELLS_PER_WRITE = 500
_GATHER_SECONDS = 1


class Mirror:
    def __init__(self, store: Store, uri: str) -> None:
        self._store, self._manifest, self._failed = store, Manifest.load(store), FailedAttempts(store)
        self._runs = RunStore(uri, store.local) if uri else EmbeddedRunStore(store.local)
        self._client, self._known = self._runs.client, self._runs.known(self._manifest.sweep_id)
        self._statuses: dict[int, Status] = {}
        if _PARENT not in self._known:
            tags = {SWEEP: self._manifest.sweep_id, CELL: _PARENT}
            run = self._client.create_run(self._runs.experiment.experiment_id, None, tags, store.local.name[:250])
            self._known[_PARENT] = Known(run.info.run_id, True, None)
        self._parent = self._restored(_PARENT).run_id
        self._client.update_run(self._parent, status="RUNNING")

        # Runs of an earlier grid go to MLflow's bin, and come back if that grid does.
        if len(self._known) > 1:
            for left in self._known.keys() - {_PARENT, *(identity(self._manifest, c) for c in self._manifest.runs)}:
                if self._known[left].active:
                    self._client.delete_run(self._known[left].run_id)

    def sync(self, indices: Sequence[int]) -> None:
        manifest = self._manifest
        self._failed.refresh()
        for start in range(0, len(indices), _CELLS_PER_WRITE):
            part = indices[start : start + _CELLS_PER_WRITE]
            results = self._store.map(lambda index: read_run(self._store, manifest, manifest.runs[index]), part)
            ran = [result for result in results if result.status in ("ok", "failed")]
            self._write([run_record(manifest, result, self._failed.history(manifest, result)) for result in ran])
            self._statuses.update(zip(part, (result.status for result in results), strict=True))

    def _write(self, records: list[MlflowRecord]) -> None:
        new = [record for record in records if record.identity not in self._known]
        run_ids = self._runs.create(new, {SWEEP: self._manifest.sweep_id, "mlflow.parentRunId": self._parent})
        self._known |= {r.identity: Known(run_id, True, r.state) for r, run_id in zip(new, run_ids, strict=True)}
        for record in records:
            if (known := self._restored(record.identity)).state != record.state:
                self._runs.update(known.run_id, record)
                self._known[record.identity] = known._replace(state=record.state)

    def _restored(self, cell: str) -> Known:
        if not self._known[cell].active:
            self._client.restore_run(self._known[cell].run_id)
            self._known[cell] = self._known[cell]._replace(active=True)
        return self._known[cell]

    def finish(self) -> None:
        self.sync([index for index in range(len(self._manifest.runs)) if self._statuses.get(index) != "ok"])
        counts = Counter(self._statuses.values())
        tags = {f"cells.{status}": counts[status] for status in ("ok", "failed", "skipped")}
        tags |= {"datasets": len(self._manifest.datasets), "methods": len(self._manifest.methods)}
        texts = {name: str(value) for name, value in tags.items()} | {"scsweep.version": __version__}
        self._client.log_batch(self._parent, tags=[RunTag(*item) for item in texts.items()])
        with tempfile.TemporaryDirectory() as folder:
            for view in filter(self._store.has, VIEWS):
                (Path(folder) / view).parent.mkdir(exist_ok=True)
                (Path(folder) / view).write_bytes(self._store.get(view) or b"")
            self._client.log_artifacts(self._parent, folder)
        self._client.set_terminated(
            self._parent, "KILLED" if counts["pending"] else "FAILED" if counts["failed"] else "FINISHED"
        )


def main() -> None:
    store, driver, unread = Store(sys.argv[1]), os.getppid(), b""
    # The mirror of a killed driver may need a moment to notice.
    with FileLock(store.local / ".mlflow.lock"):
        mirror = Mirror(store, os.environ[URI_VARIABLE])
        while (received := os.read(sys.stdin.fileno(), 2**16)) and os.getppid() == driver:
            *lines, unread = (unread + received).split(b"\n")
            if FINISH.encode() in lines:
                return mirror.finish()
            mirror.sync(list(dict.fromkeys(map(int, lines))))
            time.sleep(_GATHER_SECONDS if len(lines) > 1 else _GATHER_SECONDS / 10)


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())}")
