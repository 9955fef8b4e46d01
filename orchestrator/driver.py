"""One run of a sweep, from the request to the stored results."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from rich.console import Console

from scsweep.analysis.exports import VIEWS, write_views
from scsweep.analysis.results import Results
from scsweep.cohort.load import NOT_FETCHED
from scsweep.errors import StorageError, UsageError
from scsweep.tasks.embed.external.environments import is_built
from scsweep.tasks.store.lock import sole_driver
from scsweep.tasks.store.manifest import MANIFEST
from scsweep.tasks.store.shards import Store
from scsweep.util.hashing import file_stamp
from scsweep.version import __version__

from .config.sweep_file import Sweep
from .planning.file_index import SURVEY
from .planning.plan import Plan, Task, make_plan, missing_tasks
from .progress import Progress
from .signals import unwinding_on_signals
from .tracking.tracker import DATABASE, Tracker

_CURRENT = ".views"
_IN_A_RAY_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"


@dataclass(frozen=True)
class Placement:
    """Where a sweep runs. None of this changes a result."""

    address: str | None = None
    workers: int | None = None
    wait_for_nodes: float | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise UsageError(f"workers is {self.workers}; it must be at least 1.")
        if self.wait_for_nodes is not None and self.wait_for_nodes < 0:
            raise UsageError(f"wait_for_nodes is {self.wait_for_nodes}; it must be at least 0.")


def plan_sweep(sweep: Sweep, console: Console | None = None, *, fetch: bool = True) -> Plan:
    """Check the request, and gather its datasets into the cache. Writes nothing to the output."""
    if not sweep.out:
        raise UsageError("Name a folder for the results: --out DIR.")
    store = Store(sweep.out)
    if _IN_A_RAY_JOB in os.environ and "runtime_resources" in store.local.parts:
        raise UsageError("Ray deletes a job's working folder. Give --out as an absolute path elsewhere, or a URI.")
    if store.local.exists() and not store.local.is_dir():
        raise UsageError(f"{store.root} is a file. Give a folder as --out.")
    if not any(map(store.has, (MANIFEST, "shards"))):
        for name in filter(store.has, (*VIEWS, DATABASE, SURVEY)):
            raise UsageError(f"{store.root} holds no sweep, and its {name} would be overwritten. Choose another --out.")
    plan = make_plan(sweep, store, console or Console(quiet=True), fetch=fetch)
    problems = {name: dataset.problem for name, dataset in plan.manifest.datasets.items()}
    if NOT_FETCHED not in problems.values():
        _require_usable(problems)
    return plan


def run_sweep(sweep: Sweep, placement: Placement, console: Console) -> Results:
    plan = plan_sweep(sweep, console)
    store = plan.store
    with unwinding_on_signals(), sole_driver(store) as check_lease:
        tasks = missing_tasks(plan)
        _announce(plan, tasks, console)
        store.remove_partial_writes()
        plan.survey.save()
        if not tasks and not sweep.tracking_uri and store.has(MANIFEST) and store.get(_CURRENT) == _views_digest(plan):
            return Results(store.root)
        # Removed first, so that a killed run cannot leave the last grid's tables beside this grid.
        for view in (_CURRENT, *VIEWS):
            store.remove(view)
        plan.manifest.save(store)
        with Tracker(store, sweep.tracking_uri) as tracker:
            try:
                if tasks:
                    _execute(plan, tasks, placement, tracker, console, check_lease)
            except BaseException:
                with suppress(StorageError):
                    write_views(Results(store.root))
                raise
            write_views(results := Results(store.root))
            if problem := tracker.finish():
                console.print(
                    f"MLflow is not up to date: {problem}\nThe results are stored; the next run catches it up."
                )
            elif not sweep.tracking_uri:
                store.put(_CURRENT, _views_digest(plan))
    _require_usable(_unprepared(plan, results))
    return results


def _views_digest(plan: Plan) -> bytes:
    """Equal to the stored one only while the tables and MLflow's database show this very grid."""
    store, database = plan.store, plan.store.local / DATABASE
    state = [__version__, plan.manifest.model_dump_json(exclude={"run_id"}), database.exists() and file_stamp(database)]
    contents = [repr(state).encode(), *(store.get(view) or b"" for view in VIEWS)]
    return hashlib.sha256(b"".join(contents)).hexdigest().encode()


def _execute(
    plan: Plan,
    tasks: list[Task],
    placement: Placement,
    tracker: Tracker,
    console: Console,
    check_lease: Callable[[], None],
) -> None:
    # Imported here, so that a finished sweep never loads Ray.
    import ray

    from .ray_backend.connect import connected
    from .ray_backend.nodes import Nodes
    from .scheduling.scheduler import Scheduler

    in_job = _IN_A_RAY_JOB in os.environ and not ray.is_initialized()
    address, workers = placement.address or ("auto" if in_job else None), placement.workers
    joined = bool(address) or ray.is_initialized()
    with Progress(tasks, console) as progress, connected(address, workers) as environment:
        nodes = Nodes(placement.wait_for_nodes, joined=joined)
        if not nodes.cpus:
            progress.tell(f"The cluster has no CPUs yet. Waiting up to {nodes.wait:g} s for workers.")
        Scheduler(plan, tasks, environment, nodes, workers, progress, tracker.cell_ended).run(check_lease)


def _announce(plan: Plan, tasks: list[Task], console: Console) -> None:
    manifest = plan.manifest
    to_run = len({index for task in tasks for index in task.waiting})
    stored = sum(bool(cell.embed_key) for cell in manifest.cells) - to_run
    skipped = sum(bool(cell.skipped) for cell in manifest.cells)
    console.print(
        f"{len(manifest.datasets)} dataset(s) × {len(manifest.methods)} method(s) × {len(manifest.seeds)} seed(s): "
        f"{to_run} cells to run, {stored} stored, {skipped} not applicable"
    )
    for name, dataset in manifest.datasets.items():
        if dataset.problem:
            console.print(f"failed {name}: {dataset.problem}", style="red")
        for note in dataset.notes:
            console.print(f"{name}: {note}.", style="yellow")
    for name in sorted({task.cell.method for task in tasks if task.stage == "embed"}):
        program = plan.configuration.methods[name].program
        if program and program.declared.environment and not is_built(program.declared.environment):
            console.print(f"{name} first installs an environment of its own, once on each node. That can take minutes.")
    if plan.previous and (left := set(map(str, plan.previous.cells)) - set(map(str, manifest.cells))):
        console.print(f"{len(left)} cells of the last run are not in this grid. Name them again to get them back.")


def _unprepared(plan: Plan, results: Results) -> dict[str, str | None]:
    """For each dataset that some method applies to, why it could not be prepared, if so."""
    cells = results.cells()
    reasons = cells[cells["status"].ne("skipped")].groupby("dataset")["reason"].first()
    datasets = plan.manifest.datasets
    return {
        name: None if plan.store.read("cells", datasets[name].cells_key) else reason for name, reason in reasons.items()
    }


def _require_usable(problems: dict[str, str | None]) -> None:
    if problems and all(problems.values()):
        causes = "".join(f"\n  {name}: {problem}" for name, problem in problems.items())
        raise UsageError(f"No dataset is usable:{causes}")
