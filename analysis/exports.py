"""The files that are views of the shards: results.parquet and the statistics as CSV."""

import pyarrow as pa
from pyarrow import parquet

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


def write_views(results: SweepSummary) -> None:
    store, table = Store(results.path), results.table()
    # Stated, since a column with nothing in it would otherwise have no type.
    schema = pa.schema({n: pa.string() if t.kind == "O" else pa.from_numpy_dtype(t) for n, t in table.dtypes.items()})
    sink = pa.BufferOutputStream()
    parquet.write_table(pa.Table.from_pandas(table, schema, preserve_index=False), sink)
    store.put(RESULTS, sink.getvalue().to_pybytes())
    for name, statistic in STATISTICS.items():
        store.put(name, to_csv(statistic(results)).encode())
