"""Embeddings with a row for every cell that was read, and putting them in an AnnData."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData

from scsweep.analysis.summary import SweepSummary
from scsweep.cohort.readers.content import array_digest
from scsweep.cohort.readers.h5ad import H5adSource, Parts
from scsweep.errors import UsageError

from .rows import kept_rows

KEPT = "scsweep_kept"
PROVENANCE = "scsweep"
"""In `uns`: for each key that was written, its method, its seed and its digest, by which it is known again."""


@dataclass(frozen=True)
class Embeddings:
    arrays: dict[str, np.ndarray]
    """By method. A cell that the filters dropped is NaN."""
    kept: np.ndarray
    seed: int


def obsm_key(prefix: str, method: str) -> str:
    """h5ad allows no slash in a key."""
    return f"{prefix}{method}".replace("/", "_")


def embeddings_for(
    sweep: SweepSummary, source: H5adSource, methods: str | Sequence[str] | None, dataset: str, seed: int | None
) -> Embeddings:
    record = sweep.manifest.datasets[dataset]
    rows = kept_rows(source, dataset, record, sweep.annotations(dataset))
    if methods is None:
        methods = _leader(sweep, str(record.modality))
    seed = sweep.manifest.seeds[0] if seed is None else seed
    arrays = {}
    for method in [methods] if isinstance(methods, str) else methods:
        values = sweep.embedding(dataset, method, seed).to_numpy()
        arrays[method] = np.full((record.n_cells, values.shape[1]), np.nan, values.dtype)
        arrays[method][rows] = values
    if not arrays:
        raise UsageError("No method is named. Name one, or leave the methods out for the leader.")
    kept = np.zeros(record.n_cells, bool)
    kept[rows] = True
    return Embeddings(arrays, kept, seed)


def add_embeddings(
    sweep: SweepSummary,
    adata: AnnData,
    methods: str | Sequence[str] | None,
    dataset: str | None,
    seed: int | None,
    prefix: str,
) -> list[str]:
    if not isinstance(adata, AnnData):
        raise UsageError(f"add_to takes an AnnData, not {type(adata).__name__}. For a file, use `scsweep export`.")
    if adata.is_view and adata.isbacked:
        raise UsageError("A view of a backed AnnData cannot be written to. Load it first, with adata.to_memory().")
    embeddings = embeddings_for(sweep, Parts.of(adata), methods, sweep._dataset_or_only(dataset), seed)
    return put_in(adata, embeddings, prefix)


def put_in(adata: AnnData, embeddings: Embeddings, prefix: str) -> list[str]:
    arrays, provenance = entries_to_write(embeddings, prefix, adata.obsm, adata.uns.get(PROVENANCE, {}))
    adata.obsm.update(arrays)
    adata.uns[PROVENANCE] = provenance
    adata.obs[KEPT] = embeddings.kept
    return list(arrays)


def entries_to_write(
    embeddings: Embeddings, prefix: str, obsm: Mapping[str, Any], written: Any
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """New entries for `obsm`, and what takes the place of `written`, the provenance so far."""
    if not isinstance(written, Mapping):
        raise UsageError(f"uns['{PROVENANCE}'] holds something that scsweep did not write. Rename it.")
    arrays = {}
    provenance = dict(written)
    for method, array in embeddings.arrays.items():
        key = obsm_key(prefix, method)
        if key in obsm and not _is_own(obsm[key], written.get(key)):
            raise UsageError(
                f"obsm['{key}'] exists, and scsweep did not write it. Delete it, or give another prefix, "
                "such as 'X_scsweep_'."
            )
        arrays[key] = array
        provenance[key] = {"method": method, "seed": embeddings.seed, "digest": array_digest(array)}
    return arrays, provenance


def _is_own(array: Any, note: Any) -> bool:
    return isinstance(note, Mapping) and note.get("digest") == array_digest(array)


def _leader(sweep: SweepSummary, modality: str) -> str:
    answers = sweep.answer().dropna(subset="leader").set_index("modality")
    if modality not in answers.index:
        raise UsageError(f"No method leads on {modality.upper()}; `scsweep compare` says why. Name the methods.")
    return str(answers.at[modality, "leader"])
