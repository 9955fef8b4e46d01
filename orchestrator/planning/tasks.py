"""The prepare, embed and score tasks whose results the store does not hold yet."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Literal

from scsweep.tasks.store.manifest import Run
from scsweep.tasks.store.shards import Kind, Store
from scsweep.util.hashing import digest

from .plan import Plan

Stage = Literal["prepare", "embed", "score"]
_ShardId = tuple[Kind, str]


@dataclass(eq=False)
class Task:
    stage: Stage
    key: str
    run: Run
    """One of the runs that it serves; they all need the same thing of it."""
    is_first: bool
    """Whether it waits for no other task."""
    score_keys: dict[str, str] = field(default_factory=dict)
    """Of the missing scores, by suite. One task computes them all, to share its neighbour search."""
    run_indices: list[int] = field(default_factory=list)
    """Positions in the manifest of the runs that need it."""
    followers: list[Task] = field(default_factory=list)

    @property
    def settings_name(self) -> str:
        """The name by which its resources are set."""
        return self.run.method.partition("(")[0] if self.stage == "embed" else self.stage

    def __str__(self) -> str:
        return f"preparing {self.run.dataset}" if self.stage == "prepare" else str(self.run)

    def with_descendants(self) -> Iterator[Task]:
        yield self
        for follower in self.followers:
            yield from follower.with_descendants()


def missing_tasks(plan: Plan) -> list[Task]:
    """Each task whose shard is missing or damaged, once, however many runs share it."""
    tasks: dict[str, Task] = {}
    intact = _intact_shards(plan.store, _wanted_shards(plan))

    def add(index: int, stage: Stage, key: str, after: Task | None) -> Task:
        if key not in tasks:
            tasks[key] = Task(stage, key, plan.manifest.runs[index], is_first=after is None)
            if after:
                after.followers.append(tasks[key])
        tasks[key].run_indices.append(index)
        return tasks[key]

    for index, run in enumerate(plan.manifest.runs):
        if not run.embed_key or ("skips", run.embed_key) in intact:
            continue
        dataset = plan.manifest.datasets[run.dataset]
        is_embedded = ("embeddings", run.embed_key) in intact
        missing_scores = {
            suite: key
            for suite, key in run.score_keys.items()
            if not is_embedded or not intact.issuperset(_score_shards(plan, suite, key))
        }
        needs_counts = any(plan.configuration.suites[suite].from_counts for suite in missing_scores)
        last = None
        if not is_embedded or needs_counts or ("cells", dataset.cells_key) not in intact:
            last = add(index, "prepare", dataset.prepare_key, last)
        if not is_embedded:
            last = add(index, "embed", run.embed_key, last)
        if missing_scores:
            add(index, "score", digest(missing_scores), last).score_keys = missing_scores
    return list(tasks.values())


def runs_waiting(tasks: list[Task]) -> set[int]:
    """Positions in the manifest of the runs that need any of these tasks."""
    return {index for task in tasks for index in task.run_indices}


def _score_shards(plan: Plan, suite: str, key: str) -> list[_ShardId]:
    if plan.configuration.suites[suite].stores_cells:
        return [("scores", key), ("maps", key)]
    return [("scores", key)]


def _wanted_shards(plan: Plan) -> set[_ShardId]:
    wanted: set[_ShardId] = {("cells", dataset.cells_key) for dataset in plan.manifest.datasets.values()}
    for run in plan.manifest.runs:
        wanted.update([("embeddings", run.embed_key), ("skips", run.embed_key)])
        for suite, key in run.score_keys.items():
            wanted.update(_score_shards(plan, suite, key))
    return wanted


def _intact_shards(store: Store, wanted: set[_ShardId]) -> set[_ShardId]:
    # One listing for each kind spares an object store a request for each shard that is absent.
    kinds = {kind for kind, _ in wanted}
    present = [(kind, key) for kind in kinds for key in store.keys(kind) if (kind, key) in wanted]
    return set(compress(present, store.map(lambda shard: store.intact(*shard), present)))
