"""The job for each attempt, and the prepared datasets that jobs refer to."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

from scsweep.cohort.columns import BATCH
from scsweep.orchestrator.execution import jobs
from scsweep.orchestrator.execution.interface import Job
from scsweep.orchestrator.planning.plan import Plan
from scsweep.orchestrator.planning.tasks import Task
from scsweep.tasks.embed.external.job import Allowance
from scsweep.tasks.pipeline import Needs, columns_of
from scsweep.tasks.score.inputs import Columns, codes_of
from scsweep.tasks.score.stage import rows_read
from scsweep.tasks.store.keys import from_counts_key

from .attempt import Attempt
from .result_writer import ResultWriter

_CACHED_DATASETS = 64


class _Cells(NamedTuple):
    n_cells: int
    columns: Columns


class TaskInputs:
    def __init__(self, plan: Plan, tasks: list[Task], writer: ResultWriter) -> None:
        self._plan = plan
        self._writer = writer
        self._prepared: dict[str, Mapping[str, Any]] = {}
        """By prepare key, the handles of what that job kept."""
        self._prepare_key_of = {
            user: task.key for task in tasks if task.stage == "prepare" for user in task.with_descendants()
        }
        self._users_left = Counter(self._prepare_key_of.values())
        self._cells = lru_cache(_CACHED_DATASETS)(self._read_cells)

    @property
    def n_prepared(self) -> int:
        """How many datasets are in memory."""
        return len(self._prepared)

    def hold(self, task: Task, kept: Mapping[str, Any]) -> None:
        self._prepared[task.key] = kept

    def task_ended(self, task: Task) -> None:
        """A prepared dataset is let go with the last task that needs it."""
        if key := self._prepare_key_of.pop(task, None):
            self._users_left[key] -= 1
            if not self._users_left[key]:
                self._prepared.pop(key, None)

    def job(self, attempt: Attempt) -> Job:
        build = {"prepare": self._prepare_job, "embed": self._embed_job, "score": self._score_job}
        return build[attempt.task.stage](attempt)

    def _prepare_job(self, attempt: Attempt) -> Job:
        task = attempt.task
        manifest = self._plan.manifest
        configuration = self._plan.configuration
        names = dict.fromkeys(manifest.runs[index].dataset for index in task.run_indices)
        records = [manifest.datasets[name] for name in names]
        embedded = [later.run for later in task.followers if later.stage == "embed"]
        methods = [configuration.methods[run.method] for run in embedded]
        stored = {}
        for run, method in zip(embedded, methods, strict=True):
            if method.obsm is not None:
                dataset = manifest.datasets[run.dataset]
                stored[dataset.obsm_digests[method.obsm]] = (dataset.path, method.obsm)
        suites = {suite for later in task.with_descendants() for suite in later.score_keys}
        needs = Needs(
            suites=[configuration.suites[name] for name in sorted(suites)],
            scoring=configuration.scoring,
            all_counts=any(method.input == "all_counts" for method in methods),
        )
        stamps = {record.path: self._plan.files.stamp(record.path) for record in records}
        arguments = jobs.PrepareArguments(task.key, records, needs, stored, stamps)
        return Job(jobs.prepare_job, arguments, attempt.request, on_driver_node=True)

    def _embed_job(self, attempt: Attempt) -> Job:
        run = attempt.task.run
        request = attempt.request
        dataset = self._plan.manifest.datasets[run.dataset]
        method = self._plan.configuration.methods[run.method]
        if method.obsm is not None:
            method = replace(method, obsm=dataset.obsm_digests[method.obsm])
        allowance = Allowance(request.cpus, request.usable_gpu_share, request.time_limit, self._plan.manifest.launch_id)
        batches = codes_of(self._cells(dataset.cells_key).columns, BATCH)
        arguments = jobs.EmbedArguments(run.embed_key, method, run.seed, batches, allowance)
        inputs = {jobs.MATRICES: self._prepared[dataset.prepare_key][jobs.MATRICES]}
        return Job(jobs.embed_job, arguments, request, inputs, starts_own_process=True)

    def _score_job(self, attempt: Attempt) -> Job:
        run = attempt.task.run
        configuration = self._plan.configuration
        dataset = self._plan.manifest.datasets[run.dataset]
        suites = {key: configuration.suites[name] for name, key in attempt.score_keys.items()}
        n_cells, columns = self._cells(dataset.cells_key)
        choose_rows = partial(rows_read, suites.values(), n_cells, columns, configuration.scoring)
        embedding = self._writer.unscored.to_score(run.embed_key, n_cells, choose_rows)
        arguments = jobs.ScoreArguments(suites, embedding, columns, configuration.scoring)
        inputs = {
            suite.name: self._prepared[dataset.prepare_key][from_counts_key(dataset, suite.from_counts)]
            for suite in suites.values()
            if suite.from_counts
        }
        return Job(jobs.score_job, arguments, attempt.request, inputs)

    def _read_cells(self, cells_key: str) -> _Cells:
        cells = self._plan.store.require("cells", cells_key).table.to_pandas()
        return _Cells(len(cells), columns_of(cells))
