"""What a method is given, and how one is declared."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args, overload

import numpy as np
from scipy.sparse import csr_matrix

from scsweep.errors import UsageError, unknown

from .signatures import signature_of

Input = Literal["counts", "lognorm", "scaled", "pcs", "all_counts"]
MODALITIES = ("rna", "atac")
CONTROL = "control"
"""The family of methods that are scored and placed, but never compete."""
Function = Callable[..., Any]
Resources = Mapping[str, float] | Callable[[int, int], Mapping[str, float]]
"""A method's resource requests, or a function from a file's numbers of cells and features to them."""


@dataclass(frozen=True)
class Data:
    """One prepared dataset as a method sees it. It never holds labels.

    Attributes
    ----------
    X
        Cells × features in the form that the method declared, as the method's own float32 copy:
        a dense array for ``"pcs"`` and ``"scaled"``, and a CSR matrix otherwise.
    pcs
        Principal components (RNA) or LSI components (ATAC).
    modality
        ``"rna"`` or ``"atac"``.
    features
        Names of the selected genes or peaks; of all of them for ``"all_counts"``.
    batches
        One integer per cell, or None where the dataset has no batch column.
    depth
        Each cell's total count (RNA) or number of open peaks (ATAC).
    notes
        Numbers, text and lists that the method puts here are stored with its embedding.
    """

    X: Any
    pcs: np.ndarray
    modality: str
    features: np.ndarray
    batches: np.ndarray | None = None
    depth: np.ndarray | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def graph(self) -> csr_matrix:
        """The symmetric, binary 15-nearest-neighbour graph of `pcs`, with self-loops."""
        from .graphs.cell_graph import knn_graph

        return knn_graph(self.pcs, 15)


@dataclass(frozen=True)
class Method:
    """A function from `Data` to a cells × dimensions array, with its declaration."""

    function: Function
    name: str
    input: Input = "pcs"
    modalities: frozenset[str] = frozenset(MODALITIES)
    description: str = ""
    uses_batches: bool = True
    gpu: bool = False
    version: str = ""
    family: str = "user"
    citation: str = ""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """Arguments that define the method, which a user cannot set."""
    resources: Resources = field(default_factory=dict)
    seconds: float = 60
    """About how long 3,000 cells take on a CPU. Slow methods start first."""
    obsm: str | None = None
    """An entry of the file's `obsm` that is given as ``data.X``, in place of `input`."""
    needs_batches: bool = False
    """Whether it is skipped on a dataset with fewer than two batches."""

    def __post_init__(self) -> None:
        if self.input not in get_args(Input):
            raise UsageError(f"Method '{self.name}': {unknown('input', self.input, get_args(Input))}")
        if unsupported := self.modalities - set(MODALITIES):
            raise UsageError(f"Method '{self.name}': {unknown('modality', min(unsupported, key=str), MODALITIES)}")
        if not signature_of(self.function).parameters:
            raise UsageError(f"Method '{self.name}' must take the data first: def {self.name}(data, *, seed)")

    def __call__(self, data: Data, **settings: Any) -> Any:
        return self.function(data, **self.fixed, **settings)

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The settings that a user may change."""
        _data, *rest = signature_of(self.function).parameters.values()
        named = [p for p in rest if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)]
        return {p.name: p for p in named if p.name != "seed" and p.name not in self.fixed}


@overload
def method(function: Function, /, **declaration: Any) -> Method: ...
@overload
def method(**declaration: Any) -> Callable[[Function], Method]: ...
def method(
    function: Function | None = None,
    /,
    *,
    input: Input = "pcs",
    modalities: Iterable[str] = MODALITIES,
    name: str | None = None,
    uses_batches: bool = True,
    gpu: bool = False,
    version: str = "",
    family: str = "user",
    citation: str = "",
    resources: Resources | None = None,
    seconds: float = 60,
    **unexpected: Any,
) -> Method | Callable[[Function], Method]:
    """Declare a function ``f(data, *, seed, setting=default, ...)`` as an embedding method.

    Parameters
    ----------
    input
        The form of ``data.X``: ``"pcs"``, ``"scaled"``, ``"lognorm"``, ``"counts"``, or
        ``"all_counts"`` for a method that selects its own features.
    modalities
        Where it applies; it is skipped on other datasets.
    name
        Its name in results; the function's name by default.
    uses_batches
        False hides ``data.batches``, so that changing the batch column does not recompute it.
    gpu
        Give it a share of a GPU where there is one.
    version
        Change this to recompute when something that scsweep cannot see changes, such as a download.
    family, citation
        Shown by ``scsweep list``. The family ``"control"`` makes it a control.
    resources
        Any of ``cpus``, ``memory_gb``, ``gpu_share`` and ``time_limit`` (seconds), in place of the estimates: a dict,
        or a function of the file's numbers of cells and features that gives one.
    seconds
        About how long it takes on 3,000 cells, until it has been timed. Slow methods start first.

    Examples
    --------
    >>> @scsweep.method(input="pcs")
    ... def leading(data, *, n_latent: int = 10):
    ...     return data.X[:, :n_latent]
    """
    if unexpected:
        raise UsageError(unknown("option of scsweep.method", next(iter(unexpected)), keyword_options(method)))

    def declare(function: Function) -> Method:
        title = name or getattr(function, "__name__", "")
        if not title.strip("<>") or title == "<lambda>":
            raise UsageError(f"{function!r} has no name. Give it one: scsweep.method(f, name='mine').")
        return Method(
            function=function,
            name=title,
            input=input,
            modalities=frozenset([modalities] if isinstance(modalities, str) else modalities),
            description=(inspect.getdoc(function) or "").partition("\n")[0],
            uses_batches=uses_batches,
            gpu=gpu,
            version=str(version),
            family=family,
            citation=citation,
            resources=resources or {},
            seconds=seconds,
        )

    return declare if function is None else declare(function)


def keyword_options(function: Function) -> list[str]:
    return [p.name for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY]
