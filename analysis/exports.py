"""The files that are views of the shards: results.parquet and the statistics as CSV."""

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from scsweep.tasks.store.shards import Store

from .results import Results

RESULTS = "results.parquet"
STATISTICS = {
    "statistics/paired.csv": Results.compare,
    "statistics/ranks.csv": Results.rank,
    "statistics/controls.csv": Results.controls,
    "statistics/coverage.csv": Results.coverage,
    "statistics/stability.csv": Results.stability,
}
VIEWS = (RESULTS, *STATISTICS)


def write_views(results: Results) -> None:
    store, table = Store(results.path), results.table()
    # Stated, since a column with nothing in it would otherwise have no type.
    schema = pa.schema({n: pa.string() if t.kind == "O" else pa.from_numpy_dtype(t) for n, t in table.dtypes.items()})
    sink = pa.BufferOutputStream()
    parquet.write_table(pa.Table.from_pandas(table, schema, preserve_index=False), sink)
    store.put(RESULTS, sink.getvalue().to_pybytes())
    for name, statistic in STATISTICS.items():
        store.put(name, to_csv(statistic(results)).encode())


def to_csv(table: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula is marked as text."""
    formula_starts = tuple("=+-@\t\r")
    inert = table.map(lambda v: f"'{v}" if isinstance(v, str) and v.startswith(formula_starts) else v)
    return inert.to_csv(index=False, lineterminator="\n")
