"""The grid of runs, with their content keys."""

import uuid
from dataclasses import dataclass
from itertools import product

from rich.console import Console

from scsweep.errors import require_known
from scsweep.methods.contract import CONTROL
from scsweep.methods.shipping.bundle import PackedMethod
from scsweep.orchestrator.config.resolve import Configuration, configure
from scsweep.orchestrator.config.sweep_file import Sweep
from scsweep.orchestrator.downloads import load_showing_progress
from scsweep.tasks.store import keys
from scsweep.tasks.store.manifest import MANIFEST, DatasetRecord, Manifest, MethodRecord, Run
from scsweep.tasks.store.shards import Store

from .datasets import dataset_records
from .file_index import FileIndex


@dataclass(frozen=True)
class Plan:
    store: Store
    manifest: Manifest
    configuration: Configuration
    files: FileIndex
    previous: Manifest | None
    """What the folder held before."""


def make_plan(sweep: Sweep, store: Store, console: Console, *, fetch: bool) -> Plan:
    configuration = configure(sweep)
    suites = list(configuration.suites.values())
    previous = Manifest.load(store) if store.has(MANIFEST) else None
    loaded = load_showing_progress(sweep.datasets, console, fetch=fetch)
    files = FileIndex(store, (str(item.dataset.path) for item in loaded if not item.problem))
    datasets = dataset_records(loaded, files, configuration.recipe, suites)
    _check_obsm_names(datasets, configuration)
    manifest = Manifest(
        sweep_id=previous.sweep_id if previous else uuid.uuid4().hex,
        launch_id=uuid.uuid4().hex[:12],
        datasets=datasets,
        methods={name: _method_record(method) for name, method in configuration.methods.items()},
        seeds=configuration.seeds,
        preset=configuration.preset.name if configuration.preset else None,
        # Both presets count every dataset as independent, as their publications do.
        group_studies=configuration.preset is None,
        **Manifest.describe_suites(suites),
        scoring=configuration.scoring.model_dump(),
        runs=_runs(datasets, configuration),
    )
    return Plan(store, manifest, configuration, files, previous)


def _check_obsm_names(datasets: dict[str, DatasetRecord], configuration: Configuration) -> None:
    """An entry that no dataset has is a typo."""
    readable = [dataset for dataset in datasets.values() if not dataset.problem]
    if readable:
        wanted = [method.obsm for method in configuration.methods.values() if method.obsm is not None]
        require_known("obsm entry", wanted, {name for dataset in readable for name in dataset.obsm})


def _method_record(method: PackedMethod) -> MethodRecord:
    return MethodRecord(
        identity=method.identity,
        input=method.input,
        modalities=sorted(method.modalities),
        settings=method.settings,
        control=method.about["family"] == CONTROL,
        **method.about,
        sees_held_out=method.sees_held_out,
    )


def _runs(datasets: dict[str, DatasetRecord], configuration: Configuration) -> list[Run]:
    suites = configuration.suites
    identities = {name: keys.suite_identity(suite, configuration.scoring) for name, suite in suites.items()}
    runs = []
    for dataset_name, method_name, seed in product(datasets, configuration.methods, configuration.seeds):
        dataset = datasets[dataset_name]
        method = configuration.methods[method_name]
        run = Run(dataset=dataset_name, method=method_name, seed=seed)
        run.skipped = _why_skipped(dataset, method, configuration.only_on[method_name])
        if not run.skipped and not dataset.problem:
            run.embed_key = keys.embed_key(dataset, method, seed)
            run.score_keys = {
                name: keys.score_key(dataset, run.embed_key, suite, identities[name]) for name, suite in suites.items()
            }
        runs.append(run)
    return runs


def _why_skipped(dataset: DatasetRecord, method: PackedMethod, only_on: str | None) -> str | None:
    if dataset.modality and dataset.modality not in method.modalities:
        return f"{method.name} does not apply to {dataset.modality.upper()} data"
    if dataset.modality and only_on not in (None, dataset.modality):
        return f"the preset does not run {method.name} on {dataset.modality.upper()} data"
    if not dataset.problem and method.obsm is not None and method.obsm not in dataset.obsm:
        return f"the file has no obsm['{method.obsm}']"
    return None
