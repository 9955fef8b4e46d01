"""Count tables in text, in either orientation, read a few rows at a time."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scsweep.cohort import features
from scsweep.errors import DatasetError
from scsweep.util import delimited

_VALUES_PER_BLOCK = 2**22
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?|NA|NaN|nan|")
_DESCRIPTIVE = re.compile(
    r"(?i)start|end|(?:gene_?)?length|entrez.*|gene_?id|chr(?:om)?|strand|batch|cluster|label|total|sum"
)
_FEATURE_CORNER = re.compile(r"(?i)(?:gene|feature|peak|symbol|ensembl)(?:s|[ _.]?(?:id|name|symbol)s?)?")
_CELL_CORNER = re.compile(r"(?i)(?:cell|barcode)(?:s|[ _.]?(?:id|name|barcode)s?)?")
_NAMING = re.compile(
    rf"(?i)|id|index|x|v1|row.?names?|unnamed: 0|{_FEATURE_CORNER.pattern[4:]}|{_CELL_CORNER.pattern[4:]}"
)
_SUMMARY_ROW = r"(?i)^(?:(?:grand |sub)?total|sum|__\w+)$"


def count_columns(outline: delimited.Outline) -> np.ndarray:
    """A mask. The first of the other columns names the rows, and the rest describe them."""
    rows = [row for row in outline.first_rows if len(row) == len(outline.header)]
    return np.array(
        [
            (position > 0 or not _NAMING.fullmatch(name))
            and not _DESCRIPTIVE.fullmatch(name)
            and any(row[position] for row in rows)
            and 2 * sum(_NUMBER.fullmatch(row[position]) is not None for row in rows) > len(rows)
            for position, name in enumerate(outline.header)
        ]
    )


def is_count_table(outline: delimited.Outline) -> bool:
    counted = count_columns(outline)
    return bool(counted.sum() >= 2 and counted.sum() >= (len(counted) - 1) / 2)


def read_dense(path: Path, orientation: str | None) -> tuple[AnnData, str]:
    """The table as cells × features, and its orientation."""
    outline = delimited.outline(path)
    if not is_count_table(outline):
        raise DatasetError(f"{path.name} is not a count table: most of its columns hold text.")
    header, counted = np.array(outline.header, object), count_columns(outline)
    across = list(header[counted])
    if len(set(across)) < len(across) and all(name.isdigit() for name in across):
        raise DatasetError(f"{path.name} has no header. Add a first row with the names of its cells or genes.")
    if counted.all():
        raise DatasetError(f"{path.name} has no column that names its rows. Add one, as the first.")
    blocks, described = zip(*_blocks(path, outline, counted), strict=True)
    notes = pd.DataFrame(np.vstack(described), columns=header[~counted]).map(str.strip)
    notes = notes.loc[:, ~notes.columns.duplicated() | (notes.columns == "")]
    # R and pandas can write row numbers before the names.
    numbered = (
        notes.iloc[:, 0].str.isdigit().all() and notes.shape[1] > 1 and not _DESCRIPTIVE.fullmatch(notes.columns[1])
    )
    position = int(numbered and notes.iloc[:, 1].ne("").any())
    down, corner = notes.iloc[:, position], notes.columns[position]
    if down.eq("").all():
        raise DatasetError(f"{path.name} has no names for its rows. Put them in the first column.")
    kept = ~down.str.match(_SUMMARY_ROW).to_numpy()
    rows = notes.iloc[kept, position + 1 :].drop(columns="", errors="ignore").set_axis(down[kept].rename(None))
    matrix, columns = sparse.vstack(blocks, "csr")[kept], pd.DataFrame(index=across)
    orientation = orientation or _orientation(path, list(down), across, corner)
    if orientation == "cells-in-rows":
        return AnnData(matrix, rows, columns), orientation
    return AnnData(matrix.T.tocsr(), columns, rows), orientation


def _blocks(
    path: Path, outline: delimited.Outline, counted: np.ndarray
) -> Iterator[tuple[sparse.csr_matrix, np.ndarray]]:
    runs = [(numeric, len(list(run))) for numeric, run in groupby(counted)]
    layout = np.dtype([(str(i), np.float32 if numeric else object, (size,)) for i, (numeric, size) in enumerate(runs)])
    separator, body = None if outline.separator == " " else outline.separator, outline.body(path)
    while block := list(islice(body, max(1, _VALUES_PER_BLOCK // len(counted)))):
        try:
            read = np.loadtxt([line for _, line in block], layout, None, separator, quotechar='"', ndmin=1)
        except ValueError:
            raise DatasetError(_first_fault(path, outline, counted, block)) from None
        values, described = ([read[str(i)] for i, run in enumerate(runs) if run[0] == kind] for kind in (True, False))
        yield sparse.csr_matrix(np.hstack(values)), np.hstack(described)


def _first_fault(path: Path, outline: delimited.Outline, counted: np.ndarray, block: list[tuple[int, str]]) -> str:
    for number, line in block:
        row = delimited.fields(line, outline.separator)
        if len(row) != len(counted):
            return f"{path.name}, line {number} has {len(row)} values under {len(counted)} columns. Is it cut short?"
        for name, value, numeric in zip(outline.header, row, counted, strict=True):
            if numeric and not re.fullmatch(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?", value):
                return (
                    f"{path.name}, line {number}, column '{name}': {value!r} is not a count. Write plain whole numbers."
                )
    return f"{path.name} cannot be read from line {block[0][0]} on. Check its quotes and numbers."


def _orientation(path: Path, down: list[str], across: list[str], corner: str) -> str:
    genes_in_rows = features.look_like_features(down) + features.look_like_cells(across)
    cells_in_rows = features.look_like_features(across) + features.look_like_cells(down)
    if genes_in_rows == cells_in_rows:
        genes_in_rows, cells_in_rows = bool(_FEATURE_CORNER.fullmatch(corner)), bool(_CELL_CORNER.fullmatch(corner))
    if genes_in_rows == cells_in_rows:
        raise DatasetError(
            f"{path.name}: the names do not show whether the rows ('{down[0]}', ...) or the columns "
            f"('{across[0]}', ...) are the cells. Pass --orientation genes-in-rows or cells-in-rows."
        )
    return "genes-in-rows" if genes_in_rows > cells_in_rows else "cells-in-rows"
