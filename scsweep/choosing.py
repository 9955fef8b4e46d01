"""`scsweep choose`: a sweep of the methods that suit the data, which ends with the embedding to use."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

from scsweep.analysis.exporting.in_anndata import obsm_key
from scsweep.analysis.results import Results
from scsweep.cohort.cell_table import CellTable
from scsweep.cohort.columns import BATCH, LABEL, LIKELY_NAMES
from scsweep.cohort.readers.h5ad import read_obs
from scsweep.methods.contract import CONTROL, MODALITIES
from scsweep.orchestrator.config import candidates
from scsweep.orchestrator.config.sweep_file import MethodEntry, Sweep, method_entries
from scsweep.orchestrator.driver import Placement, plan_sweep, run_sweep
from scsweep.orchestrator.planning import duration
from scsweep.orchestrator.planning.plan import Plan
from scsweep.orchestrator.planning.tasks import missing_tasks
from scsweep.tasks.score.registry import find_suites
from scsweep.tasks.store.manifest import DatasetRecord

_FEWEST_CELLS_PER_BATCH = 10
_COLUMNS_SHOWN = 4


@dataclass(frozen=True)
class PlannedChoice:
    sweep: Sweep
    plan: Plan
    warnings: list[str]


@dataclass(frozen=True)
class Choice:
    results: Results
    report: Path
    warnings: list[str]


def plan_choice(
    request: Sweep, placement: Placement, console: Console, *, also: Any, quick: bool, fetch: bool = True
) -> PlannedChoice:
    """Fill in what `request` leaves open, and say what will run. Writes nothing to the output."""
    suites = request.suites or [s.name for s in find_suites(None) if s.name not in candidates.SUITES_LEFT_OUT]
    # The candidates depend on the data, so that is read first, under a plan that any method will do for.
    placeholder = [MethodEntry(method="pca")]
    bare = request.with_defaults({}, methods=placeholder, controls=False, settings={}, grid={}, suites=suites)
    survey = plan_sweep(bare, console, fetch=fetch, in_process=placement.in_process)
    datasets = {name: record for name, record in survey.manifest.datasets.items() if not record.problem}

    methods, left_out = candidates.pick_candidates(datasets.values(), quick=quick)
    if request.methods:
        methods, left_out = request.methods, {}
    by_batch = any(record.n_batches > 1 for record in datasets.values())
    sweep = request.with_defaults(
        {**candidates.WIDTHS, "prepare": {"features_by_batch": by_batch}},
        methods=[*(methods or placeholder), *method_entries(also)],
        seeds=request.seeds or list(candidates.SEEDS),
        suites=suites,
    )
    plan = plan_sweep(sweep, console, fetch=fetch, in_process=placement.in_process, earlier=survey)

    # An empty key says that there are no batches.
    stated = {
        part.id
        for dataset in request.datasets
        for part in (dataset, *map(dataset.for_modality, MODALITIES))
        if dataset.batch_key == ""
    }
    unsettled = {name: record for name, record in datasets.items() if name not in stated}
    warnings = [warning for name, record in unsettled.items() for warning in _batch_warning(name, record, plan)]
    for name in datasets:
        console.print(f"{name}: {_described(plan.manifest.datasets[name])}.")
    for warning in warnings:
        console.print(warning, style="bold yellow")
    if datasets:
        console.print(*_plan_lines(plan, placement, left_out), sep="\n")
    elif not request.methods:
        console.print("The candidates are picked once the data is fetched. Until then, pca stands for them.")
    return PlannedChoice(sweep, plan, warnings)


def run_choice(request: Sweep, placement: Placement, console: Console, *, also: Any, quick: bool) -> Choice:
    planned = plan_choice(request, placement, console, also=also, quick=quick)
    results = run_sweep(planned.sweep, placement, console, earlier=planned.plan)
    return Choice(results, results.report(), planned.warnings)


def closing_lines(choice: Choice) -> Iterator[str]:
    """What follows the answer. The warnings are repeated, since a long sweep scrolls them away."""
    results = choice.results
    yield from choice.warnings
    yield f"The report: {choice.report.as_uri()}"
    datasets = results.manifest.datasets
    folder = str(results.path).removeprefix(f"{Path.cwd()}{os.sep}")
    for answer in results.answer().dropna(subset="leader").itertuples():
        embedded = results.cells().query("method == @answer.leader and modality == @answer.modality and status == 'ok'")
        if embedded.empty:
            continue
        run = embedded.iloc[0]
        arguments = [f"adata, methods=[{answer.leader!r}]"]
        if len(datasets) > 1:
            arguments.append(f"dataset={run['dataset']!r}")
        if run["seed"] != results.manifest.seeds[0]:
            arguments.append(f"seed={run['seed']}")
        key = obsm_key("X_", answer.leader)
        if key in datasets[run["dataset"]].obsm:
            arguments.append("prefix='X_scsweep_'")
            key = obsm_key("X_scsweep_", answer.leader)
        yield f"To put {answer.leader} in adata.obsm[{key!r}]:"
        yield f"    scsweep.load({folder!r}).add_to({', '.join(arguments)})"


def _described(record: DatasetRecord) -> str:
    batches = f"{record.n_batches} batches in '{record.batch_key}'" if record.n_batches > 1 else "one batch"
    labels = f"labels in '{record.label_key}'" if LABEL in record.columns else "no labels"
    return f"{record.n_cells:,} cells of {str(record.modality).upper()}, {batches}, {labels}"


def _batch_warning(name: str, record: DatasetRecord, plan: Plan) -> Iterator[str]:
    if record.n_batches > 1:
        return
    levels = plan.files.remembered(
        record.path, ["likely batches"], lambda: _likely_batches(read_obs(Path(record.path)))
    )
    if record.cell_table:
        levels = _likely_batches(CellTable.read(Path(record.cell_table)).rows) | levels
    likely = [column for column in levels if column != record.columns.get(LABEL)][:_COLUMNS_SHOWN]
    if likely:
        listed = " or ".join(f"'{column}' ({levels[column]} values)" for column in likely)
        yield (
            f"{name} is taken as one batch, so nothing is corrected, but {listed} may be its batches. "
            "Name the column with --batch-key (batch_key= in Python), or give '' if there are none."
        )


def _likely_batches(cells: pd.DataFrame) -> dict[str, int]:
    """The number of values in each column that is named like a batch, and has few enough to be one."""
    levels = {str(name): column.nunique() for name, column in cells.items() if LIKELY_NAMES[BATCH].search(str(name))}
    return {name: count for name, count in levels.items() if 2 <= count <= len(cells) / _FEWEST_CELLS_PER_BATCH}


def _plan_lines(plan: Plan, placement: Placement, left_out: dict[str, str]) -> Iterator[str]:
    manifest = plan.manifest
    real = {name: method for name, method in manifest.methods.items() if method.family != CONTROL}
    tasks = missing_tasks(plan)
    n_controls = len(manifest.methods) - len(real)
    controls = f" and {n_controls} controls that hold no biology" if n_controls else ""
    yield f"Comparing these{controls}, with seeds {', '.join(map(str, manifest.seeds))}:"
    for name, method in real.items():
        shown = [
            f"{key}={method.settings[key]:g}" for key in ("n_latent", "theta") if _is_number(method.settings.get(key))
        ]
        yield f"  {name:{max(map(len, real))}}  {method.description}" + (f" ({', '.join(shown)})" if shown else "")
    if any(record.recipe.get("features_by_batch") for record in manifest.datasets.values()):
        yield "Variable genes are chosen within batches."
    for name, reason in left_out.items():
        if name not in real:
            yield f"{name} is left out: {reason}. --also {name} adds it."
    if not tasks:
        return
    n_rescored = sum(task.stage == "score" for task in tasks) - sum(task.stage == "embed" for task in tasks)
    if n_rescored > 0:
        yield f"{n_rescored} embedding(s) are stored, and are only scored again."
    workers = max(1, (os.process_cpu_count() or 1) if placement.workers is None else placement.workers)
    total = duration.in_words(duration.total_seconds(plan, tasks, workers))
    line = f"That takes {total} on {workers} CPU{'s' if workers > 1 else ''}."
    seconds = duration.seconds_by_method(plan, tasks)
    slow = [name for name in seconds if plan.configuration.methods[name].gpu]
    if sum(seconds[name] for name in slow) > sum(seconds.values()) / 2:
        line += f" Most of it is {', '.join(slow)}, which can use a GPU."
    yield line


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)
