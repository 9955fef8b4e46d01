"""Stage 2: run one method on one prepared dataset."""

import importlib
import random
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from scsweep.errors import EmbeddingError
from scsweep.methods.contract import Data
from scsweep.methods.shipping.bundle import PackedMethod
from scsweep.util.threads import pinned

if TYPE_CHECKING:
    from scsweep.tasks.prepare.stage import Prepared


class Embedded(NamedTuple):
    array: np.ndarray
    notes: dict[str, float]
    used_batches: bool


class _Watched(Data):
    """Remembers a look at the batches, since ranks mark the methods that use them."""

    def __getattribute__(self, name: str) -> Any:
        if name == "batches":
            vars(self)["looked"] = True
        return super().__getattribute__(name)


def embed(
    prepared: "Prepared", batches: np.ndarray | None, method: PackedMethod, seed: int, threads: int = 1
) -> Embedded:
    """Raises `NotApplicable` where the method does."""
    batches = batches if method.uses_batches else None
    given = vars(prepared.data(method.input, batches))
    if method.obsm is not None:
        given["X"] = _as_matrix(prepared.stored[method.obsm], prepared.n_cells_read)[prepared.cells]
    data = _Watched(**given)
    with method.unpacked() as function, pinned(threads):
        _seed_globals(seed, threads, "torch" in method.imports)
        embedding = varying_embedding(function(data, seed), len(prepared.cells))
    notes = {str(name): float(value) for name, value in data.notes.items()}
    return Embedded(embedding, notes, batches is not None and "looked" in vars(data))


def _seed_globals(seed: int, threads: int, needs_torch: bool) -> None:
    """A method that forgets its seed must still not depend on what ran in this process before it."""
    if needs_torch or "torch" in sys.modules:
        torch = importlib.import_module("torch")
        torch.set_num_threads(threads)
        torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


def varying_embedding(result: Any, n_cells: int) -> np.ndarray:
    embedding = checked_embedding(result, n_cells)
    if (embedding == embedding[0]).all():
        raise EmbeddingError("The embedding is constant: every cell is at the same point.")
    return embedding


def checked_embedding(result: Any, n_cells: int | None = None) -> np.ndarray:
    """`result` as a finite cells × dimensions array, float32 if it was and float64 otherwise."""
    array = _as_matrix(result, n_cells)
    if n_bad := int((~np.isfinite(array)).any(axis=1).sum()):
        raise EmbeddingError(f"The embedding has NaN or infinite values in {n_bad} of {len(array)} cells.")
    return array


def _as_matrix(result: Any, n_cells: int | None) -> np.ndarray:
    if sparse.issparse(result):
        result = result.toarray()
    elif hasattr(result, "detach"):
        result = result.detach().cpu().numpy()
    try:
        array = np.asarray(result)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise EmbeddingError(f"The embedding must be an array of real numbers, not {_kind(result)}.")
    if array.ndim != 2 or 0 in array.shape or n_cells not in (None, len(array)):
        raise EmbeddingError(
            f"The embedding has shape {array.shape}; it must be ({n_cells or 'cells'}, dimensions), a row per cell."
        )
    return np.ascontiguousarray(array, dtype=np.float32 if array.dtype == np.float32 else np.float64)


def _kind(value: Any) -> str:
    return f"an array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
