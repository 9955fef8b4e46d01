"""What a sweep says before it starts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from rich.console import Console

from scsweep.tasks.embed.external.environments import is_built

from .planning.plan import Plan
from .planning.tasks import Task, runs_waiting

_NAMES_SHOWN = 6


def announce(plan: Plan, tasks: list[Task], console: Console) -> None:
    manifest = plan.manifest
    n_to_do = len(runs_waiting(tasks))
    n_stored = sum(bool(run.embed_key) for run in manifest.runs) - n_to_do
    n_skipped = sum(bool(run.skipped) for run in manifest.runs)
    console.print(
        f"{len(manifest.datasets)} dataset(s) × {len(manifest.methods)} method(s) × {len(manifest.seeds)} seed(s): "
        f"{n_to_do} runs to do, {n_stored} stored, {n_skipped} not applicable"
    )
    announce_left_out(plan, console)
    for name, dataset in manifest.datasets.items():
        if dataset.problem:
            console.print(f"failed {name}: {dataset.problem}", style="red")
        for note in dataset.notes:
            console.print(f"{name}: {note}.", style="yellow")
        for line in files_by_reason(dataset.files_not_read):
            console.print(f"{name}: not read: {line}", style="yellow")
    for name in sorted({task.run.method for task in tasks if task.stage == "embed"}):
        program = plan.configuration.methods[name].program
        if program and program.declared.environment and not is_built(program.declared.environment):
            console.print(f"{name} first installs an environment of its own, once on each node. That can take minutes.")
    for name in sorted(plan.on_gpus & {task.run.method for task in tasks if task.stage == "embed"}):
        if plan.grid.n_stored(name, on_gpu=False) > plan.grid.n_stored(name, on_gpu=True):
            console.print(f"{name} starts again on GPUs. To keep its runs from CPUs, set its gpu_share to 0.")
    if unchecked := plan.grid.unchecked:
        names = ", ".join(unchecked[:_NAMES_SHOWN])
        console.print(f"Stored runs are kept, though this machine cannot check what they read: {names}", style="yellow")
    if plan.previous and (dropped := set(map(str, plan.previous.runs)) - set(map(str, manifest.runs))):
        console.print(f"{len(dropped)} runs of the last grid are not in this one. Name them again to get them back.")


def announce_left_out(plan: Plan, console: Console) -> None:
    for name, reason in plan.configuration.left_out.items():
        console.print(f"The preset leaves out {name}. {reason}", style="yellow")


def files_by_reason(reasons: Mapping[str, str]) -> Iterator[str]:
    """A line for each reason, since one source can have thousands of files."""
    names_by_reason = defaultdict(list)
    for name, reason in reasons.items():
        names_by_reason[reason].append(name)
    for reason, names in names_by_reason.items():
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        yield f"{', '.join(names[:_NAMES_SHOWN])}{more} ({reason})"
