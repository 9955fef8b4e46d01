"""Chained content keys. No path, host, dataset name or list order enters one."""

from scsweep.methods.shipping.bundle import PackedMethod
from scsweep.tasks.prepare.recipe import Recipe, Scoring
from scsweep.tasks.score.registry import Suite
from scsweep.util.hashing import digest

# Raise this whenever anything that a method is given could change for the same file and recipe.
PREPARE_VERSION = 2


def prepare_key(sha256: str, modality: str, layer: str | None, recipe: Recipe) -> str:
    return digest("prepare", PREPARE_VERSION, sha256, modality, layer, recipe.model_dump())


def cells_key(prepared: str, label_column: str | None, batch_column: str | None) -> str:
    return digest("cells", prepared, label_column, batch_column)


def embed_key(prepared: str, method: PackedMethod, seed: int, batch_column: str | None) -> str:
    return digest("embed", prepared, method.name, method.identity, seed, batch_column if method.uses_batches else None)


def score_key(
    embedded: str, suite: Suite, settings: Scoring, label_column: str | None, batch_column: str | None
) -> str:
    columns = ("labels" in suite.reads and label_column, "batches" in suite.reads and batch_column)
    return digest("score", embedded, columns, suite.name, suite.version, [getattr(settings, n) for n in suite.settings])
