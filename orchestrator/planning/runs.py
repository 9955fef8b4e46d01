"""Each method's runs with their keys, on GPUs or on CPUs.

The two draw other random numbers, so the device is in the key and all of a method's runs use the same one.
"""

from collections.abc import Mapping
from functools import cache
from itertools import product

from scsweep.methods.shipping.bundle import PackedMethod
from scsweep.orchestrator.config.resolve import Configuration
from scsweep.tasks.store import keys
from scsweep.tasks.store.manifest import DatasetRecord, Run

from .embed_keys import EmbedKeys


class Grid:
    def __init__(self, datasets: Mapping[str, DatasetRecord], configuration: Configuration, found: EmbedKeys) -> None:
        self._datasets = datasets
        self._configuration = configuration
        self._embed_keys = found
        self._suite_identities = {
            name: keys.suite_identity(suite, configuration.scoring) for name, suite in configuration.suites.items()
        }
        self._run = cache(self._make_run)

    @property
    def unchecked(self) -> list[str]:
        """The files and tools that stored runs read, and this machine does not have."""
        return sorted(self._embed_keys.checker.unchecked)

    def runs(self, on_gpus: frozenset[str]) -> list[Run]:
        """`on_gpus` names the methods that use GPUs."""
        grid = product(self._datasets, self._configuration.methods, self._configuration.seeds)
        return [self._run(dataset, method, seed, on_gpu=method in on_gpus) for dataset, method, seed in grid]

    def best_stored_on_gpus(self) -> frozenset[str]:
        """The methods that can use a GPU, but for those with more of their runs stored from CPUs."""
        return frozenset(
            method
            for method in self._configuration.methods
            if self.can_use_gpu(method) and self.n_stored(method, on_gpu=True) >= self.n_stored(method, on_gpu=False)
        )

    def can_use_gpu(self, method: str) -> bool:
        return any(self._asks_for_gpu(method, dataset) for dataset in self._datasets.values() if not dataset.problem)

    def n_stored(self, method: str, *, on_gpu: bool) -> int:
        grid = product(self._datasets, self._configuration.seeds)
        runs = [self._run(dataset, method, seed, on_gpu=on_gpu) for dataset, seed in grid]
        return sum(self._embed_keys.is_embedded(run.embed_key) for run in runs)

    def _asks_for_gpu(self, method: str, dataset: DatasetRecord) -> bool:
        stated = self._configuration.method_resources[method](dataset.n_cells, dataset.n_features).gpu_share
        return self._configuration.methods[method].gpu if stated is None else stated > 0

    def _make_run(self, dataset_name: str, method_name: str, seed: int, *, on_gpu: bool) -> Run:
        dataset = self._datasets[dataset_name]
        method = self._configuration.methods[method_name]
        run = Run(dataset=dataset_name, method=method_name, seed=seed)
        run.skipped = _why_skipped(dataset, method, self._configuration.only_on[method_name])
        if run.skipped or dataset.problem:
            return run
        on_gpu = on_gpu and self._asks_for_gpu(method_name, dataset)
        run.embed_key = self._embed_keys.find(dataset, method, seed, on_gpu=on_gpu)
        run.score_keys = {
            name: keys.score_key(dataset, run.embed_key, suite, self._suite_identities[name])
            for name, suite in self._configuration.suites.items()
        }
        return run


def _why_skipped(dataset: DatasetRecord, method: PackedMethod, only_on: str | None) -> str | None:
    if dataset.modality and dataset.modality not in method.modalities:
        return f"{method.name} does not apply to {dataset.modality.upper()} data"
    if dataset.modality and only_on not in (None, dataset.modality):
        return f"the preset does not run {method.name} on {dataset.modality.upper()} data"
    if dataset.problem:
        return None
    if method.obsm is not None and method.obsm not in dataset.obsm:
        return f"the file has no obsm['{method.obsm}']"
    if method.needs_batches and dataset.n_batches < 2:
        return method.too_few_batches
    return None
