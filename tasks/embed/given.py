"""Embeddings that a user already has: which of them are maps, and how their rows line up with the cells' columns."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from scsweep.errors import UsageError

_MAP_NAME = re.compile(
    r"(?i)umap|t[-_]?sne|phate|draw_graph|pacmap|trimap|densmap|spatial|coord|centroid"
    r"|(?<![a-z])(?:mde|fle|xyz?)(?![a-z])"
)
_WIDEST_MAP = 3


def is_map(name: str, entry: Any) -> bool:
    """Whether an entry of `obsm` is a map for plotting, or places in a tissue. A wide UMAP is an embedding."""
    shape = np.shape(entry)
    return len(shape) == 2 and shape[1] <= _WIDEST_MAP and _MAP_NAME.search(name) is not None


def in_order_of(cells: pd.Index | None, name: str, values: Any) -> Any:
    """Where both name their cells, the names decide and not the positions."""
    if cells is None or not isinstance(values, pd.Series | pd.DataFrame) or values.index.equals(cells):
        return values
    if values.index.is_unique and cells.is_unique and cells.isin(values.index).all():
        return values.loc[cells]
    if isinstance(values.index, pd.RangeIndex) or isinstance(cells, pd.RangeIndex):
        return values
    raise UsageError(f"{name} and the embedding name different cells. Give both one index, or pass arrays.")


def lined_up(
    arrays: Mapping[str, Any], columns: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, np.ndarray], int]:
    """The embeddings and the columns in one order of cells, and the number of cells."""
    n_rows = {name: np.shape(array)[0] for name, array in arrays.items() if hasattr(array, "shape") and array.shape}
    n_rows |= {name: len(array) for name, array in arrays.items() if isinstance(array, list | tuple)}
    if len(set(n_rows.values())) != 1:
        found = ", ".join(f"{name} has {n_rows.get(name, 'no')} rows" for name in arrays) or "none is given"
        raise UsageError(f"Give embeddings of the same cells, each as an array with a row per cell: {found}.")
    n_cells = next(iter(n_rows.values()))
    for name, values in columns.items():
        if isinstance(values, str):
            raise UsageError(
                f"Arrays have no column '{values}'. Give {name} as one value per cell, or pass an AnnData."
            )
        if np.shape(values) != (n_cells,):
            raise UsageError(f"{name} has shape {np.shape(values)}; give one for each of the {n_cells} cells.")
    indexes = [array.index for array in arrays.values() if isinstance(array, pd.DataFrame)]
    # Row numbers give way to names.
    cells = min(indexes, key=lambda index: isinstance(index, pd.RangeIndex), default=None)
    return (
        {name: in_order_of(cells, name, array) for name, array in arrays.items()},
        {name: np.asarray(in_order_of(cells, name, values), dtype=object) for name, values in columns.items()},
        n_cells,
    )
