"""Run one method, which is a Python function, on one prepared dataset."""

import importlib
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from scsweep.methods.contract import Data
from scsweep.methods.shipping.bundle import PackedMethod
from scsweep.util.threads import pinned

from .order import in_file_order, shuffled_rows
from .validation import as_matrix, varying_embedding

if TYPE_CHECKING:
    from scsweep.tasks.prepare.stage import Prepared


class Embedded(NamedTuple):
    array: np.ndarray
    notes: dict[str, float]
    used_batches: bool


class _WatchedData(Data):
    """Remembers whether the batches were read, since rankings mark the methods that use them."""

    def __getattribute__(self, name: str) -> Any:
        if name == "batches":
            vars(self)["batches_were_read"] = True
        return super().__getattribute__(name)


def embed(
    prepared: "Prepared", batches: np.ndarray | None, method: PackedMethod, seed: int, threads: int = 1
) -> Embedded:
    """Raises `NotApplicable` where the method does."""
    batches = batches_shown(method, batches)
    rows = shuffled_rows(len(prepared.cells))
    given = vars(prepared.data(method.input, batches, rows))
    if method.obsm is not None:
        given["X"] = as_matrix(prepared.stored[method.obsm], prepared.n_cells_read)[prepared.cells[rows]]
    data = _WatchedData(**given)
    with method.unpacked() as function, pinned(threads), _seeded(seed, threads, "torch" in method.imports):
        embedding = in_file_order(varying_embedding(function(data, seed), len(rows)))
    notes = {str(name): float(value) for name, value in data.notes.items()}
    return Embedded(embedding, notes, used_batches=batches is not None and "batches_were_read" in vars(data))


def batches_shown(method: PackedMethod, batches: np.ndarray | None) -> np.ndarray | None:
    """To a method, the cells without a batch are one more batch."""
    if batches is None or not method.uses_batches:
        return None
    return np.where(batches < 0, batches.max() + 1, batches)


@contextmanager
def _seeded(seed: int, threads: int, needs_torch: bool) -> Iterator[None]:
    """Seed the global generators, for a method that ignores its seed. They are the caller's own under `score`."""
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        if needs_torch or "torch" in sys.modules:
            torch = importlib.import_module("torch")
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            torch.set_num_threads(threads)
            torch.manual_seed(seed)
        yield
