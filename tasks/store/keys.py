"""Chained content keys. No path, host, dataset name or list order enters one."""

from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError

from scsweep.cohort.columns import BATCH
from scsweep.cohort.load import READER_VERSION
from scsweep.errors import UsageError
from scsweep.methods.shipping.bundle import PackedMethod
from scsweep.methods.shipping.fingerprint import Fingerprint
from scsweep.methods.shipping.libraries import release
from scsweep.tasks.score.declaration import FromCounts, Suite, load_function
from scsweep.tasks.score.registry import BUILTIN_SUITES
from scsweep.tasks.score.settings import Scoring
from scsweep.util.hashing import digest

from .manifest import DatasetRecord

# Raise this whenever anything that a method is given could change for the same file and recipe.
PREPARE_VERSION = 3
PREPARE_LIBRARIES = ("anndata", "numba", "numpy", "pandas", "scikit-learn", "scikit-misc", "scipy")
"""Those that read, prepare or build `Data.graph`."""


def prepare_key(dataset: DatasetRecord) -> str:
    code = [READER_VERSION, PREPARE_VERSION, *map(release, PREPARE_LIBRARIES)]
    content = [dataset.counts_digest, dataset.features_digest]
    batches = dataset.column_identities([BATCH] if dataset.recipe.get("features_by_batch") else [])
    return digest("prepare", code, content, dataset.modality, dataset.recipe, batches)


def cells_key(dataset: DatasetRecord) -> str:
    return digest("cells", dataset.prepare_key, dataset.names_digest, dataset.column_identities(list(dataset.columns)))


def from_counts_key(dataset: DatasetRecord, from_counts: FromCounts) -> str:
    """Tells apart what one prepare task computes for datasets that differ in their columns. It is not stored."""
    return digest(from_counts.name, dataset.column_identities(list(from_counts.roles)))


def embed_key(dataset: DatasetRecord, method: PackedMethod, seed: int, *, on_gpu: bool) -> str:
    shown = dataset.column_identities([BATCH] if method.uses_batches else [])
    if method.obsm is not None:
        shown["obsm"] = dataset.obsm_digests[method.obsm]
    return digest("embed", dataset.prepare_key, method.name, method.identity, seed, shown, "gpu" if on_gpu else "cpu")


def revised_key(key: str, changes: Mapping[str, str | None]) -> str:
    """For a run whose result under `key` is out of date, since these files, variables or tools have changed."""
    return digest("revised", key, sorted(map(str, changes.values())))


def suite_identity(suite: Suite, settings: Scoring) -> str:
    """A built-in suite counts by its version, and any other by its code as well."""
    code = []
    if suite not in BUILTIN_SUITES:
        declared = [suite.compute, suite.from_counts.compute] if suite.from_counts else [suite.compute]
        code = [Fingerprint(function.__module__).of(function) for function in map(load_function, declared)]
    values = [getattr(settings, name) for name in suite.settings]
    try:
        libraries = sorted(map(release, suite.libraries))
    except PackageNotFoundError as error:
        raise UsageError(f"The suite '{suite.name}' needs {error.name}. Install it.") from None
    return digest(suite.name, suite.version, [metric.name for metric in suite.metrics], values, code, libraries)


def score_key(dataset: DatasetRecord, embed_key: str, suite: Suite, suite_identity: str) -> str:
    return digest("score", embed_key, suite_identity, dataset.column_identities(suite.all_roles))
