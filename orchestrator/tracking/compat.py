"""Reading MLflow's own SQLite tables, which is the only way into a database that its client refuses.

Nothing here writes. The tables and columns are those of MLflow 3, the bound in pyproject.toml.
"""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .records import Lineage, TrackedRun

_READ = {"experiments", "experiment_tags", "runs", "params", "tags", "metrics", "datasets", "inputs", "input_tags"}
_MLFLOWS_OWN = {"alembic_version", "latest_metrics", "workspaces", "sqlite_sequence"}
_UNREADABLE = {sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR}


class UnreadableDatabase(Exception):
    """The file is damaged, or lacks the tables that are read here."""


@dataclass
class SavedRun:
    run: TrackedRun
    start: int | None
    end: int | None
    artifact_uri: str
    metrics: list[tuple[str, float, int, int]]
    """Name, value, time and step."""


@dataclass
class SavedExperiment:
    name: str
    artifact_location: str
    active: bool
    tags: dict[str, str]
    runs: list[SavedRun]
    """In the order of their making."""


def read_experiments(database: Path) -> list[SavedExperiment]:
    with _reading(database) as connection:
        tags = _grouped(connection, "SELECT experiment_id, key, value FROM experiment_tags")
        runs = _runs_by_experiment(connection)
        query = "SELECT experiment_id, name, artifact_location, lifecycle_stage FROM experiments ORDER BY 1"
        return [
            SavedExperiment(name, location, stage == "active", dict(tags[number]), runs[number])
            for number, name, location, stage in connection.execute(query)
        ]


def read_other_tables(database: Path) -> dict[str, list[dict[str, Any]]]:
    """The rows of every table that `read_experiments` leaves out, such as registered models."""
    with _reading(database) as connection:
        names = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        connection.row_factory = sqlite3.Row
        tables = {}
        for name in sorted(set(names) - _READ - _MLFLOWS_OWN):
            quoted = name.replace('"', '""')
            if rows := connection.execute(f'SELECT * FROM "{quoted}"').fetchall():
                tables[name] = list(map(dict, rows))
        return tables


@contextmanager
def _reading(database: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(database, timeout=20)) as connection:
            connection.execute("PRAGMA query_only = ON")
            yield connection
    except sqlite3.DatabaseError as error:
        # A lock or a full disk says nothing about the file.
        if error.sqlite_errorcode in _UNREADABLE:
            raise UnreadableDatabase(str(error)) from None
        raise


def _grouped(connection: sqlite3.Connection, query: str) -> dict[Any, list[Any]]:
    """The rest of each row, by its first column."""
    groups = defaultdict(list)
    for row in connection.execute(query):
        groups[row[0]].append(row[1:])
    return groups


def _runs_by_experiment(connection: sqlite3.Connection) -> dict[int, list[SavedRun]]:
    parameters = _grouped(connection, "SELECT run_uuid, key, value FROM params")
    tags = _grouped(connection, "SELECT run_uuid, key, value FROM tags")
    metrics = _grouped(connection, "SELECT run_uuid, key, value, timestamp, step, is_nan FROM metrics")
    lineage = _lineage_by_run(connection)
    query = """SELECT experiment_id, run_uuid, name, status, lifecycle_stage, start_time, end_time, artifact_uri
        FROM runs ORDER BY rowid"""
    runs = defaultdict(list)
    for experiment, run_id, name, status, stage, start, end, artifact_uri in connection.execute(query):
        run = TrackedRun(
            run_id=run_id,
            name=name,
            status=status,
            active=stage == "active",
            parameters=dict(parameters[run_id]),
            tags=dict(tags[run_id]),
            lineage=lineage[run_id],
        )
        history = [
            (key, math.nan if is_nan else value, time, step) for key, value, time, step, is_nan in metrics[run_id]
        ]
        runs[experiment].append(SavedRun(run, start, end, artifact_uri, history))
    return runs


def _lineage_by_run(connection: sqlite3.Connection) -> dict[str, list[Lineage]]:
    tags = _grouped(connection, "SELECT input_uuid, name, value FROM input_tags")
    query = """SELECT destination_id, input_uuid,
        name, digest, dataset_source, dataset_profile, dataset_source_type, dataset_schema
        FROM inputs JOIN datasets ON source_id = dataset_uuid WHERE destination_type = 'RUN'"""
    lineage = defaultdict(list)
    for run_id, input_id, name, digest, source, profile, source_type, schema in connection.execute(query):
        lineage[run_id].append(Lineage(name, digest, source, profile, source_type, schema, tuple(tags[input_id])))
    return lineage
