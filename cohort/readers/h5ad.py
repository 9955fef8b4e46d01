"""Reading counts, cell columns and stored embeddings from AnnData's layout: in h5ad, in a group, or in memory."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData
from anndata.io import read_elem
from scipy import sparse

from scsweep.cohort import features
from scsweep.cohort.cell_table import CellTable
from scsweep.cohort.counts import Counts, NotCounts, as_counts
from scsweep.errors import DatasetError

_USUAL_ENTRIES_PER_CELL = 3000
_PARTIAL_COUNTS = r"(?i)spliced|ambiguous|nascent|mature|binar|mask|bin+ed"


@dataclass(frozen=True)
class Parts:
    """An open group, or a dict with the names that an AnnData's parts have in a file."""

    name: str
    parts: Any

    @classmethod
    def of(cls, data: AnnData, name: str = "The AnnData") -> "Parts":
        data = data.to_memory() if data.isbacked else data
        # From anndata 0.13 on, X is also the layer None.
        layers = {layer: values for layer, values in data.layers.items() if layer is not None}
        parts = {"obs": data.obs, "var": data.var, "obsm": data.obsm, "X": data.X, "layers": layers}
        parts |= {f"layers/{layer}": values for layer, values in layers.items()}
        if data.raw is not None:
            parts |= {"raw/X": data.raw.X, "raw/var": data.raw.var}
        return cls(name, {key: part for key, part in parts.items() if part is not None})


H5adSource = Path | Parts


@contextmanager
def hdf5(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r") as file:
            yield file
    except PermissionError:
        raise DatasetError(f"{path.name} cannot be read: permission denied. Make it readable.") from None
    except BlockingIOError:
        raise DatasetError(f"{path.name} is open for writing in another program. Close it there.") from None
    except FileNotFoundError:
        raise DatasetError(f"{path} is gone. Put it back, and run again.") from None
    except OSError as error:
        raise DatasetError(
            f"{path.name} is truncated, damaged or not HDF5 ({error}). Copy or download it again."
        ) from None


@contextmanager
def _opened(source: H5adSource) -> Iterator[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # anndata warns about every element of an old layout.
        if isinstance(source, Parts):
            yield source.parts
            return
        with hdf5(source) as file:
            if "obs" not in file or "var" not in file:
                raise DatasetError(f"{source.name} is HDF5 but not AnnData. Give it the suffix of its format.")
            yield file


def _read(node: Any) -> Any:
    return read_elem(node) if isinstance(node, h5py.HLObject | zarr.Group | zarr.Array) else node


class _StoredRows:
    """A CSR matrix on disk. anndata's own class takes milliseconds to begin each slice."""

    def __init__(self, group: Any) -> None:
        self._data, self._indices, self._starts = group["data"], group["indices"], group["indptr"][:]
        self.shape, self.nnz = tuple(map(int, group.attrs["shape"])), self._data.shape[0]
        if len(self._starts) != self.shape[0] + 1 or (np.diff(self._starts) < 0).any() or self._starts[-1] > self.nnz:
            raise NotCounts("is damaged: its rows do not match its entries")

    def __getitem__(self, rows: slice) -> sparse.csr_matrix:
        starts = self._starts[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        parts = (self._data[entries], self._indices[entries], starts - starts[0])
        return sparse.csr_matrix(parts, (len(starts) - 1, self.shape[1]))


def _unread(node: Any) -> Any:
    """A matrix whose rows can be sliced, left on disk where its layout allows."""
    if hasattr(node, "shape"):
        return node
    return _StoredRows(node) if getattr(node, "attrs", {}).get("encoding-type") == "csr_matrix" else _read(node)


def _frame(file: Any, name: str) -> pd.DataFrame:
    stored = _read(file[name])
    if isinstance(stored, pd.DataFrame):
        return stored
    frame = pd.DataFrame(stored)  # Before anndata 0.7: a record array, index first.
    return frame.set_index(frame.columns[0])


def read_outline(source: H5adSource) -> dict[str, Any]:
    """What planning needs, without the matrix: cell columns, obsm, sizes, and what the features are."""
    with _opened(source) as file:
        obs, var, embeddings = _frame(file, "obs"), _frame(file, "var"), _obsm_names(file)
        stored = [file[f"{place}/data"].size for place in _usual_places(file) if f"{place}/data" in file]
    if len(obs) == 0 or len(var) == 0:
        raise DatasetError(f"{source.name} has {len(obs)} cells and {len(var)} features. Save the whole matrix.")
    return {
        "columns": [str(column) for column in obs.columns],
        "modalities": features.modalities(var),
        "evident": features.modality_is_evident(var),
        "obsm": embeddings,
        "size": [len(obs), len(var), int(max(stored, default=len(obs) * min(len(var), _USUAL_ENTRIES_PER_CELL)))],
    }


def read_obs(source: H5adSource) -> pd.DataFrame:
    with _opened(source) as file:
        return _frame(file, "obs")


def read_cells(source: H5adSource, table: CellTable | None = None, **columns: str | None) -> pd.DataFrame:
    """Cell names, and the named columns as text with blanks as missing; None gives all missing."""
    obs = read_obs(source)
    added = pd.DataFrame() if table is None else table.for_cells(obs)
    cells = pd.DataFrame({"cell": obs.index.astype(str)})
    for name, column in columns.items():
        values = (added if column in added else obs)[column].to_numpy(dtype=object) if column else [None] * len(obs)
        cells[name] = pd.Series(values, dtype="string").replace("", pd.NA)
    return cells


def _obsm_names(file: Any) -> list[str]:
    stored = file.get("obsm", {})
    return list(stored.dtype.names if isinstance(stored, h5py.Dataset) else stored)


def read_embeddings(source: H5adSource, names: Sequence[str] | None) -> dict[str, Any]:
    """The named entries of `obsm`, or all of them, with a row for each cell in the file's order."""
    with _opened(source) as file:
        known, cells = _obsm_names(file), _frame(file, "obs").index
        embeddings = {}
        for name in known if names is None else names:
            if name not in known:
                raise DatasetError(f"{source.name} has no obsm['{name}']. Choose from: {', '.join(known) or 'none'}.")
            stored = _read(file["obsm"][name])
            if isinstance(stored, pd.DataFrame) and not stored.index.equals(cells):
                # A cell that it lacks, or names twice, gets NaN, which fails that embedding alone.
                stored = stored[~stored.index.duplicated(keep=False)].reindex(cells)
            embeddings[name] = stored
        return embeddings


def read_counts(source: H5adSource, modality: str, layer: str | None = None) -> Counts:
    matrix, var, location = find_counts(source, layer)
    return Counts.of_modality(matrix, var, modality, location)


def _usual_places(file: Any) -> list[str]:
    named = [f"layers/{name}" for name in file.get("layers", ()) if name.lower() in ("counts", "raw_counts")]
    return [place for place in (*named, "X", "raw/X", "raw.X") if place in file]


def find_counts(
    source: H5adSource, layer: str | None = None, *, rounding: bool = False
) -> tuple[sparse.csr_matrix, pd.DataFrame, str]:
    """The named layer, or the first of layers['counts'], X and raw.X to hold counts, or the one other that does."""
    with _opened(source) as file:
        layers, faults = list(file.get("layers", ())), []
        if layer is not None and layer not in layers:
            raise DatasetError(f"{source.name} has no layer '{layer}'. Choose from: {', '.join(layers) or 'none'}.")

        def holding_counts(places: list[str]) -> Iterator[tuple[str, sparse.csr_matrix]]:
            for place in places:
                try:
                    yield place, as_counts(_unread(file[place]), rounding=rounding)
                except NotCounts as fault:
                    faults.append(f"{place.replace('raw/', 'raw.')} {fault}")

        usual = _usual_places(file) if layer is None else [f"layers/{layer}"]
        found = next(holding_counts(usual), None)
        if found is None and layer is None:
            others = [f"layers/{name}" for name in layers if not re.search(_PARTIAL_COUNTS, name)]
            candidates = holding_counts([place for place in others if place not in usual])
            if (found := next(candidates, None)) and (second := next(candidates, None)):
                raise DatasetError(f"{source.name} has counts in {found[0]} and {second[0]}. Choose one with --layer.")
        if found is None:
            choice = f" Its layers are {', '.join(layers)}; --layer picks one." if layers else ""
            raise DatasetError(
                f"{source.name} holds no raw counts: {'; '.join(faults) or 'it has no matrix'}. Supply the counts "
                f"themselves, or --round-counts for a quantifier's fractional estimates.{choice}"
            )
        place, matrix = found
        var = _frame(file, place[:-1] + "var" if place.startswith("raw") else "var")
        if matrix.shape != (len(_frame(file, "obs")), len(var)):
            raise DatasetError(f"{source.name}: {place} does not match its cells and features. Save it again.")
        return matrix, var, place.replace("raw/", "raw.")
