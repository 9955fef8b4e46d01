"""The MLflow store in a sweep's folder: opening it, and making it anew when it cannot be used as it is."""

import json
import re
import shutil
import sqlite3
import time
from collections.abc import Set
from contextlib import closing, suppress
from itertools import product
from pathlib import Path
from urllib.parse import unquote, urlsplit

from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, ViewType

from scsweep.analysis.exports import VIEWS
from scsweep.analysis.redaction import Redaction
from scsweep.tasks.store.files import Files
from scsweep.tasks.store.owned import OwnedFiles, new_set_aside_folder
from scsweep.util.hashing import file_stamp

from .client import RunStore
from .compat import SavedExperiment, SavedRun, UnreadableDatabase, read_experiments, read_other_tables
from .layout import ARTIFACTS, BACKUP, DATABASE, EXPERIMENT, NAME_TAG, PARENT, PARENT_TAG, TRACEBACK, sqlite_uri
from .messages import Reporter
from .records import TrackedRun
from .withdrawal import reveals, save_users_tags

_PARTIAL = f".{DATABASE}.partial"
_RUN_FOLDERS = ".scsweep-mlflow-rebuild"
"""During a rebuild, the artifact folders of both databases. Those of the one that loses are removed afterwards."""
_RUN_FOLDER = re.compile(r"^(?:\d+/)?[0-9a-f]{32}$", re.MULTILINE)
_EARLIER_ARTIFACTS_TAG = "scsweep.earlier_artifacts"


def open_local_store(folder: Path, redaction: Redaction, reporter: Reporter) -> tuple[RunStore, list[TrackedRun]]:
    """The store and its runs, after removing any that show what `redaction` hides."""
    local = LocalStore(folder, reporter)
    store = local.open()
    runs = store.runs()
    revealing = {run.run_id for run in runs if reveals(run, redaction, store)}
    if revealing or redaction.restricted:
        local.remove_copies([run for run in runs if run.identity == PARENT])
    if not revealing:
        return store, runs
    local.remove_runs(revealing)
    store = local.open()
    return store, store.runs()


def clean_local_store(folder: Path, redaction: Redaction, reporter: Reporter) -> None:
    """For a launch that tracks elsewhere or not at all: an earlier one may have written what is now restricted."""
    if redaction.restricted and (folder / DATABASE).exists():
        open_local_store(folder, redaction, reporter)


class LocalStore:
    def __init__(self, folder: Path, reporter: Reporter) -> None:
        self._folder = folder
        self._database = folder / DATABASE
        self._artifacts = folder / ARTIFACTS
        self._owned = OwnedFiles(Files(folder), "mlflow")
        self._reporter = reporter
        self._new_ids: dict[str, str] = {}
        """Of the runs that a rebuild has copied, by their old ids."""

    def open(self) -> RunStore:
        self._clean_up()
        if not self._database.exists():
            self._build([]).rename(self._database)
        elif reason := self._why_unusable():
            self._rebuild(reason)
        client = MlflowClient(sqlite_uri(self._database))
        experiment = _own_experiment(client)
        if experiment is None:
            experiment = client.get_experiment(client.create_experiment(EXPERIMENT, self._artifacts.as_uri()))
        return RunStore(client, experiment)

    def remove_runs(self, run_ids: Set[str]) -> None:
        """Leaves no byte of them. MLflow's own deletion would leave their datasets, and SQLite its free pages."""
        self._rebuild(f"{len(run_ids)} run(s) showed restricted details or a secret", run_ids)

    def remove_copies(self, parents: list[TrackedRun]) -> None:
        """Remove the backup and the uploaded tables, which may be from before a row was restricted."""
        if self._owned.remove([BACKUP]):
            self._reporter.notice(f"{BACKUP} is not as scsweep left it, so it stays. It may show restricted rows.")
        for parent, name in product(parents, VIEWS):
            (self._artifacts / parent.run_id / "artifacts" / name).unlink(missing_ok=True)

    def _why_unusable(self) -> str | None:
        try:
            # MLflow keeps its connections by URI. This one is spelt differently, as the file may be replaced.
            experiment = _own_experiment(MlflowClient(f"{sqlite_uri(self._database)}?timeout=20"))
        except Exception:  # MLflow, Alembic and SQLAlchemy each have their own.
            return "this version of MLflow refuses it"
        if experiment and _path_of(experiment.artifact_location).resolve() != self._artifacts.resolve():
            return "its folder was moved or copied"
        return None

    def _rebuild(self, reason: str, without: Set[str] = frozenset()) -> None:
        """The old database stays in place until the new one is whole."""
        if not without:
            self._owned.require_own([BACKUP])
        while True:
            try:
                experiments = read_experiments(self._database)
                other_tables = read_other_tables(self._database)
            except UnreadableDatabase as error:
                return self._start_afresh(error)
            stamp = file_stamp(self._database)
            dropped = [saved for each in experiments for saved in each.runs if saved.run.run_id in without]
            for each in experiments:
                each.runs = [saved for saved in each.runs if saved.run.run_id not in without]
            partial = self._build(experiments)
            # Otherwise someone has added a note meanwhile.
            if file_stamp(self._database) == stamp:
                break
            self._clean_up()
        if other_tables:
            kept = self._set_aside() / "other-tables.json"
            kept.write_text(json.dumps(other_tables, indent=1, default=repr), encoding="utf-8")
            self._reporter.notice(f"MLflow's {', '.join(other_tables)} cannot be copied. Their rows are in {kept}.")
        if dropped:
            self._let_go(dropped)
        else:
            self._owned.write({BACKUP: self._database.read_bytes()})
        # One transaction, which a server that has the database open sees too.
        with closing(sqlite3.connect(partial)) as new, closing(sqlite3.connect(self._database)) as old:
            new.backup(old)
        self._clean_up()
        self._reporter.notice(f"{DATABASE} was rebuilt, since {reason}. Its runs have new ids.")

    def _let_go(self, dropped: list[SavedRun]) -> None:
        """Keep what users added to these runs, and mark their artifacts for removal."""
        kept = self._folder / new_set_aside_folder()
        for saved in dropped:
            save_users_tags(saved.run, kept)
            files = self._here(saved.artifact_uri)
            if files and files.is_dir():
                if any(path.name != TRACEBACK for path in files.iterdir()):
                    shutil.copytree(files, kept / saved.run.run_id / "artifacts")
                self._note_run_folders(files.parent)
        if kept.exists():
            self._reporter.notice(f"Your notes and files on the runs that are removed from MLflow are now in {kept}.")

    def _start_afresh(self, error: UnreadableDatabase) -> None:
        kept = self._set_aside()
        for path in (self._artifacts, self._folder / f"{DATABASE}-journal", self._database):
            with suppress(FileNotFoundError):
                path.rename(kept / path.name)
        self._reporter.notice(
            f"{DATABASE} cannot be read ({error}), so it is built again from the shards. "
            f"The old one, with any notes and files, is in {kept}."
        )
        self._build([]).rename(self._database)

    def _set_aside(self) -> Path:
        """A new folder."""
        folder = self._folder / new_set_aside_folder()
        folder.mkdir(parents=True)
        return folder

    def _build(self, experiments: list[SavedExperiment]) -> Path:
        """A new database beside the old. A kill during MLflow's migrations would leave one that it cannot open."""
        partial = self._folder / f"{_PARTIAL}-{time.time_ns()}"
        client = MlflowClient(sqlite_uri(partial))
        client.search_experiments()
        self._new_ids = {}
        total = sum(len(experiment.runs) for experiment in experiments)
        for saved in experiments:
            store = self._copy_experiment(client, saved)
            for run in sorted(saved.runs, key=lambda saved: PARENT_TAG in saved.run.tags):
                self._reporter.progress("rebuilding its database", len(self._new_ids), total)
                self._copy_run(store, run)
            if not saved.active:
                client.delete_experiment(store.experiment_id)
        return partial

    def _copy_experiment(self, client: MlflowClient, saved: SavedExperiment) -> RunStore:
        experiment = client.get_experiment_by_name(saved.name)
        if experiment is None:
            here = self._here(saved.artifact_location)
            location = here.as_uri() if here else saved.artifact_location
            experiment = client.get_experiment(client.create_experiment(saved.name, location))
        for name, value in saved.tags.items():
            client.set_experiment_tag(experiment.experiment_id, name, value)
        return RunStore(client, experiment)

    def _copy_run(self, store: RunStore, saved: SavedRun) -> None:
        old = saved.run
        files = self._here(saved.artifact_uri)
        tags = {name: value for name, value in old.tags.items() if name != NAME_TAG}
        if PARENT_TAG in tags:
            tags[PARENT_TAG] = self._new_ids.get(tags[PARENT_TAG], tags[PARENT_TAG])
        if files is None:
            tags.setdefault(_EARLIER_ARTIFACTS_TAG, saved.artifact_uri)
        new = store.start(old.name, tags, saved.start)
        self._new_ids[old.run_id] = new.run_id
        store.log(new, [Metric(*metric) for metric in saved.metrics], old.parameters, old.lineage)
        if files and files.is_dir():
            self._note_run_folders(files.parent, files.parent.with_name(new.run_id))
            store.client.log_artifacts(new.run_id, str(files))
        store.end(new, old.status, saved.end)
        if not old.active:
            store.move_to_bin(new)

    def _here(self, uri: str) -> Path | None:
        """Where an artifact folder is now, if it was inside a sweep's folder."""
        parts = _path_of(uri).parts
        if urlsplit(uri).scheme != "file" or ARTIFACTS not in parts or ".." in parts:
            return None
        depth = parts[::-1].index(ARTIFACTS)
        return self._artifacts.joinpath(*parts[len(parts) - depth :])

    def _note_run_folders(self, *folders: Path) -> None:
        with (self._folder / _RUN_FOLDERS).open("a", encoding="utf-8") as file:
            file.writelines(f"{folder.relative_to(self._artifacts)}\n" for folder in folders)

    def _clean_up(self) -> None:
        """After a rebuild, whether it finished or was killed."""
        listing = self._folder / _RUN_FOLDERS
        if listing.exists() and self._database.exists():
            with suppress(UnreadableDatabase):
                in_use = {saved.run.run_id for each in read_experiments(self._database) for saved in each.runs}
                for name in _RUN_FOLDER.findall(listing.read_text(encoding="utf-8")):
                    if Path(name).name not in in_use and (self._artifacts / name).exists():
                        shutil.rmtree(self._artifacts / name)
        listing.unlink(missing_ok=True)
        for partial in self._folder.glob(f"{_PARTIAL}-{'[0-9]' * 19}*"):
            partial.unlink()


def _path_of(uri: str) -> Path:
    return Path(unquote(urlsplit(uri).path))


def _own_experiment(client: MlflowClient) -> Experiment | None:
    """Found by where its artifacts are, since a user may rename it."""
    experiments = client.search_experiments(ViewType.ALL)
    found = (experiment for experiment in experiments if _path_of(experiment.artifact_location).name == ARTIFACTS)
    return next(found, None) or client.get_experiment_by_name(EXPERIMENT)
