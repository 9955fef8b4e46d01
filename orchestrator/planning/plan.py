"""The grid with its content keys, and the tasks that the store does not yet cover."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress, product
from typing import Literal

from rich.console import Console

from scsweep.errors import UsageError, unknown
from scsweep.methods.contract import CONTROL
from scsweep.orchestrator.config.resolve import Configuration, configure
from scsweep.orchestrator.config.sweep_file import Sweep
from scsweep.orchestrator.downloads import load_showing_progress
from scsweep.tasks.score.registry import SUITES, Suite, find_suites
from scsweep.tasks.store import keys
from scsweep.tasks.store.manifest import MANIFEST, DatasetRecord, Manifest, MethodRecord, Run
from scsweep.tasks.store.shards import Kind, Store
from scsweep.util.hashing import digest

from .file_index import FileIndex
from .resources import Cause, Request, ResourceSettings, estimate

Stage = Literal["prepare", "embed", "score"]


@dataclass(frozen=True)
class Plan:
    store: Store
    manifest: Manifest
    configuration: Configuration
    survey: FileIndex
    previous: Manifest | None

    def wishes(self, task: "Task") -> ResourceSettings:
        dataset = self.manifest.datasets[task.cell.dataset]
        if task.stage == "embed":
            return self.configuration.wishes[task.cell.method](dataset.n_cells, dataset.n_features)
        return self.configuration.stage_wishes[task.stage]

    def request(self, task: "Task") -> Request:
        """What the task's first attempt asks for, whatever the cluster."""
        dataset, method = self.manifest.datasets[task.cell.dataset], self.configuration.methods[task.cell.method]
        if task.stage == "embed":
            return estimate(dataset, method.input, self.wishes(task), method.gpu)
        return estimate(dataset, task.stage, self.wishes(task), gpu=False)


@dataclass(eq=False)
class Task:
    stage: Stage
    key: str
    cell: Run
    """One of the grid cells that it serves; they all need the same thing of it."""
    suites: dict[str, str] = field(default_factory=dict)
    """The missing scores' keys. One task computes them all, to share its neighbour search."""
    waiting: list[int] = field(default_factory=list)
    """Positions in the grid of the cells that need it."""
    followers: list["Task"] = field(default_factory=list)
    is_first: bool = True
    """Whether it waits for no other task."""
    attempts: int = 0
    causes: list[Cause] = field(default_factory=list)
    """Of its failed attempts."""
    retry: Request | None = None

    @property
    def owner(self) -> str:
        """The name by which its resources are set."""
        return self.cell.method.partition("(")[0] if self.stage == "embed" else self.stage

    def __str__(self) -> str:
        return f"preparing {self.cell.dataset}" if self.stage == "prepare" else str(self.cell)

    def family(self) -> Iterator["Task"]:
        """This task and all that wait for it."""
        yield self
        for follower in self.followers:
            yield from follower.family()


def make_plan(sweep: Sweep, store: Store, console: Console, *, fetch: bool) -> Plan:
    configuration = configure(sweep)
    suites = find_suites(sweep.suites)
    previous = Manifest.load(store) if store.has(MANIFEST) else None
    survey = FileIndex(store, load_showing_progress(sweep.datasets, console, fetch=fetch))
    datasets = survey.records(configuration.recipe)
    readable = [dataset for dataset in datasets.values() if not dataset.problem]
    stored = {name for dataset in readable for name in dataset.obsm}
    for method in configuration.methods.values():
        if readable and method.obsm is not None and method.obsm not in stored:
            raise UsageError(unknown("obsm entry", method.obsm, stored))
    manifest = Manifest(
        sweep_id=previous.sweep_id if previous else uuid.uuid4().hex,
        run_id=uuid.uuid4().hex[:12],
        datasets=datasets,
        methods={
            name: MethodRecord(
                identity=method.identity,
                input=method.input,
                modalities=sorted(method.modalities),
                settings=method.settings,
                control=method.about["family"] == CONTROL,
                **method.about,
                sees_held_out=method.sees_held_out,
            )
            for name, method in configuration.methods.items()
        },
        seeds=configuration.seeds,
        group_studies=configuration.group_studies,
        suites={suite.name: {metric.name: metric.better for metric in suite.metrics} for suite in suites},
        scoring=configuration.scoring.model_dump(),
        cells=[
            _keyed(Run(dataset=dataset, method=method, seed=seed), datasets[dataset], configuration, suites)
            for dataset, method, seed in product(datasets, configuration.methods, configuration.seeds)
        ],
    )
    return Plan(store, manifest, configuration, survey, previous)


def _keyed(cell: Run, dataset: DatasetRecord, configuration: Configuration, suites: list[Suite]) -> Run:
    method = configuration.methods[cell.method]
    if dataset.modality and dataset.modality not in method.modalities:
        cell.skipped = f"{method.name} does not apply to {dataset.modality.upper()} data"
    elif dataset.modality and configuration.only_on[cell.method] not in (None, dataset.modality):
        cell.skipped = f"the preset does not run {method.name} on {dataset.modality.upper()} data"
    elif not dataset.problem and method.obsm is not None and method.obsm not in dataset.obsm:
        cell.skipped = f"the file has no obsm['{method.obsm}']"
    elif not dataset.problem:
        cell.embed_key = keys.embed_key(dataset.prepare_key, method, cell.seed, dataset.batches)
        cell.score_keys = {
            suite.name: keys.score_key(cell.embed_key, suite, configuration.scoring, dataset.labels, dataset.batches)
            for suite in suites
        }
    return cell


def _intact_shards(plan: Plan) -> set[tuple[Kind, str]]:
    store, cells = plan.store, plan.manifest.cells
    scores = [(name, key) for cell in cells for name, key in cell.score_keys.items()]
    wanted: dict[Kind, set[str]] = {
        "cells": {dataset.cells_key for dataset in plan.manifest.datasets.values()},
        "embeddings": {cell.embed_key for cell in cells},
        "skips": {cell.embed_key for cell in cells},
        "scores": {key for _, key in scores},
        "maps": {key for name, key in scores if SUITES[name].keeps_columns},
    }
    present = [(kind, key) for kind, keys_wanted in wanted.items() for key in store.keys(kind) if key in keys_wanted]
    return set(compress(present, store.map(lambda shard: store.intact(*shard) is not None, present)))


def missing_tasks(plan: Plan) -> list[Task]:
    """Each task whose shard is missing or damaged, once, however many cells share it."""
    tasks: dict[str, Task] = {}
    intact = _intact_shards(plan)

    def stored(kind: Kind, key: str) -> bool:
        return (kind, key) in intact

    def need(index: int, stage: Stage, key: str, after: Task | None) -> Task:
        if key not in tasks:
            tasks[key] = Task(stage, key, plan.manifest.cells[index], is_first=after is None)
            if after:
                after.followers.append(tasks[key])
        tasks[key].waiting.append(index)
        return tasks[key]

    for index, cell in enumerate(plan.manifest.cells):
        if not cell.embed_key or stored("skips", cell.embed_key):
            continue
        dataset, last = plan.manifest.datasets[cell.dataset], None
        embedded = stored("embeddings", cell.embed_key)
        suites = {
            name: key
            for name, key in cell.score_keys.items()
            if not (embedded and stored("scores", key) and (not SUITES[name].keeps_columns or stored("maps", key)))
        }
        if not (embedded and stored("cells", dataset.cells_key)) or any("counts" in SUITES[s].reads for s in suites):
            last = need(index, "prepare", dataset.prepare_key, None)
        if not embedded:
            last = need(index, "embed", cell.embed_key, last)
        if suites:
            need(index, "score", digest(suites), last).suites = suites
    return list(tasks.values())
