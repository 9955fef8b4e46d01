"""The files that are views of the shards: results.parquet and the statistics as CSV."""

import pyarrow as pa
from pyarrow import parquet

from scsweep.tasks.store.owned import OwnedFiles
from scsweep.tasks.store.shards import Store
from scsweep.util.spreadsheets import to_csv

from .summary import SweepSummary

RESULTS = "results.parquet"
STATISTICS = {
    "statistics/paired.csv": SweepSummary.compare,
    "statistics/ranks.csv": SweepSummary.rank,
    "statistics/controls.csv": SweepSummary.controls,
    "statistics/coverage.csv": SweepSummary.coverage,
    "statistics/stability.csv": SweepSummary.stability,
}
VIEWS = (RESULTS, *STATISTICS)


def views_of(results: SweepSummary) -> dict[str, bytes]:
    """Each file's content, by name. To share them, pass a `PublicSweep`."""
    table = results.table()
    # Stated, since a column with nothing in it would otherwise have no type.
    schema = pa.schema({n: pa.string() if t.kind == "O" else pa.from_numpy_dtype(t) for n, t in table.dtypes.items()})
    sink = pa.BufferOutputStream()
    parquet.write_table(pa.Table.from_pandas(table, schema, preserve_index=False), sink)
    statistics = {name: to_csv(statistic(results)).encode() for name, statistic in STATISTICS.items()}
    return {RESULTS: sink.getvalue().to_pybytes(), **statistics}


def write_views(results: SweepSummary) -> None:
    """Into the sweep's folder, where they are as private as the shards."""
    OwnedFiles(Store(results.path)).write(views_of(results))
