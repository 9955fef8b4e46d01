"""An AnnData as a file in the cache, since workers read files. The AnnData itself is only read."""

import filecmp
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import write_elem
from scipy import sparse

from scsweep.cohort.readers.h5ad import Parts, find_checksum, naming_failures
from scsweep.errors import UsageError
from scsweep.util.cache import cache_folder, make_in_cache
from scsweep.util.hashing import digest

DEFAULT_NAME = "adata"


def with_files_for_anndatas(sources: list[Any], sweep: str, shared: Mapping[str, Any]) -> list[Any]:
    """Each AnnData, alone, in a dict by name or as a row's ``path``, becomes a row that names its file.

    `sweep` is the results folder. It has one file for each name, so that editing an AnnData leaves no copies behind.
    `shared` holds the reading options for all datasets.
    """
    rows = [row for source in sources for row in _rows(source)]
    in_memory = [row for row in rows if isinstance(row, dict) and isinstance(row.get("path"), AnnData)]
    names = [str(row.setdefault("id", DEFAULT_NAME)) for row in in_memory]
    if len(set(names)) < len(names):
        raise UsageError("Each AnnData needs a name of its own. Give them as a dict: {'first': a, 'second': b}.")
    for name, row in zip(names, in_memory, strict=True):
        options = {**row, **shared}
        target = make_in_cache(cache_folder() / "anndata" / digest(sweep, name)) / "anndata.h5ad"
        _save(row["path"], name, target, options.get("layer"), rounding=bool(options.get("round_counts")))
        row["path"] = target
    return rows


def _rows(source: Any) -> list[Any]:
    if isinstance(source, AnnData):
        return [{"path": source}]
    if not isinstance(source, Mapping):
        return [source]
    if any(isinstance(value, AnnData) for name, value in source.items() if name != "path"):
        return [{"id": name, "path": value} for name, value in source.items()]
    return [dict(source)]


def _save(data: AnnData, name: str, target: Path, layer: str | None, *, rounding: bool) -> None:
    """Only the counts, `obs`, `var` and `obsm`. A file that holds the same already is left untouched."""
    source = Parts.of(data, name)
    _, var, location = find_checksum(source, layer, rounding=rounding)
    counts = source.parts["raw/X" if location == "raw.X" else location]
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with h5py.File(partial, "w") as file:
            file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
            with naming_failures(name):
                write_elem(file, "obs", _storable(data.obs))
                write_elem(file, "var", _storable(var))
                write_elem(file, "obsm", _embeddings(data))
            write_elem(file, "layers", {})
            group, key = (file, "X") if layer is None else (file["layers"], layer)
            if isinstance(counts, h5py.HLObject):
                group.copy(counts, key)
            else:
                write_elem(group, key, counts)
        if not (target.exists() and filecmp.cmp(partial, target, shallow=False)):
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _storable(frame: pd.DataFrame) -> pd.DataFrame:
    """h5ad refuses columns of mixed objects, and slashes in their names. Cell columns are read as text anyway."""
    columns = {}
    for name, column in frame.items():
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            values = column.to_numpy()
        else:
            values = pd.Categorical(column.astype(object).map(str, na_action="ignore").astype("str"))
        columns[str(name).replace("/", "_")] = values
    return pd.DataFrame(columns, index=pd.Index(list(map(str, frame.index)), dtype=object))


def _embeddings(data: AnnData) -> dict[str, Any]:
    """The entries of `obsm` that hold numbers."""
    arrays = {name: value if sparse.issparse(value) else np.asarray(value) for name, value in data.obsm.items()}
    return {name: array for name, array in arrays.items() if array.dtype.kind in "biuf" and "/" not in name}
