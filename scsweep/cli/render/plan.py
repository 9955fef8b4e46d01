"""What `--dry-run` shows."""

from collections import Counter, defaultdict

from scsweep.cohort.load import NOT_FETCHED
from scsweep.orchestrator.announcement import announce_left_out
from scsweep.orchestrator.planning.plan import Plan
from scsweep.orchestrator.planning.requests import Request, first_request
from scsweep.orchestrator.planning.tasks import Task, missing_tasks, runs_waiting
from scsweep.tasks.store.manifest import Run
from scsweep.util.console import plain_console

from .tables import print_table

_STATES = ("to run", "cached", "skipped", "failed")


def show_plan(plan: Plan) -> None:
    manifest = plan.manifest
    waiting = runs_waiting(missing_tasks(plan))
    by_dataset: dict[str, Counter[str]] = defaultdict(Counter)
    by_method: dict[str, Counter[str]] = defaultdict(Counter)
    requests: dict[str, list[Request]] = defaultdict(list)
    for index, run in enumerate(manifest.runs):
        if manifest.datasets[run.dataset].problem == NOT_FETCHED:
            continue
        state = "to run" if index in waiting else _state_without_work(run)
        by_dataset[run.dataset][state] += 1
        by_method[run.method][state] += 1
        if run.embed_key:
            requests[run.method].append(first_request(plan, Task("embed", run.embed_key, run, is_first=False)))

    dataset_rows = []
    for name, dataset in manifest.datasets.items():
        facts = [fact or "-" for fact in (dataset.modality, dataset.label_key, dataset.batch_key)]
        dataset_rows.append([name, *facts, *(by_dataset[name][state] for state in _STATES)])
    print_table("Datasets", ["dataset", "modality", "labels", "batches", *_STATES], dataset_rows, text=range(4))
    method_rows = [
        [name, max(requests[name], default="-"), *(by_method[name][state] for state in _STATES)]
        for name in manifest.methods
    ]
    title = f"Methods, with seeds {', '.join(map(str, manifest.seeds))}"
    print_table(title, ["method", "asks for at most", *_STATES], method_rows, text=range(2))

    console = plain_console()
    console.print(f"\n{len(waiting)} of {len(manifest.runs)} runs are to do. Without a GPU, all use CPUs.")
    announce_left_out(plan, console)
    for name, dataset in manifest.datasets.items():
        if dataset.problem == NOT_FETCHED:
            console.print(f"{name} would be fetched first, and is not counted.")
        elif dataset.problem:
            console.print(f"failed {name}: {dataset.problem}", style="red")


def _state_without_work(run: Run) -> str:
    if run.embed_key:
        return "cached"
    return "skipped" if run.skipped else "failed"
