"""Run one method, which is a Python function, on one prepared dataset."""

import importlib
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from scsweep.errors import NotApplicable
from scsweep.methods.contract import Data
from scsweep.methods.shipping.bundle import PackedMethod
from scsweep.util.threads import pinned

from .notes import storable_notes
from .order import in_file_order, shuffled_rows
from .validation import as_matrix, varying_embedding

if TYPE_CHECKING:
    from scsweep.tasks.prepare.stage import Prepared


class Embedded(NamedTuple):
    array: np.ndarray
    notes: dict[str, Any]
    used_batches: bool


class _WatchedData(Data):
    """Remembers whether the batches were read, since rankings mark the methods that use them."""

    def __getattribute__(self, name: str) -> Any:
        if name == "batches":
            vars(self)["batches_were_read"] = True
        return super().__getattribute__(name)


def embed(
    prepared: Prepared, batches: np.ndarray | None, method: PackedMethod, seed: int, threads: int = 1
) -> Embedded:
    """In this process. Raises `NotApplicable` where the method does."""
    data = method_input(prepared, batches, method)
    with method.unpacked() as function:
        return call_method(function, data, method, seed, threads)


def part_for(prepared: Prepared, method: PackedMethod) -> Prepared:
    """Without the matrices that `method_input` will not read."""
    nothing = prepared.counts[:0]
    return replace(
        prepared,
        counts=prepared.counts if method.input == "counts" else nothing,
        lognorm=prepared.lognorm if method.input in ("lognorm", "scaled") else nothing,
        stored={name: value for name, value in prepared.stored.items() if name == method.obsm},
        raw=prepared.raw if method.input == "all_counts" else None,
    )


def method_input(prepared: Prepared, batches: np.ndarray | None, method: PackedMethod) -> Data:
    """The method's own copy, with the cells shuffled."""
    rows = shuffled_rows(len(prepared.cells))
    given = vars(prepared.data(method.input, batches_shown(method, batches), rows))
    if method.obsm is not None:
        given["X"] = as_matrix(prepared.stored[method.obsm], prepared.n_cells_read)[prepared.cells[rows]]
    return _WatchedData(**given)


def call_method(
    function: Callable[[Data, int], Any], data: Data, method: PackedMethod, seed: int, threads: int
) -> Embedded:
    """`function` is the unpacked `method`, and `data` is from `method_input`."""
    n_cells = len(data.pcs)
    with pinned(threads), _seeded(seed, threads, needs_torch="torch" in method.imports):
        embedding = in_file_order(varying_embedding(function(data, seed), n_cells))
    used_batches = "batches_were_read" in vars(data) and data.batches is not None
    return Embedded(embedding, storable_notes(data.notes), used_batches)


def batches_shown(method: PackedMethod, batches: np.ndarray | None) -> np.ndarray | None:
    """To a method, the cells without a batch are one more batch. Raises `NotApplicable` if it needs more of them."""
    if method.needs_batches and (batches is None or len(np.unique(batches)) < 2):
        raise NotApplicable(method.too_few_batches)
    if batches is None or not method.uses_batches:
        return None
    return np.where(batches < 0, batches.max() + 1, batches)


@contextmanager
def _seeded(seed: int, threads: int, *, needs_torch: bool) -> Iterator[None]:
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
