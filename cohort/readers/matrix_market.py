"""MatrixMarket files, with their lists of barcodes and features."""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import io, sparse

from scsweep.cohort import features
from scsweep.cohort.counts import NoCountMatrix
from scsweep.errors import DatasetError
from scsweep.util import delimited

from .tenx import on_cells

_HEADER_WORD = re.compile(
    r"(?i)x|v1|0|bc_wells|index|(?:cell|barcode|gene|feature|peak|chr|chrom|id|name|ensembl|symbol)[a-z_. ]*|"
)
_WIDEST_LIST = 500
_WIDEST_PLAIN_LIST = 6
_STATE_SUFFIXES = (("", "-U", "-A"), ("-S", "-U", "-A"), ("", "-U"), ("-S", "-U"), ("", "-I"))


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError, EOFError, OSError, zlib.error) as error:
        raise DatasetError(f"{path.name} is truncated or damaged ({error}). Copy or download it again.") from None


def matrix_shape(path: Path) -> tuple[int, int]:
    with _naming_damage(path):
        rows, columns, entries, *_ = io.mminfo(path)
        # An entry takes four characters, and gzip shrinks text a thousandfold at most.
        if entries > path.stat().st_size * (260 if path.suffix == ".gz" else 1):
            raise ValueError(f"it cannot hold the {entries} values that it announces")
    return rows, columns


def read_list(path: Path, sizes: tuple[int, ...]) -> pd.DataFrame | None:
    """A barcodes or features file, if it has as many rows as one of `sizes`. Without a header, columns are numbered."""
    try:
        head = [line for _, line in delimited.first_lines(path)]
        separator, width = delimited.sniff(head[-10:], "\t;, ")
        if width > _WIDEST_LIST or (width > _WIDEST_PLAIN_LIST and _heads_counts(delimited.fields(head[0], separator))):
            return None
        lines = [line for _, line in delimited.lines(path) if not line.startswith("#")]
    except delimited.NotATable:
        return None
    rows = [delimited.fields(line, separator) if '"' in line or width > 1 else [line.strip()] for line in lines]
    header = rows.pop(0) if len(rows) - 1 in sizes and _is_header(rows, sizes) else []
    if len(rows) not in sizes:
        return None
    table = pd.DataFrame(rows, dtype=object).fillna("")
    if header and len(header) <= table.shape[1]:
        table.columns = [""] * (table.shape[1] - len(header)) + header
    numbered = all(len(row) > 1 and row[0] in (str(i), str(i + 1)) for i, row in enumerate(rows))  # By R or pandas.
    return table.iloc[:, 1:] if numbered else table


def _heads_counts(titles: list[str]) -> bool:
    return features.look_like_cells(titles) or features.look_like_features(titles)


def _is_header(rows: list[list[str]], sizes: tuple[int, ...]) -> bool:
    first = rows[0]
    if _HEADER_WORD.fullmatch(first[0]) or len(first) < len(rows[-1]):
        return True
    return len(rows) not in sizes and any(re.search(r"(?i)barcode|cell_?(?:id|type)|symbol", name) for name in first)


def choose_list(
    matrix: str, kind: str, choices: Sequence[Sequence[str]], files: Mapping[str, Path]
) -> tuple[pd.DataFrame, list[str]]:
    """The likeliest list that fits the matrix, and the files that it comes from."""
    shape = matrix_shape(files[matrix])
    for group in choices:
        fitting = {name: table for name in group if (table := read_list(files[name], shape)) is not None}
        tables = list(fitting.values())
        if not tables:
            continue
        if all(table.equals(tables[0]) for table in tables):
            return tables[0], list(fitting)[:1]
        if (joined := _ids_with_symbols(tables)) is not None:
            return joined, list(fitting)
        cause = f"{', '.join(list(fitting)[:4])} all fit, and differ"
        break
    else:
        tried = ", ".join([name for group in choices for name in group][:4])
        cause = f"{tried} has another length" if tried else "there is none"
    # A square matrix that no list of features fits is a graph of the cells.
    fault = NoCountMatrix if shape[0] == shape[1] and kind == "features" else DatasetError
    raise fault(
        f"{matrix} is {shape[0]} × {shape[1]} and needs its {kind} file, but {cause}. Put the right one beside it, "
        f"named like the matrix but with '{kind}'."
    )


def _ids_with_symbols(tables: list[pd.DataFrame]) -> pd.DataFrame | None:
    if len(tables) != 2 or tables[0].shape != tables[1].shape or tables[0].shape[1] != 1:
        return None
    ids, symbols = sorted((table.iloc[:, 0] for table in tables), key=features.share_of_gene_ids, reverse=True)
    return pd.DataFrame({0: ids, 1: symbols}) if features.are_gene_ids(ids) else None


def with_gene_names(listed: pd.DataFrame, names_file: Path) -> pd.DataFrame | None:
    """kb keeps the genes' symbols in a second list."""
    names = read_list(names_file, (len(listed),))
    if names is None or listed.shape[1] != 1:
        return None
    return pd.DataFrame({0: listed.iloc[:, 0], 1: names.iloc[:, 0]})


def read_triplet(path: Path, barcodes: pd.DataFrame, listed: pd.DataFrame, if_square: str) -> tuple[AnnData, str]:
    """The matrix as cells × features, and its orientation."""
    shape = matrix_shape(path)
    fitting = {"genes-in-rows": (len(listed), len(barcodes)), "cells-in-rows": (len(barcodes), len(listed))}
    orientations = [orientation for orientation, wanted in fitting.items() if wanted == shape]
    if not orientations:
        raise DatasetError(
            f"{path.name} is {shape[0]} × {shape[1]}, for {len(listed)} features and {len(barcodes)} barcodes. "
            "Put the right lists beside it."
        )
    orientation = orientations[0] if len(orientations) == 1 else if_square
    with _naming_damage(path):
        matrix = io.mmread(path, spmatrix=True)
    matrix = sparse.csr_matrix(matrix.T if orientation == "genes-in-rows" else matrix)
    return AnnData(matrix, _cells(barcodes), _features(listed)), orientation


def _named_columns(table: pd.DataFrame) -> pd.DataFrame:
    has_name = [isinstance(name, str) and name != "" for name in table.columns]
    return table.loc[:, np.array(has_name, bool) & ~table.columns.duplicated()]


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    described = _named_columns(table.iloc[:, 1:])
    return described.mask(described.isin(["", "NA"])).set_axis(table.iloc[:, 0].to_numpy())


def _features(table: pd.DataFrame) -> pd.DataFrame:
    columns = [table.iloc[:, position] for position in range(min(3, table.shape[1]))]
    if len(columns) == 3:
        regions = columns[0] + ":" + columns[1] + "-" + columns[2]
        if all(map(features.peak_coordinates, regions[:10])):  # BED: a contig, a start and an end.
            return pd.DataFrame(index=regions.to_numpy())
    var = _named_columns(table).copy()
    if len(columns) == 1 or not _are_names(columns[1]):
        return var.set_axis(columns[0].to_numpy())
    ids, names = sorted(columns[:2], key=features.share_of_gene_ids, reverse=True)
    var["gene_ids"] = ids
    if len(columns) == 3 and "feature_types" not in var and features.are_feature_types(columns[2]):
        var["feature_types"] = columns[2]
    return var.set_axis(names.where(names != "", ids).to_numpy())


def _are_names(column: pd.Series) -> bool:
    """Rather than numbers, or a few kinds."""
    return column.nunique() > len(column) / 2 and pd.to_numeric(column, errors="coerce").isna().any()


def sum_splicing_states(data: AnnData) -> AnnData | None:
    """alevin-fry's USA mode lists each gene three times: spliced, unspliced (-U) and ambiguous (-A). -I is introns."""
    for suffixes in _STATE_SUFFIXES:
        genes = data.var_names[: data.n_vars // len(suffixes)].str.removesuffix(suffixes[0])
        if list(data.var_names) == [gene + suffix for suffix in suffixes for gene in genes]:
            adding = sparse.vstack([sparse.identity(len(genes), data.X.dtype)] * len(suffixes), "csr")
            return AnnData(data.X @ adding, data.obs, data.var.iloc[: len(genes)].set_axis(genes))
    return None


def added_up(parts: Sequence[AnnData], name: str) -> AnnData:
    """Matrices that each hold some of a sample's molecules. They may list different cells."""
    if not all(part.var_names.equals(parts[0].var_names) for part in parts):
        raise DatasetError(f"{name} and the matrices to be added to it list different genes. Choose one with --files.")
    obs = pd.concat(part.obs for part in parts)
    obs = obs[~obs.index.duplicated()]
    return AnnData(sum(on_cells(part, obs.index) for part in parts), obs, parts[0].var)
