"""The file contract: the counts that a program is given, and the embedding that it leaves."""

import json
import re
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy import io, sparse

from scsweep.errors import DatasetError, EmbeddingError
from scsweep.methods.program import Format
from scsweep.tasks.embed.notes import storable_notes
from scsweep.util import delimited
from scsweep.util.blocks import take_rows

_FIRST_ROW = re.compile(r' *"?cell\d+"?[ ,;\t]')


def cell_names(n_cells: int) -> pd.Index:
    """Not the file's own, which may repeat or spell out the labels."""
    return pd.Index([f"cell{row}" for row in range(n_cells)], dtype=object)


def write_counts(
    folder: Path, form: Format, counts: sparse.csr_matrix, features: pd.DataFrame, batches: np.ndarray | None
) -> None:
    from anndata import AnnData, settings
    from anndata.utils import make_index_unique

    cells = pd.DataFrame(index=cell_names(counts.shape[0]))
    if batches is not None:
        cells["batch"] = pd.Categorical([f"batch{code}" for code in batches])
    features = features.set_axis(make_index_unique(features.index))
    if form == "h5ad":
        # A program's own anndata may be older than nullable strings.
        with settings.override(allow_write_nullable_strings=False):
            AnnData(counts, cells, features).write_h5ad(folder / "counts.h5ad", convert_strings_to_categoricals=False)
    else:
        io.mmwrite(folder / "counts.mtx", counts.T.astype(np.int64), symmetry="general")
        cells.to_csv(folder / "cells.csv", index_label="cell")
        features.to_csv(folder / "features.csv", index_label="feature")


def read_embedding(folder: Path, n_cells: int) -> np.ndarray:
    """Its rows in the order that the cells were given."""
    files = [file for file in (folder / "embedding.npz", folder / "embedding.csv") if file.exists()]
    if len(files) != 1:
        raise EmbeddingError(f"It must write either embedding.csv or embedding.npz, and wrote {len(files)} of them.")
    file = files[0]
    wanted = cell_names(n_cells)
    try:
        names, values = _from_npz(file) if file.suffix == ".npz" else _from_table(file)
    except (ValueError, KeyError, EOFError, BadZipFile, DatasetError) as error:
        raise EmbeddingError(f"{file.name} cannot be read: {str(error).strip()}") from None
    faults = {
        "lacks {} of the {} cells": wanted.difference(names, sort=False),
        "repeats {} of the {} cells": names[names.duplicated()].unique(),
        "has {} rows beyond the {} cells": names.difference(wanted, sort=False),
    }
    for fault, cells in faults.items():
        if len(cells):
            raise EmbeddingError(
                f"{file.name} {fault.format(len(cells), n_cells)}, such as '{cells[0]}'. "
                "Write one row for each cell, under the name that it was given."
            )
    return take_rows(values, names.get_indexer(wanted))


def _from_npz(file: Path) -> tuple[pd.Index, np.ndarray]:
    with np.load(file) as arrays:
        names = pd.Index(arrays["cells"].astype(str))
        values = arrays["embedding"]
    if values.shape[:1] != names.shape:
        raise ValueError(f"it has {len(names)} cells, and an embedding of shape {values.shape}.")
    return names, values


def _from_table(file: Path) -> tuple[pd.Index, np.ndarray]:
    """Whatever stands above the first cell's row is a header."""
    first = next((line for line in delimited.lines(file) if _FIRST_ROW.match(line[1])), None)
    if first is None:
        raise ValueError("no line starts with a cell's name, such as cell0. Put the names in the first column.")
    number, line = first
    separator = delimited.sniff([line]).separator
    table = pd.read_csv(
        file,
        sep=r"\s+" if separator == " " else separator,
        decimal="," if separator != "," and "," in line else ".",
        header=None,
        skiprows=number - 1,
        encoding="utf-8-sig",
        float_precision="round_trip",
    )
    table = table.dropna(how="all").set_index(0)
    return table.index.astype(str).str.strip(), table.to_numpy(dtype=np.float64)


def read_notes(folder: Path) -> dict[str, Any]:
    file = folder / "notes.json"
    try:
        return storable_notes(json.loads(file.read_bytes())) if file.exists() else {}
    except ValueError, AttributeError:
        raise EmbeddingError('notes.json must hold names and values, such as {"loss": 0.2}.') from None
