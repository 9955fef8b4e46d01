"""Reading counts, cell columns and stored embeddings from AnnData's layout: in h5ad, in a group, or in memory."""

import logging
import re
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData
from anndata.abc import CSCDataset, CSRDataset
from anndata.io import read_elem
from anndata.utils import make_index_unique
from scipy import sparse

from scsweep.cohort import features
from scsweep.cohort.cell_table import CellTable
from scsweep.cohort.counts import Checksum, Counts, NoCountMatrix, NotCounts, as_counts, counts_checksum
from scsweep.cohort.levels import spelling_notes, unify_spellings
from scsweep.errors import DatasetError

_USUAL_ENTRIES_PER_CELL = 3000
R_MISSING_INTEGER = -(2**31)
_PARTIAL_COUNTS = r"(?i)spliced|ambiguous|nascent|mature|binar|mask|bin+ed"


@dataclass(frozen=True)
class Parts:
    """An open group, or a dict with the names that an AnnData's parts have in a file."""

    name: str
    parts: Any

    @classmethod
    def of(cls, data: AnnData, name: str = "The AnnData") -> Parts:
        # From anndata 0.13 on, X is also the layer None.
        layers = {layer: values for layer, values in data.layers.items() if layer is not None}
        parts = {"obs": data.obs, "var": data.var, "obsm": data.obsm, "X": data.X, "layers": layers}
        parts |= {f"layers/{layer}": values for layer, values in layers.items()}
        if data.raw is not None:
            parts |= {"raw/X": data.raw.X, "raw/var": data.raw.var}
        # A backed sparse matrix is read from its group, as in a file.
        on_disk = {key: part.group for key, part in parts.items() if isinstance(part, CSRDataset | CSCDataset)}
        return cls(name, {key: part for key, part in (parts | on_disk).items() if part is not None})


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
def naming_failures(name: str) -> Iterator[None]:
    """Whatever a library raises on a strange file becomes that dataset's problem alone."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # anndata warns of repeated names, and of every element of an old layout.
            yield
    except DatasetError:
        raise
    except Exception as error:
        logging.getLogger(__name__).debug("Reading %s failed", name, exc_info=True)
        raise DatasetError(
            f"{name} cannot be read ({type(error).__name__}: {error}). If it is not damaged, save it again as h5ad."
        ) from None


@contextmanager
def _opened(source: H5adSource) -> Iterator[Any]:
    with naming_failures(source.name):
        if isinstance(source, Parts):
            yield _with_named_members(source.parts)
            return
        with hdf5(source) as file:
            if "obs" not in file or "var" not in file:
                raise DatasetError(f"{source.name} is HDF5 but not AnnData. Give it the suffix of its format.")
            yield _with_named_members(file)


def _with_named_members(file: Any) -> Any:
    """With ``compat="0.14"``, anndata numbers the members of a mapping and lists their names beside them."""
    named = {}
    for part in ("layers", "obsm"):
        group = file.get(part)
        if _encoding(group) == ("dict", "0.2.0"):
            names = group.attrs["dict:keys"] if "dict:keys" in group.attrs else _read(group["keys"])
            named[part] = {name: group[f"item_{place}"] for place, name in enumerate(names)}
            named |= {f"{part}/{name}": member for name, member in named[part].items()}
    return ChainMap(named, file) if named else file


def _encoding(node: Any) -> tuple[str | None, str | None]:
    attributes = getattr(node, "attrs", {})
    return attributes.get("encoding-type"), attributes.get("encoding-version")


def _read(node: Any) -> Any:
    return read_elem(node) if isinstance(node, h5py.HLObject | zarr.Group | zarr.Array) else node


class _StoredRows:
    """A CSR matrix on disk, or a CSC one `transposed`. anndata's own class takes milliseconds to begin each slice."""

    def __init__(self, group: Any, *, transposed: bool = False) -> None:
        self._data = group["data"]
        self._indices = group["indices"]
        self._starts = group["indptr"][:].astype(np.int64)  # R writes doubles.
        self.shape = tuple(map(int, group.attrs["shape"]))[:: -1 if transposed else 1]
        self.nnz = self._data.shape[0]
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
    return _StoredRows(node) if _encoding(node)[0] == "csr_matrix" else _read(node)


def _frame(file: Any, name: str) -> pd.DataFrame:
    node = file[name]
    if isinstance(node, pd.DataFrame):
        return node
    if _encoding(node) == ("dataframe", "0.3.0"):
        return _read(node)
    if isinstance(node, h5py.Dataset | zarr.Array):  # Before anndata 0.7: a record array, index first.
        frame = pd.DataFrame(_read(node))
        return frame.set_index(frame.columns[0])
    names = [str(column) for column in np.atleast_1d(node.attrs.get("column-order", []))]
    index_name = np.atleast_1d(node.attrs["_index"])[0]
    index = pd.Index(_column(node, index_name), name=None if index_name == "_index" else str(index_name))
    return pd.DataFrame({column: _column(node, column) for column in names}, index=index)


def _column(frame: Any, name: str) -> Any:
    """Column by column, since anndata refuses the missing values that R's writers leave in categories."""
    node = frame[name]
    if node.attrs.get("encoding-type") == "categorical":
        return categorical(_read(node["codes"]), _read(node["categories"]))
    if (place := node.attrs.get("categories")) is not None:  # anndata 0.7.
        return categorical(node[:], _read(frame[place]))
    if isinstance(node, h5py.Dataset) and "NA" in (levels := h5py.check_enum_dtype(node.dtype) or {}):  # R's logicals.
        return pd.arrays.BooleanArray(node[:] == levels.get("TRUE"), node[:] == levels["NA"])
    values = _read(node)
    if isinstance(values, np.ndarray) and values.dtype.kind in "if" and (missing := values == R_MISSING_INTEGER).any():
        return (
            pd.arrays.IntegerArray(values, missing) if values.dtype.kind == "i" else np.where(missing, np.nan, values)
        )
    return values


def categorical(codes: np.ndarray, categories: Any) -> pd.Categorical:
    """Any negative code is a missing value. Categories may repeat or be missing themselves."""
    renumbered, distinct = pd.factorize(pd.Index(categories))
    known = np.where(codes >= 0, codes, -1).astype(np.int64)
    return pd.Categorical.from_codes(np.append(renumbered, -1)[known], distinct)


def _features(file: Any, name: str = "var") -> pd.DataFrame:
    """SeuratDisk numbers the features, and keeps their names in a column or only in `var`."""
    var = _frame(file, name)
    if not features.are_numbers(var.index):
        return var
    for column in ("_index", "features"):
        if column in var:
            return var.drop(columns=column).set_axis(pd.Index(var[column].astype(str)).rename(None))
    if name != "var" and var.columns.empty and len(named := _features(file)) == len(var):
        return named
    return var


def read_outline(source: H5adSource) -> dict[str, Any]:
    """What planning needs, without the matrix: cell columns, obsm, sizes, what the features are, and notes."""
    with _opened(source) as file:
        obs = _frame(file, "obs")
        var = _features(file)
        embeddings = _obsm_names(file)
        stored = [file[f"{place}/data"].size for place in _usual_places(file) if f"{place}/data" in file]
    if len(obs) == 0 or len(var) == 0:
        raise DatasetError(f"{source.name} has {len(obs)} cells and {len(var)} features. Save the whole matrix.")
    kinds = features.modality_of_each(var)
    if (kinds == "").all():
        raise DatasetError(f"{source.name} holds neither genes nor peaks, only antibodies or other features.")
    return {
        "columns": [str(column) for column in obs.columns],
        "modalities": features.modalities(var, kinds),
        "evident": features.modality_is_evident(var),
        "obsm": embeddings,
        "size": [len(obs), len(var), int(max(stored, default=len(obs) * min(len(var), _USUAL_ENTRIES_PER_CELL)))],
        "spellings": spelling_notes(obs),
        "notes": [*note_on_repeats(obs.index), *features.note_on_other_features(var, kinds), *_gene_notes(var, kinds)],
    }


def note_on_repeats(cells: pd.Index) -> list[str]:
    if repeats := int(cells.duplicated().sum()):
        return [f"{repeats} cells repeat a name, and were numbered as by anndata's obs_names_make_unique()"]
    return []


def _gene_notes(var: pd.DataFrame, kinds: np.ndarray) -> list[str]:
    genes = var[kinds == "rna"]
    if len(genes.index) == 0:
        return []
    notes = []
    if " and " in (species := features.species(genes) or ""):
        notes.append(f"its genes are of {species}, side by side")
    # Panels leave out both kinds on purpose.
    if features.ribosomal_or_added(genes).any() and not features.mitochondrial(genes).any():
        notes.append("no mitochondrial gene was recognised, so max_mito drops no cell")
    return notes


def made_unique(names: pd.Index) -> pd.Index:
    """The second of a name becomes NAME-1, as in anndata."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of a suffix that is already taken.
        return make_index_unique(pd.Index([str(name) for name in names], dtype=object))


def read_obs(source: H5adSource) -> pd.DataFrame:
    with _opened(source) as file:
        return _frame(file, "obs")


def read_cells(source: H5adSource, table: CellTable | None = None, **columns: str | None) -> pd.DataFrame:
    """Unique cell names, and the named columns as text; None gives all missing."""
    obs = read_obs(source)
    added = pd.DataFrame() if table is None else table.for_cells(obs)
    cells = pd.DataFrame({"cell": made_unique(obs.index)})
    for name, column in columns.items():
        frame = added if column in added else obs
        values, _ = unify_spellings(frame[column] if column else [None] * len(obs))
        cells[name] = pd.Series(values, dtype="string")
    return cells


def _obsm_names(file: Any) -> list[str]:
    stored = file.get("obsm", {})
    return list(stored.dtype.names if isinstance(stored, h5py.Dataset) else stored)


def read_embeddings(source: H5adSource, names: Sequence[str] | None) -> dict[str, Any]:
    """The named entries of `obsm`, or all of them, with a row for each cell in the file's order."""
    with _opened(source) as file:
        known = _obsm_names(file)
        cells = _frame(file, "obs").index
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


@contextmanager
def opened_embedding(source: H5adSource, name: str) -> Iterator[Any]:
    """What `read_embeddings` gives, but a plain array is left on disk."""
    with _opened(source) as file:
        node = file["obsm"][name]
        yield node if isinstance(node, h5py.Dataset) else read_embeddings(source, [name])[name]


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
    return _search(source, layer, lambda node: as_counts(_unread(node), rounding=rounding))


def find_checksum(
    source: H5adSource, layer: str | None = None, *, rounding: bool = False
) -> tuple[Checksum, pd.DataFrame, str]:
    """As `find_counts`, without holding the matrix."""

    def checksum(node: Any) -> Checksum:
        if _encoding(node)[0] == "csc_matrix":
            return counts_checksum(_StoredRows(node, transposed=True), rounding=rounding, transposed=True)
        return counts_checksum(_unread(node), rounding=rounding)

    return _search(source, layer, checksum)


def _search(source: H5adSource, layer: str | None, read: Callable[[Any], Any]) -> tuple[Any, pd.DataFrame, str]:
    with _opened(source) as file:
        place, matrix = _CountSearch(source.name, file, read).find(layer)
        var = _features(file, place.removesuffix("X") + "var" if place.startswith("raw") else "var")
        if matrix.shape != (len(_frame(file, "obs")), len(var)):
            raise DatasetError(f"{source.name}: {place} does not match its cells and features. Save it again.")
        return matrix, var, place.replace("raw/", "raw.")


class _CountSearch:
    def __init__(self, name: str, file: Any, read: Callable[[Any], Any]) -> None:
        """`read` gives a stored matrix as counts, or their checksum, or raises `NotCounts`."""
        self._name = name
        self._file = file
        self._read = read
        self._faults: list[str] = []

    def find(self, layer: str | None) -> tuple[str, Any]:
        layers = list(self._file.get("layers", ()))
        if layer is not None and layer not in layers:
            raise DatasetError(f"{self._name} has no layer '{layer}'. Choose from: {', '.join(layers) or 'none'}.")
        usual = _usual_places(self._file) if layer is None else [f"layers/{layer}"]
        found = next(self._holding_counts(usual), None)
        if found is None and layer is None:
            others = [f"layers/{name}" for name in layers if not re.search(_PARTIAL_COUNTS, name)]
            candidates = self._holding_counts([place for place in others if place not in usual])
            if (found := next(candidates, None)) and (second := next(candidates, None)):
                raise DatasetError(f"{self._name} has counts in {found[0]} and {second[0]}. Choose one with --layer.")
        if found is None:
            choice = f" Its layers are {', '.join(layers)}; --layer picks one." if layers else ""
            raise NoCountMatrix(
                f"{self._name} holds no raw counts: {'; '.join(self._faults) or 'it has no matrix'}. Supply the counts "
                f"themselves, or --round-counts for a quantifier's fractional estimates.{choice}"
            )
        return found

    def _holding_counts(self, places: list[str]) -> Iterator[tuple[str, Any]]:
        for place in places:
            try:
                yield place, self._read(self._file[place])
            except NotCounts as fault:
                self._faults.append(f"{place.replace('raw/', 'raw.')} {fault}")
