"""Making MLflow show what the shards hold. Every step can be repeated safely."""

from collections import Counter, defaultdict
from pathlib import Path

from scsweep.analysis.exports import VIEWS, views_of
from scsweep.analysis.public import PublicSweep
from scsweep.analysis.redaction import Redaction
from scsweep.analysis.summary import SweepSummary
from scsweep.tasks.store.manifest import Manifest
from scsweep.tasks.store.owned import OwnedFiles
from scsweep.tasks.store.shards import Store
from scsweep.tasks.store.status import FailedAttempts, RunResult, Status, read_run
from scsweep.version import __version__

from .client import RunStore
from .layout import IDENTITY_TAG, OUTDATED_TAG, PARENT, PARENT_TAG, SWEEP_TAG
from .local_store import clean_local_store, open_local_store
from .messages import Reporter
from .records import KEY_LENGTH, Records, TrackedRun
from .withdrawal import withdraw_from_server

_RUNS_READ_AT_ONCE = 100


class Mirror:
    def __init__(self, store: Store, uri: str, folder: Path, reporter: Reporter) -> None:
        self._store = store
        self._reporter = reporter
        self._manifest = Manifest.load(store)
        self._redaction = Redaction(self._manifest)
        self._records = Records(self._redaction.manifest)
        self._hides_nothing = self._redaction.manifest == self._manifest
        """In the manifest, and in the results that have been read."""
        self._failed_attempts = FailedAttempts(store)
        self._statuses: dict[int, Status] = {}
        """Of the runs that have been read, by index."""
        if uri:
            clean_local_store(folder, self._redaction, reporter)
            self._mlflow = RunStore.at(uri, folder)
            runs = withdraw_from_server(self._mlflow, self._redaction, folder, reporter)
        else:
            self._mlflow, runs = open_local_store(folder, self._redaction, reporter)
        self._tracked = {run.identity: run for run in runs if run.tags.get(SWEEP_TAG) == self._manifest.sweep_id}
        self._parent = self._start_parent()
        self._outdated: dict[tuple[str | None, ...], list[TrackedRun]] = defaultdict(list)
        """By place, the runs of an earlier grid that are not in the bin."""
        current = {PARENT, None, *map(self._records.identity, self._redaction.manifest.runs)}
        for run in self._tracked.values():
            if run.active and run.identity not in current:
                self._outdated[run.place].append(run)

    def copy_run(self, index: int) -> None:
        self._failed_attempts.refresh()
        self._write(index, self._read(index))

    def finish(self) -> None:
        """Copy all that is left, and the statistics."""
        self._failed_attempts.refresh()
        total = len(self._manifest.runs)
        left = [index for index in range(total) if self._statuses.get(index) != "ok"]
        done = total - len(left)
        for start in range(0, len(left), _RUNS_READ_AT_ONCE):
            indices = left[start : start + _RUNS_READ_AT_ONCE]
            for index, result in zip(indices, self._store.map(self._read, indices), strict=True):
                self._reporter.progress("writing", done, total)
                self._write(index, result)
                done += 1
        self._retire_unreplaced()
        self._end_parent()
        if problem := self._mlflow.artifact_problem:
            self._reporter.notice(
                f"MLflow has every run but not its files, since its artifact store failed: {problem}\n"
                "Tracebacks are in the tag scsweep.traceback, and the statistics are in the sweep's folder."
            )

    def _read(self, index: int) -> RunResult:
        return read_run(self._store, self._manifest, self._manifest.runs[index])

    def _write(self, index: int, result: RunResult) -> None:
        self._statuses[index] = result.status
        public = self._redaction.result(result)
        if public.reason != result.reason or public.scores != result.scores:
            self._hides_nothing = False
        if result.status not in ("ok", "failed"):
            return
        attempts = self._failed_attempts.history(self._manifest, result)
        record = self._records.of(public, self._redaction.attempts(result.run, attempts))
        run = self._tracked.get(record.identity)
        was_in_bin = run is not None and not run.active
        if run is None:
            run = self._mlflow.create(record, {SWEEP_TAG: self._manifest.sweep_id, PARENT_TAG: self._parent.run_id})
            self._tracked[record.identity] = run
        else:
            self._mlflow.restore(run)
            self._mlflow.delete_tag(run, OUTDATED_TAG)
            self._mlflow.update(run, record)
        for earlier in self._outdated.pop(run.place, []):
            # What a run from the bin holds was handed on when it went there, and may have been edited since.
            if self._hand_on(earlier, run, overwrite=was_in_bin):
                self._mlflow.move_to_bin(earlier)
            else:
                self._mark_outdated(earlier)
            was_in_bin = False

    def _hand_on(self, earlier: TrackedRun, run: TrackedRun, *, overwrite: bool) -> bool:
        """Copy users' notes, tags, name and files to the run that replaces theirs. Gives whether it has them all."""
        tags = earlier.users_tags
        uploads = self._mlflow.uploads(earlier)
        if not overwrite:
            tags_clash = any(tags.get(name, value) != value for name, value in run.users_tags.items())
            if tags_clash or (uploads and set(uploads) & set(self._mlflow.uploads(run))):
                return False
        self._mlflow.set_tags(run, tags)
        return self._mlflow.copy_uploads(earlier, run, uploads)

    def _retire_unreplaced(self) -> None:
        """`mlflow gc` empties the bin, so the only copy of a user's work never goes there."""
        runs = [run for runs in self._outdated.values() for run in runs]
        for done, run in enumerate(runs):
            self._reporter.progress("putting away the last grid", done, len(runs))
            if run.users_tags or self._mlflow.uploads(run):
                self._mark_outdated(run)
            else:
                self._mlflow.move_to_bin(run)

    def _mark_outdated(self, run: TrackedRun) -> None:
        self._mlflow.set_tags(run, {OUTDATED_TAG: "true"})

    def _start_parent(self) -> TrackedRun:
        if parent := self._tracked.get(PARENT):
            self._mlflow.restore(parent)
            self._mlflow.client.update_run(parent.run_id, status="RUNNING")
            return parent
        tags = {SWEEP_TAG: self._manifest.sweep_id, IDENTITY_TAG: PARENT}
        return self._mlflow.start(self._redaction.text(self._store.local.name)[:KEY_LENGTH], tags)

    def _public_views(self) -> dict[str, bytes]:
        """The stored tables where they are known to show nothing private, since computing them can take a minute."""
        stored = {name: content for name in VIEWS if (content := self._store.get(name))}
        are_current = len(stored) == len(VIEWS) and not OwnedFiles(self._store).foreign(VIEWS)
        if are_current and self._hides_nothing:
            return stored
        return views_of(PublicSweep(SweepSummary(self._store.root)))

    def _end_parent(self) -> None:
        counts = Counter(self._statuses.values())
        tags = {
            **{f"cells.{status}": str(counts[status]) for status in ("ok", "failed", "skipped")},
            "datasets": str(len(self._manifest.datasets)),
            "methods": str(len(self._manifest.methods)),
            "scsweep.version": __version__,
        }
        self._mlflow.set_tags(self._parent, tags)
        self._mlflow.put_files(self._parent, self._public_views())
        if counts["pending"]:
            self._mlflow.end(self._parent, "KILLED")
        else:
            self._mlflow.end(self._parent, "FAILED" if counts["failed"] else "FINISHED")
