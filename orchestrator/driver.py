"""One launch of a sweep, from the request to the stored results."""

import logging
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import cache

from rich.console import Console

from scsweep.analysis.exports import VIEWS, write_views
from scsweep.analysis.results import Results
from scsweep.cohort.load import NOT_FETCHED
from scsweep.errors import StorageError, UsageError
from scsweep.tasks.store.lock import sole_driver
from scsweep.tasks.store.manifest import MANIFEST
from scsweep.tasks.store.owned import OwnedFiles
from scsweep.tasks.store.shards import Store
from scsweep.util.hashing import digest, file_stamp, sha256
from scsweep.version import __version__

from .announcement import announce
from .config.sweep_file import Sweep
from .execution.interface import Executor
from .output_folder import VIEWS_DIGEST, check_output_folder, claim_output_folder, remove_outdated_report
from .planning.devices import on_available_devices, waited_in_vain
from .planning.plan import Plan, make_plan
from .planning.tasks import Task
from .progress import Progress
from .ray_backend import IN_A_RAY_JOB
from .scheduling.capacity import Capacity
from .signals import unwinding_on_signals
from .tracking.tracker import DATABASE, Tracker

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Placement:
    """Where a sweep runs."""

    address: str | None = None
    workers: int | None = None
    """Tasks at a time. 0 runs them in the calling process."""
    wait_for_nodes: float | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 0:
            raise UsageError(f"workers is {self.workers}; it must be at least 0.")
        if self.wait_for_nodes is not None and self.wait_for_nodes < 0:
            raise UsageError(f"wait_for_nodes is {self.wait_for_nodes}; it must be at least 0.")
        if self.in_process and (self.address or self.wait_for_nodes):
            raise UsageError("With 0 workers, a sweep runs in this process. Leave out --address and --wait-for-nodes.")

    @property
    def in_process(self) -> bool:
        return self.workers == 0


def plan_sweep(
    sweep: Sweep,
    console: Console | None = None,
    *,
    fetch: bool = True,
    in_process: bool = False,
    earlier: Plan | None = None,
) -> Plan:
    """Check the request, and bring its datasets into the cache. Writes nothing to the output."""
    console = console or Console(quiet=True)
    plan = make_plan(sweep, _output_store(sweep), console, fetch=fetch, in_process=in_process, earlier=earlier)
    problems = {name: dataset.problem for name, dataset in plan.manifest.datasets.items()}
    if NOT_FETCHED not in problems.values():
        _require_usable(problems)
    return plan


def run_sweep(sweep: Sweep, placement: Placement, console: Console, earlier: Plan | None = None) -> Results:
    """What an `earlier` plan has read of the files is not read again."""
    results = _launch(sweep, placement, console, earlier, wait_for_gpu=True)
    if waited_in_vain(results.cells()):
        console.print("No GPU came, so the methods that waited for one run on CPUs.")
        return _launch(sweep, placement, console, earlier, wait_for_gpu=False)
    return results


def _launch(
    sweep: Sweep, placement: Placement, console: Console, earlier: Plan | None, *, wait_for_gpu: bool
) -> Results:
    plan = plan_sweep(sweep, console, in_process=placement.in_process, earlier=earlier)
    store = plan.store
    with unwinding_on_signals(), sole_driver(store) as check_lease, ExitStack() as connection:
        connect = cache(lambda: connection.enter_context(_executor(placement)))
        plan, tasks = on_available_devices(
            plan, lambda: Capacity(connect(), placement.wait_for_nodes).has_gpu(counting_promised=wait_for_gpu)
        )
        logger.info("%d tasks to do in %s", len(tasks), store.root)
        announce(plan, tasks, console)
        claim_output_folder(store, console)
        plan.files.save()
        # Only a server can say whether it is up to date.
        if not tasks and not sweep.tracking_uri and _views_are_current(plan, sweep):
            return Results(store.root)
        # Removed first, so that a killed sweep cannot leave the last grid's tables beside this grid.
        OwnedFiles(store).remove([VIEWS_DIGEST, *VIEWS])
        remove_outdated_report(store, plan.previous, plan.manifest, console)
        plan.manifest.save(store)
        with _tracker(plan, sweep) as tracker:
            try:
                if tasks:
                    with connection:
                        _execute(plan, tasks, placement, connect, tracker, console, check_lease)
            except BaseException:
                with suppress(StorageError, UsageError):
                    write_views(Results(store.root))
                raise
            results = Results(store.root)
            write_views(results)
            problem = tracker.finish(console) if tracker else None
        if problem:
            console.print(f"MLflow is not up to date: {problem}\nThe results are stored; run again to catch it up.")
        elif not sweep.tracking_uri:
            OwnedFiles(store).write({VIEWS_DIGEST: _views_digest(plan, sweep)})
    _require_usable(_why_unprepared(plan, results))
    return results


def _output_store(sweep: Sweep) -> Store:
    store = Store(sweep.required_out())
    if IN_A_RAY_JOB in os.environ and "runtime_resources" in store.local.parts:
        raise UsageError("Ray deletes a job's working folder. Give --out as an absolute path elsewhere, or a URI.")
    check_output_folder(store)
    return store


def _tracker(plan: Plan, sweep: Sweep) -> AbstractContextManager[Tracker | None]:
    if sweep.tracking:
        return Tracker(plan.store, sweep.tracking_uri)
    has_restricted_rows = any(dataset.restricted for dataset in plan.manifest.datasets.values())
    if has_restricted_rows and (plan.store.local / DATABASE).exists():
        return Tracker(plan.store, None, withdraw_only=True)
    return nullcontext()


def _views_are_current(plan: Plan, sweep: Sweep) -> bool:
    return plan.store.has(MANIFEST) and plan.store.get(VIEWS_DIGEST) == _views_digest(plan, sweep)


def _views_digest(plan: Plan, sweep: Sweep) -> bytes:
    """Equal to the stored one only while the tables and MLflow's database show this very grid."""
    database = plan.store.local / DATABASE
    return digest(
        __version__,
        plan.manifest.model_dump_json(exclude={"launch_id"}),
        [sha256(plan.store.get(view) or b"") for view in VIEWS],
        sweep.tracking,
        file_stamp(database) if database.exists() else None,
    ).encode()


def _execute(
    plan: Plan,
    tasks: list[Task],
    placement: Placement,
    connect: Callable[[], Executor],
    tracker: Tracker | None,
    console: Console,
    check_lease: Callable[[], None],
) -> None:
    from .scheduling.scheduler import Scheduler  # A finished sweep need not import the stages.

    plain = placement.in_process or logger.isEnabledFor(logging.DEBUG)
    with Progress(tasks, console, plain=plain) as progress:
        scheduler = Scheduler(
            plan,
            tasks,
            connect(),
            progress,
            on_run_end=tracker.run_ended if tracker else lambda index: None,
            max_running=1 if placement.in_process else placement.workers,
            wait_for_nodes=placement.wait_for_nodes,
        )
        scheduler.run(check_lease)


def _executor(placement: Placement) -> AbstractContextManager[Executor]:
    """Imported here, so that Ray is loaded only by a sweep that uses it."""
    if placement.in_process:
        from .execution.in_process import InProcessExecutor

        return nullcontext(InProcessExecutor())
    from .ray_backend.executor import ray_executor

    return ray_executor(placement.address, placement.workers)


def _why_unprepared(plan: Plan, results: Results) -> dict[str, str | None]:
    """For each dataset that some method applies to, why it could not be prepared, or None if it was."""
    runs = results.cells()
    reasons = runs[runs["status"].ne("skipped")].groupby("dataset")["reason"].first()
    return {
        name: None if plan.store.intact("cells", plan.manifest.datasets[name].cells_key) else reason
        for name, reason in reasons.items()
    }


def _require_usable(problems: dict[str, str | None]) -> None:
    if problems and all(problems.values()):
        causes = "".join(f"\n  {name}: {problem}" for name, problem in problems.items())
        raise UsageError(f"No dataset is usable:{causes}")
