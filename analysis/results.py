"""A stored sweep, finished or not."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import pandas as pd

from scsweep.errors import DatasetError, UsageError, unknown
from scsweep.methods.contract import MODALITIES
from scsweep.tasks.store.manifest import Manifest, Run
from scsweep.tasks.store.shards import Store, embedding_array
from scsweep.tasks.store.status import ATTEMPT_FIELDS, FailedAttempts, RunResult, Status, read_run

from .stats.scores import ScoreTable

if TYPE_CHECKING:
    from .interpretation.case import CaseStudy

_TABLE_TYPES = {
    **{"dataset": object, "method": object, "seed": "int64", "metric": object, "value": "float64"},
    **dict.fromkeys(("status", "reason", "suite", "modality", "study", "settings"), object),
    **dict.fromkeys(("embed_key", "score_key", "scsweep_version", "device", "cpu"), object),
}


class Results:
    """The sweep in a folder, as it stood when first asked. Get one from `run` or `load`."""

    def __init__(self, folder: str | Path) -> None:
        self._store = Store(folder)
        self._manifest = Manifest.load(self._store)

    @property
    def path(self) -> Path | str:
        """The folder, or the URI."""
        return self._store.root

    @property
    def local_folder(self) -> Path:
        """Where reports go: the sweep's folder or, for a URI, a folder in the cache."""
        return self._store.local

    @property
    def metrics(self) -> dict[str, str | None]:
        """The sweep's metrics, each with the direction that is better, if any."""
        return {metric: better for suite in self._manifest.suites.values() for metric, better in suite.items()}

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.status().items())
        return f"<scsweep.Results at {self.path}: {counts}>"

    def status(self) -> dict[str, int]:
        """The number of grid cells that are ok, failed, skipped and pending."""
        counts = Counter(result.status for result in self._results)
        return {status: counts[status] for status in get_args(Status)}

    def cells(self) -> pd.DataFrame:
        """A row per grid cell: status, reason, traceback, seconds, peak memory and the method's and suites' notes."""
        return pd.DataFrame(
            {
                **self._names(result.cell),
                "modality": self._manifest.datasets[result.cell.dataset].modality,
                "status": result.status,
                "reason": result.reason,
                "traceback": result.traceback,
                **result.usage,
            }
            for result in self._results
        )

    def attempts(self) -> pd.DataFrame:
        """A row per attempt, over all runs, at each stage of a grid cell that has ever failed.

        ``cause`` is ``ok``, ``error``, ``time``, ``memory``, ``gpu_memory``, ``crash`` or ``lost``.
        """
        failed = FailedAttempts(self._store)
        rows = (self._names(r.cell) | row for r in self._results for row in failed.history(self._manifest, r))
        return pd.DataFrame(rows, columns=["dataset", "method", "seed", *ATTEMPT_FIELDS])

    def datasets(self) -> pd.DataFrame:
        """A row per dataset: modality, study, source, size, why it is left out of statistics, and its metadata."""
        fields = {
            "modality",
            "study",
            "source",
            "n_cells",
            "n_features",
            "label_key",
            "batch_key",
            "restricted",
            "exclude",
        }
        rows = {
            name: record.metadata | record.model_dump(include=fields)
            for name, record in self._manifest.datasets.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("dataset")

    def methods(self) -> pd.DataFrame:
        """A row per method: family, description, citation, input, modalities and settings."""
        rows = {name: record.model_dump(exclude={"identity"}) for name, record in self._manifest.methods.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")

    def table(self) -> pd.DataFrame:
        """A row per grid cell and metric, as in ``results.parquet``. Pending work has no rows."""
        return self._table.copy()

    def compare(self, reference: str | None = None, metrics: Sequence[str] | None = None) -> pd.DataFrame:
        """Paired statistics of each method against a reference, per modality and metric.

        ``difference`` is the method minus the reference. By default that is ``ccvgae`` for the paper's metrics and
        ``pca`` for the others, or else the first method named. ``pca`` stands for ``lsi`` on ATAC data, and the
        reverse. Controls are not compared; ``beaten_by_control`` names those that beat the median real method.
        """
        from .stats import comparison  # scipy.stats is slow to import, and `status` does not need it.

        self._check_reference(reference)
        wanted = [metrics] if isinstance(metrics, str) else list(metrics or self.metrics)
        for metric in set(wanted) - set(self.metrics):
            raise UsageError(unknown("metric", metric, self.metrics))
        tables = (comparison.compare(board, reference, wanted) for board in self._boards)
        return _stacked(tables, comparison.PAIRED_COLUMNS, text=("winner", "beaten_by_control", "note"))

    def rank(self, reference: str | None = None, by: str | None = None) -> pd.DataFrame:
        """The headline ranking, per modality; 1 is best.

        Datasets are ranked by their labels or, without any, by ``held_out``: ``basis`` and ``datasets`` say which.
        On ATAC and multi-batch data ``held_out`` is too weak a guide, and is shown without ranks.
        `by` (``"labels"``, ``"held_out"`` or ``"paper"``) ranks all on one basis. Methods that apply to only some
        datasets have a ``scope`` of their own. Each rank is tested against `reference`, by default ``pca`` or ``lsi``.
        """
        from .stats import ranks

        self._check_reference(reference)
        if by is not None and by not in ranks.BASES:
            raise UsageError(unknown("basis", by, ranks.BASES))
        if by is not None and by not in self._manifest.suites:
            raise UsageError(f"This sweep has no '{by}' suite. Run it again with that suite; nothing is trained again.")
        tables = (table for board in self._boards for table in ranks.rank_tables(board, reference, by))
        return _stacked(tables, ranks.COLUMNS, text=("reference", "winner", "note"))

    def dataset_ranks(self) -> pd.DataFrame:
        """Each method's rank on each dataset, of which `rank` gives the means."""
        from .stats.ranks import dataset_ranks

        tables = (table for board in self._boards for table in dataset_ranks(board))
        return _stacked(tables, ["modality", "basis", "scope", "dataset", "method", "rank"])

    def controls(self) -> pd.DataFrame:
        """For each modality, metric and control: on how many datasets it beats the median real method."""
        from .stats.comparison import CONTROL_COLUMNS, control_table

        return _stacked(map(control_table, self._boards), CONTROL_COLUMNS).astype({"beats_median": bool})

    def stability(self) -> pd.DataFrame:
        """Each metric's mean and spread across seeds, for each dataset and method.

        A sweep with the ``stability`` suite also has the agreement between five Leiden seeds, as metrics.
        """
        done = self._table[self._table["status"].eq("ok")]
        values = done.groupby(["modality", "dataset", "method", "metric"])["value"]
        return values.agg(n_seeds="count", mean="mean", sd="std", min="min", max="max").reset_index()

    def coverage(self) -> pd.DataFrame:
        """Grid cells by status, for each modality and method."""
        cells = self.cells().fillna({"modality": "unknown"})
        counts = pd.crosstab([cells["modality"], cells["method"]], cells["status"])
        return counts.reindex(columns=get_args(Status), fill_value=0).rename_axis(columns=None).reset_index()

    def embedding(self, dataset: str, method: str, seed: int | None = None) -> pd.DataFrame:
        """Cells × dimensions, indexed by the names of the cells that passed the filters."""
        cell = self._find(dataset, method, seed)
        array = embedding_array(self._store.require("embeddings", cell.embed_key).table)
        columns = [f"z{i}" for i in range(array.shape[1])]
        return pd.DataFrame(array, self.annotations(dataset).index, columns, copy=True)

    def maps(self, dataset: str, method: str, seed: int | None = None) -> pd.DataFrame:
        """The scored cells' clusters and their UMAP and t-SNE coordinates; ``row`` is the place in `embedding`."""
        cell = self._find(dataset, method, seed)
        if "paper" not in cell.score_keys:
            raise UsageError("Maps come from the 'paper' suite. Run the sweep again with it.")
        maps = self._store.require("maps", cell.score_keys["paper"]).table.to_pandas()
        return maps.set_index(self.annotations(dataset).index[maps["row"]]) if len(maps) else maps

    def all_maps(self, dataset: str) -> dict[str, pd.DataFrame]:
        """The stored maps of a dataset's first seed, by method."""
        cells = [c for c in self._manifest.cells if (c.dataset, c.seed) == (dataset, self._manifest.seeds[0])]
        shards = self._store.map(lambda cell: self._store.read("maps", cell.score_keys.get("paper", "")), cells)
        return {
            c.method: shard.table.to_pandas()
            for c, shard in zip(cells, shards, strict=True)
            if shard and len(shard.table)
        }

    def report(self, out: str | Path | None = None, maps: Sequence[str] = ()) -> Path:
        """Write the figures and the atlas, by default to ``report`` in the sweep's folder. Gives its index.html.

        `maps` names the datasets whose maps become figures; by default, the largest of each modality.
        """
        from .report.atlas.site import write_report

        return write_report(self, Path(out).expanduser().absolute() if out else self.local_folder / "report", maps)

    def interpret(
        self,
        dataset: str,
        method: str,
        seed: int | None = None,
        *,
        gene_sets: str | Path | None = None,
        markers: str | Path | None = None,
        tissue: str | None = None,
    ) -> "CaseStudy":
        """The genes and processes behind an embedding's dimensions, and cell states where there are no labels.

        `gene_sets` (a GMT file) and `markers` (a table of cell_type and gene) replace the shipped ones for human
        and mouse. `tissue` keeps the shipped markers to one tissue. It reads the dataset's file again.
        """
        from .interpretation.case import study

        self._find(dataset, method, seed)
        sets, table = (Path(path).expanduser() if path else None for path in (gene_sets, markers))
        try:
            return study(self, self._manifest.datasets[dataset], (dataset, method, seed), sets, table, tissue)
        except DatasetError as error:
            raise UsageError(str(error)) from None

    def annotations(self, dataset: str) -> pd.DataFrame:
        """Label and batch of each cell that passed the filters."""
        if dataset not in self._manifest.datasets:
            raise UsageError(unknown("dataset", dataset, self._manifest.datasets))
        record = self._manifest.datasets[dataset]
        if record.problem:
            raise UsageError(record.problem)
        return self._store.require("cells", record.cells_key).table.to_pandas().set_index("cell")

    def _check_reference(self, reference: str | None) -> None:
        real = [name for name, method in self._manifest.methods.items() if not method.control]
        if reference is not None and reference not in real:
            raise UsageError(unknown("reference method", reference, real))

    def _find(self, dataset: str, method: str, seed: int | None) -> Run:
        """The finished cell of that name; the first seed by default."""
        manifest = self._manifest
        seed = manifest.seeds[0] if seed is None else seed
        for what, name, known in (
            ("dataset", dataset, list(manifest.datasets)),
            ("method", method, list(manifest.methods)),
            ("seed", str(seed), [str(known) for known in manifest.seeds]),
        ):
            if name not in known:
                raise UsageError(unknown(what, name, known))
        cell = next(c for c in manifest.cells if (c.dataset, c.method, c.seed) == (dataset, method, seed))
        result = read_run(self._store, manifest, cell)
        # An embedding outlives a failure to score it.
        if result.status != "ok" and not (cell.embed_key and self._store.read("embeddings", cell.embed_key)):
            raise UsageError(f"{cell} is {result.status}: {result.reason or 'run the sweep again to finish it.'}")
        return cell

    @staticmethod
    def _names(cell: Run) -> dict[str, Any]:
        return {"dataset": cell.dataset, "method": cell.method, "seed": cell.seed}

    @cached_property
    def _results(self) -> list[RunResult]:
        cells = sorted(self._manifest.cells, key=lambda cell: (cell.dataset, cell.method, cell.seed))
        return self._store.map(lambda cell: read_run(self._store, self._manifest, cell), cells)

    @cached_property
    def _table(self) -> pd.DataFrame:
        rows = [row for result in self._results for row in self._rows(result)]
        return pd.DataFrame(rows, columns=list(_TABLE_TYPES)).astype(_TABLE_TYPES)

    def _rows(self, result: RunResult) -> Iterator[dict[str, Any]]:
        cell, made = result.cell, result.stages.get("embed", {})
        dataset = self._manifest.datasets[cell.dataset]
        provenance = {
            **self._names(cell),
            "modality": dataset.modality,
            "study": dataset.study,
            "settings": json.dumps(self._manifest.methods[cell.method].settings, sort_keys=True),
            "embed_key": cell.embed_key or None,
            **{name: made.get(name) for name in ("scsweep_version", "device", "cpu")},
        }
        for suite, metrics in self._manifest.suites.items():
            rows = result.scores.get(suite, [])
            if not rows and result.status != "pending":
                rows = [{"metric": metric, "status": result.status, "reason": result.reason} for metric in metrics]
            yield from (provenance | {"suite": suite, "score_key": cell.score_keys.get(suite)} | row for row in rows)

    @cached_property
    def units(self) -> pd.Series:
        """Each dataset's independent unit: its study or, without one, its file's content."""
        datasets = self._manifest.datasets
        names = [f"study {d.study.casefold()}" if d.study else f"file {d.sha256}" for d in datasets.values()]
        if not self._manifest.group_studies:
            names = list(datasets)
        return pd.Series(pd.factorize(pd.Series(names), sort=True)[0], index=list(datasets))

    @cached_property
    def _boards(self) -> list[ScoreTable]:
        """One for each modality to which a real method applies."""
        cells, done, methods = self.cells(), self._table[self._table["status"].eq("ok")], self._manifest.methods
        counted = [name for name, dataset in self._manifest.datasets.items() if not dataset.exclude]
        cells, done = cells[cells["dataset"].isin(counted)], done[done["dataset"].isin(counted)]
        boards = [
            ScoreTable(
                modality,
                done[done["modality"].eq(modality)].groupby(["metric", "dataset", "method"])["value"].mean().unstack(),
                ScoreTable.statuses(cells[cells["modality"].eq(modality)], methods),
                self.units,
                self.metrics,
                controls={name for name, method in methods.items() if method.control},
                saw_held_out={name for name, method in methods.items() if method.sees_held_out},
                batched=set(cells.loc[cells.reindex(columns=["held_out.n_batches"]).gt(1).any(axis=1), "dataset"]),
                used_batches={r.cell.method for r in self._results if r.stages.get("embed", {}).get("used_batches")},
            )
            for modality in MODALITIES
            if cells["modality"].eq(modality).any()
        ]
        return [board for board in boards if board.real]


def _stacked(tables: Iterable[pd.DataFrame], columns: list[str], text: Sequence[str] = ()) -> pd.DataFrame:
    """With the same columns and types even where there are no rows, or nothing in a column."""
    rows = [row for table in tables for row in table.to_dict("records")]
    stacked = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(text, object))
    return stacked.astype({name: float for name in ("p_value", "p_holm") if name in columns})
