"""Tables of a few columns: a row for each gene and cell, one cell's counts, or fragments."""

import re
from collections.abc import Iterator, Mapping
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scsweep.cohort import features
from scsweep.cohort.columns import BATCH
from scsweep.cohort.counts import NoCountMatrix
from scsweep.errors import DatasetError
from scsweep.util import delimited

Kind = Literal["fragments", "long", "one cell"]
IF_LONG = "If it has a row for each gene and cell, title its columns gene, cell and count."

_ROWS_PER_BLOCK = 2**18
_NAMES_JUDGED = 5000
_WIDEST_NARROW_TABLE = 10
_NUMBER = re.compile(r"\d+(?:\.\d*)?(?:[eE]\+?\d+)?")
_LONG_TITLES = {
    "gene": re.compile(r"(?i)(?:gene|feature|peak|bioproduct)(?:s|[ _.]?(?:id|name|symbol))?"),
    "cell": re.compile(r"(?i)(?:cell|barcode)(?:s|[ _.]?(?:id|name|barcode|index))?|cb"),
    "count": re.compile(r"(?i)(?:umi[ _.]?)?counts?|n?_?umis?|value|n|(?:RSEC_Adjusted_)?molecules"),
}
_SAMPLE_TITLE = re.compile(r"(?i)(?:sample|batch|library|plate|donor)(?:[ _.]?(?:id|name))?|orig\.ident")
_AFTER_SAMPLE = "\n"  # No name holds it.
# The columns of one cell's table: its counts, the best first, and the other numbers that may stand beside them.
_COUNT_TITLES = (
    re.compile(r"(?i)(?:n_?)?umis?(?:[ _.]?counts?)?|molecules"),
    re.compile(r"(?i)unstranded|(?:raw|expected|read)?[ _.]?counts?|(?:n_?|num)?reads"),
)
_MEASURE_TITLE = re.compile(
    r"(?i)(?:tpm|[fr]pkm|cpm)\w*|(?:eff(?:ective)?_?)?length|forward|reverse|stranded\w*|(?:first|second)_?strand"
)
_FEATURECOUNTS_TITLES = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]
_STAR_FIRST_ROW = "N_unmapped"
_STAR_COLUMNS = 4


def kind_of(outline: delimited.Outline) -> Kind | None:
    header = outline.header
    rows = [row for row in outline.first_rows if len(row) == len(header)]
    if not rows:
        return None
    if all(map(_is_fragment, rows)):
        return "fragments"
    if _long_columns(outline) is not None:
        return "long"
    return None if _one_cell_column(outline) is None else "one cell"


def _one_cell_column(outline: delimited.Outline) -> int | None:
    """The position of the counts, if the table is one cell's. Of STAR's three, it is the unstranded one."""
    header = outline.header
    rows = [row for row in outline.first_rows if len(row) == len(header)]
    if header[0] == _STAR_FIRST_ROW and len(header) == _STAR_COLUMNS:
        return 1
    if header[:-1] == _FEATURECOUNTS_TITLES or all(map(_is_id_symbol_and_count, [header, *rows[:3]])):
        return len(header) - 1
    if len(header) > _WIDEST_NARROW_TABLE or features.look_like_cells([row[0] for row in rows]):
        return None
    numeric = [place for place in range(1, len(header)) if all(_NUMBER.fullmatch(row[place]) for row in rows)]
    if len(header) == 2:
        return 1 if numeric else None
    counts = [place for known in _COUNT_TITLES for place in numeric if known.fullmatch(header[place])]
    are_measures = all(place in counts or _MEASURE_TITLE.fullmatch(header[place]) for place in numeric)
    return counts[0] if counts and are_measures else None


def _is_id_symbol_and_count(row: list[str]) -> bool:
    """As HTSeq writes them with --additional-attr."""
    return len(row) == 3 and features.are_gene_ids(row[:1]) and not _NUMBER.fullmatch(row[1]) and row[2].isdigit()


def _is_fragment(row: list[str]) -> bool:
    """A contig, a start, an end, a barcode, and perhaps a count and a strand."""
    if not 4 <= len(row) <= 6 or not (row[1].isdigit() and row[2].isdigit()):
        return False
    return int(row[1]) < int(row[2]) and features.look_like_cells(row[3:4])


def _long_columns(outline: delimited.Outline) -> dict[str, int] | None:
    """The positions of the gene, the cell and the count, as umi_tools writes them by default."""
    if len(outline.header) > _WIDEST_NARROW_TABLE:
        return None
    found = {}
    for role, known in _LONG_TITLES.items():
        if positions := [position for position, title in enumerate(outline.header) if known.fullmatch(title)]:
            found[role] = positions[0]
    if len(found) == len(_LONG_TITLES):
        return found
    # Other titles, or none: the barcodes show which column is which.
    rows = [row for row in outline.first_rows if len(row) == 3]
    if rows and all(_NUMBER.fullmatch(row[2]) for row in rows):
        for gene, cell in ((0, 1), (1, 0)):
            genes = [row[gene] for row in rows]
            if features.look_like_barcodes([row[cell] for row in rows]) and features.look_like_features(genes):
                return {"gene": gene, "cell": cell, "count": 2}
    return None


def _blocks(path: Path, outline: delimited.Outline, count_column: int) -> Iterator[pd.DataFrame]:
    """With numbered columns, and the counts as numbers. A first row that has a number there is no header."""
    lines: Iterator[str] = (line for _, line in outline.body(path))
    if _NUMBER.fullmatch(outline.header[count_column]):
        lines = chain([outline.separator.join(outline.header)], lines)
    columns = range(len(outline.header))
    while block := list(islice(lines, _ROWS_PER_BLOCK)):
        table = pd.read_csv(
            StringIO("\n".join(block)),
            sep=outline.separator,
            names=columns,
            dtype={column: object for column in columns if column != count_column},
            na_filter=False,
            skipinitialspace=True,
            index_col=False,
        )
        counts = pd.to_numeric(table[count_column], errors="coerce")
        if counts.isna().any():
            bad = table[counts.isna()].iloc[0]
            raise DatasetError(
                f"{path.name}: {bad[count_column]!r}, in a row of '{bad[0]}', is not a count. Write whole numbers."
            )
        table[count_column] = counts
        yield table


def _numbered(names: pd.Series, numbers: dict[str, int]) -> np.ndarray:
    """Each name's number. A new name gets the next one."""
    codes, distinct = pd.factorize(names)
    return np.array([numbers.setdefault(name.strip(), len(numbers)) for name in distinct], np.int32)[codes]


def read_long(path: Path, outline: delimited.Outline) -> AnnData:
    columns = _long_columns(outline)
    assert columns
    cells: dict[str, int] = {}
    genes: dict[str, int] = {}
    sample_column = next((place for place, title in enumerate(outline.header) if _SAMPLE_TITLE.fullmatch(title)), None)
    entries = []
    for block in _blocks(path, outline, columns["count"]):
        names = block[columns["cell"]]
        if sample_column is not None:
            keys = block[sample_column].str.strip() + _AFTER_SAMPLE + names
            names = keys.where(names != "", "")
        rows = _numbered(names, cells)
        places = _numbered(block[columns["gene"]], genes)
        entries.append((block[columns["count"]].to_numpy(np.float32), rows, places))
    if "" in cells or "" in genes:
        raise DatasetError(f"{path.name} has a row without a gene or a cell, such as a total. Remove it.")
    values, rows, places = map(np.concatenate, zip(*entries, strict=True))
    matrix = sparse.csr_matrix((values, (rows, places)), shape=(len(cells), len(genes)))
    if matrix.nnz < len(values):
        raise NoCountMatrix(f"{path.name} has several rows for one gene and cell. Give a file for each sample.")
    return AnnData(matrix, _cells_of_samples(list(cells)), pd.DataFrame(index=list(genes)))


def _cells_of_samples(keys: list[str]) -> pd.DataFrame:
    """Each key is a cell's name, perhaps after its sample. Samples may repeat a name."""
    samples, _, names = zip(*(key.rpartition(_AFTER_SAMPLE) for key in keys), strict=True)
    index = pd.Index(names)
    if len(set(samples)) == 1:
        return pd.DataFrame(index=index)
    if not index.is_unique:
        index = pd.Index([key.replace(_AFTER_SAMPLE, "_") for key in keys])
    return pd.DataFrame({BATCH: [sample or None for sample in samples]}, index)


def read_one_cell(path: Path, outline: delimited.Outline) -> pd.Series:
    """Counts by gene."""
    column = _one_cell_column(outline)
    assert column
    names = [line.partition(outline.separator)[0].strip('" ') for _, line in islice(outline.body(path), _NAMES_JUDGED)]
    if not features.look_like_features(names):
        raise NoCountMatrix(f"{path.name} is not a count table: it has one column of numbers, and names no genes.")
    table = pd.concat(_blocks(path, outline, column))
    if table[0].nunique() <= len(table) / 2:
        raise NoCountMatrix(f"{path.name} is not one cell's counts: its genes repeat. {IF_LONG}")
    return pd.Series(table[column].to_numpy(np.float32), table[0].to_numpy())


class CellFiles:
    """Gathers files of one cell each into a matrix. A gene that a file does not list is a zero there."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._genes: dict[str, int] = {}
        self._entries: list[tuple[np.ndarray, np.ndarray]] = []
        self._references: dict[str, int] = {}
        """For each file that lists zeros too, and so its whole reference: how many genes."""

    def add(self, name: str, counts: pd.Series) -> None:
        places = _numbered(counts.index.to_series(), self._genes)
        detected = counts.to_numpy() != 0
        self.names.append(name)
        self._entries.append((counts.to_numpy()[detected], places[detected]))
        if not detected.all():
            self._references[name] = len(np.unique(places))

    def matrix(self, cell_names: Mapping[str, str]) -> AnnData:
        if lacking := [name for name, size in self._references.items() if size < len(self._genes)]:
            raise NoCountMatrix(
                f"{lacking[0]} lists {self._references[lacking[0]]} of the {len(self._genes)} genes that the files of "
                "single cells list in all, so their references differ. Choose those of one reference with --files."
            )
        values, places = map(np.concatenate, zip(*self._entries, strict=True))
        starts = np.cumsum([0, *(len(own) for own, _ in self._entries)])
        matrix = sparse.csr_matrix((values, places, starts), shape=(len(self.names), len(self._genes)))
        obs = pd.DataFrame(index=[cell_names[name] for name in self.names])
        return AnnData(matrix, obs, pd.DataFrame(index=list(self._genes)))
