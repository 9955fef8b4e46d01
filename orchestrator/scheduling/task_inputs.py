"""What a worker is sent for each task, and the prepared datasets that this refers to."""

from collections import Counter
from functools import lru_cache
from typing import Any

import numpy as np
import ray

from scsweep.orchestrator.planning.plan import Plan, Task
from scsweep.orchestrator.planning.resources import Request, usable
from scsweep.orchestrator.ray_backend import worker
from scsweep.tasks.embed.external.job import Allowance
from scsweep.tasks.pipeline import PrepareOrder
from scsweep.tasks.score.inputs import ScoreInput, codes
from scsweep.tasks.score.registry import SUITES
from scsweep.tasks.store.shards import embedding_array

from .result_writer import ResultWriter


class TaskInputs:
    def __init__(self, plan: Plan, tasks: list[Task], recorder: ResultWriter) -> None:
        self._plan, self._recorder = plan, recorder
        self._prepared: dict[str, list[ray.ObjectRef]] = {}
        """The matrices and the evidence of each dataset in flight."""
        self._users = {member: task.key for task in tasks if task.stage == "prepare" for member in task.family()}
        self._users_left = Counter(self._users.values())
        self._annotations = lru_cache(64)(self._read_annotations)

    @property
    def n_prepared(self) -> int:
        return len(self._prepared)

    def hold(self, task: Task, objects: list[ray.ObjectRef]) -> None:
        self._prepared[task.key] = objects

    def task_ended(self, task: Task) -> None:
        if dataset := self._users.pop(task, None):
            self._users_left[dataset] -= 1
            if not self._users_left[dataset]:
                self._prepared.pop(dataset, None)

    def of(self, task: Task, request: Request) -> tuple[Any, ...]:
        """A stage of `worker`, and its arguments."""
        configuration, dataset = self._plan.configuration, self._plan.manifest.datasets[task.cell.dataset]
        if task.stage == "prepare":
            return worker.preparing, self._prepare_order(task)
        labels, batches = self._annotations(dataset.cells_key)
        if task.stage == "embed":
            # To a method, the cells without a batch are one more.
            shown = None if batches is None else np.where(batches < 0, batches.max() + 1, batches)
            method = configuration.methods[task.cell.method]
            given = (self._prepared[dataset.prepare_key][0], shown, method, task.cell.seed)
            if method.program is None:
                return worker.embedding, *given, request.cpus
            allowed = Allowance(request.cpus, usable(request.gpu_share), request.time_limit, self._plan.manifest.run_id)
            return worker.running_program, *given, allowed
        reads_counts = any("counts" in SUITES[name].reads for name in task.suites)
        evidence = self._prepared[dataset.prepare_key][1] if reads_counts else None
        subject = ScoreInput(embedding_array(self._recorder.embedding(task.cell.embed_key).table), labels, batches)
        return worker.scoring, subject, evidence, dataset.batches, list(task.suites), configuration.scoring

    def _prepare_order(self, task: Task) -> PrepareOrder:
        plan = self._plan
        names = dict.fromkeys(plan.manifest.cells[index].dataset for index in task.waiting)
        datasets = [plan.manifest.datasets[name] for name in names]
        methods = [plan.configuration.methods[t.cell.method] for t in task.followers if t.stage == "embed"]
        return PrepareOrder(
            datasets,
            plan.survey.stamp(datasets[0].path),
            sorted({method.obsm for method in methods if method.obsm is not None}),
            any(method.input == "all_counts" for method in methods),
            {name for member in task.family() for name in member.suites},
            plan.configuration.scoring,
        )

    def _read_annotations(self, key: str) -> tuple[np.ndarray | None, np.ndarray | None]:
        cells = self._plan.store.require("cells", key).table
        return codes(cells["label"].to_numpy()), codes(cells["batch"].to_numpy())
