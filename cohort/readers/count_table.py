"""Count tables in text with a row or a column for each cell, read a few rows at a time."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scsweep.cohort import features
from scsweep.cohort.counts import GENES_DETECTED_IN_BULK, NoCountMatrix, far_beyond_the_cells, share_of_genes_detected
from scsweep.errors import DatasetError
from scsweep.util import delimited

from . import narrow_tables
from .h5ad import Parts
from .reading import Reading

_VALUES_PER_BLOCK = 2**22
_FEWEST_COLUMNS_OF_A_MATRIX = 20
_NAMES_SHOWN = 8
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?|NA|NaN|nan|")
_PLAIN_NUMBER = re.compile(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?")
_WHOLE_NUMBER = re.compile(r"\d+(?:\.0*)?")
_CONTIG = r"#?(?:chr|chrom|chromosome(?:_name)?|seqnames?|contig)"
_START = r"(?:chrom|gene[ _.]?|peak[_.]?)?start(?:[_.]pos(?:ition)?)?"
_END = r"(?:chrom|gene[ _.]?|peak[_.]?)?(?:end|stop)(?:[_.]pos(?:ition)?)?"
_COMPONENT = re.compile(r"(?i)pc_\d+")
_DESCRIPTIVE = re.compile(
    rf"(?i){_CONTIG}|{_START}|{_END}|(?:gene_?|transcript_)?length|width|entrez.*|gene_?id|strand"
    r"|(?:row ?|grand )?(?:total|sum)|mean|average|age|sex|day|time(?:[_.]?point)?|dose|replicate|lane|well|condition"
    r"|lib(?:rary)?[_.]?size|n_?reads|patient|subject|tissue|genotype|treatment|group|stage|phase|class|doublets?"
    r"|batch|label|sample|donor|plate|fov|slide|area|volume|cell[ _.]?(?:area|type|label)|(?:\w+[_.])?clusters?"
    r"|(?:cell|sample|donor|patient|batch|slide|entity)id|\w+[_.](?:id|index)|leiden|louvain|orig\.ident"
    r"|[xyz]|[xyz][_.](?:centroid|coord\w*|global\w*|local\w*|pos\w*)|(?:center|centroid|pos|coord)[_.]?[xyz]\w*"
    r"|(?:umap|t[_-]?sne)[_.]?[123xy]|n(?:count|feature)_\w+|n_?(?:umis?|genes?|counts|cells)(?:_by_counts)?"
    r"|total[_.](?:counts|umis?|reads)\w*|(?:percent|pct)[_.][a-z]\w+"
    r"|(?:array_|image|pxl_)(?:row|col)\w*|(?:spatial|pc)_\d+"
)
_FEATURE_WORD = r"(?:gene|feature|peak|symbol|ensembl)(?:s|[ _.]?(?:id|name|symbol)s?)?"
_GENE_WORD = r"symbol|gene(?:[ _.]?(?:name|symbol))?"
_CELL_WORD = r"(?:cell|barcode)(?:s|[ _.]?(?:id|name|barcode|index)s?)?|fov"
_NAMING = re.compile(rf"(?i)|id|index|x|v1|row.?names?|unnamed: 0|{_FEATURE_WORD}|{_CELL_WORD}")
_SUMMARY_ROW = re.compile(r"(?i)(?:grand |sub)?total|sum")


class OpenOrientation(NoCountMatrix):
    """Nothing in a table shows which of its sides has the cells."""


def count_columns(outline: delimited.Outline) -> np.ndarray:
    """A mask. The first of the other columns names the rows, and the rest describe them."""
    rows = [row for row in outline.first_rows if len(row) == len(outline.header)]

    def holds_counts(position: int, name: str) -> bool:
        values = [row[position] for row in rows]
        if _COMPONENT.fullmatch(name):  # Also a name for plasma cells.
            return all(map(_WHOLE_NUMBER.fullmatch, values))
        if _DESCRIPTIVE.fullmatch(name) or (position == 0 and _NAMING.fullmatch(name)):
            return False
        numbers = sum(_NUMBER.fullmatch(value) is not None for value in values)
        return any(values) and numbers > len(values) / 2

    return np.array([holds_counts(position, name) for position, name in enumerate(outline.header)])


def _mostly_counts(counted: np.ndarray) -> bool:
    return bool(counted.sum() >= max(2, (len(counted) - 1) / 2))


def holds_measurements(outline: delimited.Outline) -> bool:
    """Whether it is a table of any kind that the readers know, rather than one that lists datasets."""
    return narrow_tables.kind_of(outline) is not None or _mostly_counts(count_columns(outline))


def read_dense(path: Path, orientation: str | None, known_features: frozenset[str] = frozenset()) -> Reading:
    """`known_features` are those of the other samples, which may show the orientation."""
    outline = delimited.outline(path)
    counted = count_columns(outline)
    if not _mostly_counts(counted):
        raise NoCountMatrix(
            f"{path.name} is not a count table: most of its columns hold text, or describe its rows. "
            f"{narrow_tables.IF_LONG} If it lists datasets, give it a 'path' column."
        )
    header = np.array(outline.header, object)
    across = list(header[counted])
    fault = DatasetError if _is_plainly_a_matrix(outline, counted) else NoCountMatrix
    if len(set(across)) < len(across) and all(name.isdigit() for name in across):
        raise fault(f"{path.name} has no header. Add a first row with the names of its cells or genes.")
    if counted.all():
        raise fault(f"{path.name} has no column that names its rows. Add one, as the first.")

    blocks, texts = zip(*_blocks(path, outline, counted, fault), strict=True)
    described = pd.DataFrame(np.vstack(texts), columns=header[~counted], dtype=object).map(str.strip)
    rows, corner = _named_rows(described)
    if (rows.index == "").all():
        raise fault(f"{path.name} has no names for its rows. Put them in the first column.")
    if len(across) < _FEWEST_COLUMNS_OF_A_MATRIX and rows.index.nunique() <= len(rows) / 2:
        raise fault(f"{path.name} is not a count table: the names of its rows repeat. {narrow_tables.IF_LONG}")
    orientation = orientation or _orientation(path, list(rows.index), across, corner, known_features)
    left_out = _rows_without_counts(rows.index, orientation, corner)
    matrix = sparse.vstack(blocks, "csr")[~left_out]
    columns = pd.DataFrame(index=across)
    if orientation == "cells-in-rows":
        data = AnnData(matrix, rows[~left_out], columns)
    else:
        data = AnnData(matrix.T.tocsr(), columns, rows[~left_out])
    if features.look_like_barcodes(data.var_names):
        raise NoCountMatrix(
            f"{path.name} would have barcodes for genes, such as '{data.var_names[0]}'. Check --orientation."
        )
    others = {"rows": list(rows.index[left_out]), "columns": [title for title in rows if _DESCRIPTIVE.fullmatch(title)]}
    not_cells = _not_cells(data)
    if not_cells.any():
        others["rows" if orientation == "cells-in-rows" else "columns"] += list(data.obs_names[not_cells])
        data = data[~not_cells].copy()
    notes = [f"these {side} are not counts of cells: {_listed(names)}" for side, names in others.items() if names]
    return Reading(Parts.of(data, path.name), "table", orientation, notes)


def _listed(names: list[str]) -> str:
    shown = ", ".join(names[:_NAMES_SHOWN])
    return shown if len(names) <= _NAMES_SHOWN else f"{shown} and {len(names) - _NAMES_SHOWN} more"


def _not_cells(data: AnnData) -> np.ndarray:
    """A mask of what stands among the cells, but describes the genes or is a bulk library."""
    if not features.look_like_barcodes(data.obs_names):
        return far_beyond_the_cells(data.X)
    # A few cells of another protocol may stand among droplets. They are numbered, and lack many genes.
    is_numbered = data.obs_names.str.contains(r"\d")
    has_dropouts = share_of_genes_detected(data.X) < GENES_DETECTED_IN_BULK
    return features.odd_among_barcodes(data.obs_names) & ~(is_numbered & has_dropouts)


def _rows_without_counts(names: pd.Index, orientation: str, corner: str) -> np.ndarray:
    """A mask of the totals, and of the rows that describe the cells."""
    if corner == "fov":  # CosMx gives the transcripts outside any cell to each field's cell 0.
        return np.array([name.endswith("_0") for name in names])
    found = np.array([_SUMMARY_ROW.fullmatch(name) is not None for name in names])
    if orientation == "genes-in-rows":
        has_coordinates = {"x", "y"} <= set(names.str.lower())  # The fly has genes called y and z.
        found |= [bool(_DESCRIPTIVE.fullmatch(name)) and (len(name) > 1 or has_coordinates) for name in names]
    return found


def _is_plainly_a_matrix(outline: delimited.Outline, counted: np.ndarray) -> bool:
    """A fault in such a table stops its dataset. Another table, such as one of statistics, is merely left out."""
    across = list(np.array(outline.header, object)[counted])
    values = [value for row in outline.first_rows for value, wanted in zip(row, counted, strict=False) if wanted]
    decimals = sum(re.search(r"[.,]0*[1-9]|^-", value) is not None for value in values)
    is_wide = len(across) >= _FEWEST_COLUMNS_OF_A_MATRIX or features.look_like_cells(across)
    return is_wide and decimals <= len(values) / 100


def _named_rows(described: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The columns that describe the rows, indexed by the rows' names; and the title of those names."""
    described = described.loc[:, ~described.columns.duplicated() | (described.columns == "")]
    by_title = {str(title).lower(): described.iloc[:, position] for position, title in enumerate(described.columns)}
    titles = list(by_title)
    details = described.drop(columns="", errors="ignore")
    if "fov" in by_title and "cell_id" in by_title:  # CosMx numbers the cells within each field of view.
        return details.set_axis((by_title["fov"] + "_" + by_title["cell_id"]).to_numpy()), "fov"
    place = [title for title in titles if title][:3]
    if re.fullmatch(f"{_CONTIG} {_START} {_END}", " ".join(place)):
        for title, names in by_title.items():
            are_genes = re.fullmatch(_GENE_WORD, title) or features.look_like_genes(names)
            if are_genes and names.nunique() > 0.95 * len(names):  # The gene nearest to each peak would repeat.
                return details.set_axis(names.to_numpy()), "gene"
        contig, start, end = (by_title[title] for title in place)
        return details.set_axis((contig + ":" + start + "-" + end).to_numpy()), "peak"
    position = 1 if _starts_with_row_numbers(described) else 0
    rest = described.iloc[:, position + 1 :].drop(columns="", errors="ignore")
    return rest.set_axis(described.iloc[:, position].to_numpy()), described.columns[position]


def _starts_with_row_numbers(described: pd.DataFrame) -> bool:
    """R and pandas can write them before the names."""
    if described.shape[1] < 2 or re.fullmatch(f"(?i){_CELL_WORD}", described.columns[0]):
        return False
    names_follow = _NAMING.fullmatch(described.columns[1]) or not _DESCRIPTIVE.fullmatch(described.columns[1])
    return bool(
        names_follow
        and described.iloc[:, 0].str.isdigit().all()
        and described.iloc[:, 1].nunique() > len(described) / 2
    )


def _blocks(
    path: Path, outline: delimited.Outline, counted: np.ndarray, fault: type[DatasetError]
) -> Iterator[tuple[sparse.csr_matrix, np.ndarray]]:
    """The counts and the other columns of a few rows at a time."""
    runs = [(numeric, len(list(run))) for numeric, run in groupby(counted)]
    layout = np.dtype([(str(i), np.float32 if numeric else object, (size,)) for i, (numeric, size) in enumerate(runs)])
    separator = None if outline.separator == " " else outline.separator
    body = outline.body(path)
    while block := list(islice(body, max(1, _VALUES_PER_BLOCK // len(counted)))):
        try:
            read = np.loadtxt([line for _, line in block], layout, None, separator, quotechar='"', ndmin=1)
        except ValueError:
            raise fault(_first_fault(path, outline, counted, block)) from None
        counts = [read[str(i)] for i, (numeric, _) in enumerate(runs) if numeric]
        texts = [read[str(i)] for i, (numeric, _) in enumerate(runs) if not numeric]
        yield sparse.csr_matrix(np.hstack(counts)), np.hstack(texts)


def _first_fault(path: Path, outline: delimited.Outline, counted: np.ndarray, block: list[delimited.Line]) -> str:
    for number, line in block:
        row = delimited.fields(line, outline.separator)
        if len(row) != len(counted):
            return f"{path.name}, line {number} has {len(row)} values under {len(counted)} columns. Is it cut short?"
        for name, value, numeric in zip(outline.header, row, counted, strict=True):
            if numeric and not _PLAIN_NUMBER.fullmatch(value):
                return (
                    f"{path.name}, line {number}, column '{name}': {value!r} is not a count. "
                    "Write plain whole numbers, or remove the line if it holds labels or units."
                )
    return f"{path.name} cannot be read from line {block[0][0]} on. Check its quotes and numbers."


def _orientation(path: Path, down: list[str], across: list[str], corner: str, known_features: frozenset[str]) -> str:
    def are_known(names: list[str]) -> bool:
        return len(known_features.intersection(names)) > len(names) / 2

    # The evidence for genes in rows and for cells in rows, the strongest first.
    evidence = [
        (
            features.look_like_features(down) + features.look_like_cells(across),
            features.look_like_features(across) + features.look_like_cells(down),
        ),
        (are_known(down), are_known(across)),
        (bool(re.fullmatch(f"(?i){_FEATURE_WORD}", corner)), bool(re.fullmatch(f"(?i){_CELL_WORD}", corner))),
    ]
    for genes_in_rows, cells_in_rows in evidence:
        if genes_in_rows != cells_in_rows:
            return "genes-in-rows" if genes_in_rows > cells_in_rows else "cells-in-rows"
    raise OpenOrientation(
        f"{path.name}: the names do not show whether the rows ('{down[0]}', ...) or the columns "
        f"('{across[0]}', ...) are the cells. Pass --orientation genes-in-rows or cells-in-rows."
    )
