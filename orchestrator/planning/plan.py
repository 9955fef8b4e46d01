"""The grid of runs, with their content keys."""

import uuid
from dataclasses import dataclass

from rich.console import Console

from scsweep.errors import require_known
from scsweep.methods.contract import CONTROL
from scsweep.methods.shipping.bundle import PackedMethod
from scsweep.orchestrator.config.resolve import Configuration, configure
from scsweep.orchestrator.config.sweep_file import Sweep
from scsweep.orchestrator.downloads import load_showing_progress
from scsweep.tasks.store.manifest import MANIFEST, DatasetRecord, Manifest, MethodRecord
from scsweep.tasks.store.shards import Store
from scsweep.util.urls import without_secrets

from .datasets import dataset_records
from .embed_keys import EmbedKeys
from .file_index import FileIndex
from .runs import Grid


@dataclass(frozen=True)
class Plan:
    store: Store
    manifest: Manifest
    configuration: Configuration
    files: FileIndex
    previous: Manifest | None
    """What the folder held before."""
    grid: Grid
    on_gpus: frozenset[str]
    """The methods that use GPUs. Until the cluster is known, it follows what is stored."""
    in_process: bool

    def is_isolated(self, method: str) -> bool:
        """False where the method runs in a process in which a user's function also does."""
        methods = self.configuration.methods
        if not self.in_process or methods[method].program:
            return True
        return not any(other.user_code for other in methods.values())


def make_plan(
    sweep: Sweep, store: Store, console: Console, *, fetch: bool, in_process: bool, earlier: Plan | None = None
) -> Plan:
    """What an `earlier` plan has read of the files is not read again."""
    configuration = configure(sweep)
    suites = list(configuration.suites.values())
    previous = Manifest.load(store) if store.has(MANIFEST) else None
    loaded = load_showing_progress(sweep.datasets, console, fetch=fetch)
    files = FileIndex(
        store, (str(item.dataset.path) for item in loaded if not item.problem), earlier.files if earlier else None
    )
    datasets = dataset_records(loaded, files, configuration)
    _check_obsm_names(datasets, configuration)
    grid = Grid(datasets, configuration, EmbedKeys(store, in_process=in_process))
    on_gpus = grid.best_stored_on_gpus()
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
        runs=grid.runs(on_gpus),
    )
    return Plan(store, manifest, configuration, files, previous, grid, on_gpus, in_process)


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
        settings=without_secrets(method.settings),
        control=method.about["family"] == CONTROL,
        **method.about,
        sees_held_out=method.sees_held_out,
    )
