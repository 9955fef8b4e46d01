"""Reading a stored sweep, finished or not."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from scsweep.errors import UsageError, require_known
from scsweep.tasks.score.suites.paper import PAPER
from scsweep.tasks.store.embeddings import read_embedding
from scsweep.tasks.store.manifest import DatasetRecord, Manifest, Run
from scsweep.tasks.store.shards import Store
from scsweep.tasks.store.status import ATTEMPT_FIELDS, FailedAttempts, RunResult, Status, read_run

_TABLE_TYPES = {
    **{"dataset": object, "method": object, "seed": "int64", "metric": object, "value": "float64"},
    **dict.fromkeys(("status", "reason", "suite", "modality", "study", "settings"), object),
    **dict.fromkeys(("embed_key", "score_key", "scsweep_version", "device", "cpu"), object),
}
_DATASET_FIELDS = {
    *("modality", "study", "source", "n_cells", "n_features"),
    *("label_key", "batch_key", "restricted", "exclude"),
}


class StoredSweep:
    def __init__(self, folder: str | Path) -> None:
        self._store = Store(folder)
        self.manifest = Manifest.load(self._store)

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
        return {name: metric.better for name, metric in self.manifest.metrics.items()}

    def status(self) -> dict[str, int]:
        """The number of runs that are ok, failed, skipped and pending.

        >>> results.status()["failed"]
        """
        counts = Counter(result.status for result in self._results)
        return {status: counts[status] for status in get_args(Status)}

    def cells(self) -> pd.DataFrame:
        """A row per run: status, reason, traceback, seconds, peak memory and the method's and suites' notes.

        >>> results.cells().groupby("method")["embed_seconds"].mean()
        """
        return pd.DataFrame(
            {
                **_names(result.run),
                "modality": self.manifest.datasets[result.run.dataset].modality,
                "status": result.status,
                "reason": result.reason,
                "traceback": result.traceback,
                **result.usage,
                **result.messages,
            }
            for result in self._results
        )

    def attempts(self) -> pd.DataFrame:
        """A row per attempt, over every launch of the sweep, at each stage of a run that has ever failed.

        ``cause`` is ``ok``, ``error``, ``time``, ``memory``, ``gpu_memory``, ``crash`` or ``lost``.

        >>> results.attempts()[["method", "stage", "cause"]]
        """
        failed = FailedAttempts(self._store)
        rows = (_names(result.run) | row for result in self._results for row in failed.history(self.manifest, result))
        return pd.DataFrame(rows, columns=["dataset", "method", "seed", *ATTEMPT_FIELDS])

    def datasets(self) -> pd.DataFrame:
        """A row per dataset: modality, study, source, size, why it is left out of statistics, and its metadata.

        >>> results.datasets()["n_cells"]
        """
        rows = {
            name: record.metadata | record.model_dump(include=_DATASET_FIELDS)
            for name, record in self.manifest.datasets.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("dataset")

    def selection_notes(self) -> dict[str, list[str]]:
        """By prepared dataset, what `features_by_batch` or `selected_genes` left out.

        >>> results.selection_notes()
        """
        notes = {}
        for name, record in self.manifest.datasets.items():
            if record.recipe.get("features_by_batch") or record.recipe.get("selected_genes"):
                shard = self._store.read("cells", record.cells_key)
                notes[name] = shard.info["selection_notes"] if shard else []
        return notes

    def files(self) -> pd.DataFrame:
        """A row for each file of a folder, archive or accession: whether it was read, and if not, why.

        >>> results.files().query("not read")
        """
        rows: list[tuple[Any, ...]] = []
        for name, record in self.manifest.datasets.items():
            rows += [(name, file, True, None) for file in record.files_read]
            rows += [(name, file, False, reason) for file, reason in record.files_not_read.items()]
        return pd.DataFrame(rows, columns=["dataset", "file", "read", "reason"])

    def methods(self) -> pd.DataFrame:
        """A row per method: family, description, citation, input, modalities and settings.

        >>> results.methods().loc["pca", "settings"]
        """
        rows = {name: record.model_dump(exclude={"identity"}) for name, record in self.manifest.methods.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")

    def table(self) -> pd.DataFrame:
        """A row per run and metric, as in ``results.parquet``. Pending work has no rows.

        >>> results.table().query("metric == 'label_score'")
        """
        return self._table.copy()

    def embedding(self, dataset: str, method: str, seed: int | None = None) -> pd.DataFrame:
        """Cells × dimensions, indexed by the names of the cells that passed the filters.

        >>> results.embedding("pbmc", "pca").to_numpy()
        """
        run = self._embedded_run(dataset, method, seed)
        cells = self.annotations(dataset).index
        array = read_embedding(self._store, run.embed_key, np.arange(len(cells))).array
        columns = [f"z{i}" for i in range(array.shape[1])]
        return pd.DataFrame(array, cells, columns, copy=False)

    def maps(self, dataset: str, method: str, seed: int | None = None) -> pd.DataFrame:
        """The scored cells' clusters and their UMAP and t-SNE coordinates; ``row`` is the place in `embedding`.

        >>> results.maps("pbmc", "pca").head()
        """
        run = self._embedded_run(dataset, method, seed)
        if PAPER.name not in run.score_keys:
            raise UsageError(f"Maps come from the '{PAPER.name}' suite. Run the sweep again with it.")
        maps = self._store.require("maps", run.score_keys[PAPER.name]).table.to_pandas()
        return maps.set_index(self.annotations(dataset).index[maps["row"]]) if len(maps) else maps

    def all_maps(self, dataset: str) -> dict[str, pd.DataFrame]:
        """The stored maps of a dataset's first seed, by method.

        >>> results.all_maps("pbmc")["pca"]
        """
        keys = {
            run.method: run.score_keys[PAPER.name]
            for run in self.manifest.runs
            if run.dataset == dataset and run.seed == self.manifest.seeds[0] and PAPER.name in run.score_keys
        }
        shards = self._store.map(lambda key: self._store.read("maps", key), keys.values())
        return {
            method: shard.table.to_pandas()
            for method, shard in zip(keys, shards, strict=True)
            if shard and len(shard.table)
        }

    def annotations(self, dataset: str) -> pd.DataFrame:
        """Label, batch and any other role of each cell that passed the filters.

        >>> results.annotations("pbmc")["label"].value_counts()
        """
        record = self._record(dataset)
        if record.problem:
            raise UsageError(record.problem)
        return self._store.require("cells", record.cells_key).table.to_pandas().set_index("cell")

    def _record(self, dataset: str) -> DatasetRecord:
        require_known("dataset", [dataset], self.manifest.datasets)
        return self.manifest.datasets[dataset]

    def _embedded_run(self, dataset: str, method: str, seed: int | None) -> Run:
        """The run of that name, which must have an embedding; of the first seed by default."""
        manifest = self.manifest
        seed = manifest.seeds[0] if seed is None else seed
        require_known("dataset", [dataset], manifest.datasets)
        require_known("method", [method], manifest.methods)
        require_known("seed", [str(seed)], map(str, manifest.seeds))
        run = next(run for run in manifest.runs if (run.dataset, run.method, run.seed) == (dataset, method, seed))
        result = read_run(self._store, manifest, run)
        # An embedding outlives a failure to score it.
        if result.status != "ok" and not (run.embed_key and self._store.intact("embeddings", run.embed_key)):
            raise UsageError(f"{run} is {result.status}: {result.reason or 'run the sweep again to finish it.'}")
        return run

    @cached_property
    def _results(self) -> list[RunResult]:
        runs = sorted(self.manifest.runs, key=lambda run: (run.dataset, run.method, run.seed))
        return self._store.map(lambda run: read_run(self._store, self.manifest, run), runs)

    @cached_property
    def _table(self) -> pd.DataFrame:
        rows = [row for result in self._results for row in self._table_rows(result)]
        return pd.DataFrame(rows, columns=list(_TABLE_TYPES), dtype=object).astype(_TABLE_TYPES)

    def _table_rows(self, result: RunResult) -> Iterator[dict[str, Any]]:
        run = result.run
        dataset = self.manifest.datasets[run.dataset]
        embed_info = result.stages.get("embed", {})
        provenance = {
            **_names(run),
            "modality": dataset.modality,
            "study": dataset.study,
            "settings": json.dumps(self.manifest.methods[run.method].settings, sort_keys=True),
            "embed_key": run.embed_key or None,
            **{name: embed_info.get(name) for name in ("scsweep_version", "device", "cpu")},
        }
        for suite, metrics in self.manifest.suites.items():
            rows = result.scores.get(suite, [])
            if not rows and result.status != "pending":
                rows = [{"metric": metric, "status": result.status, "reason": result.reason} for metric in metrics]
            for row in rows:
                yield provenance | {"suite": suite, "score_key": run.score_keys.get(suite)} | row


def _names(run: Run) -> dict[str, Any]:
    return {"dataset": run.dataset, "method": run.method, "seed": run.seed}
