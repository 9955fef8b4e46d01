"""10x Genomics' matrices: HDF5 of version 2 or 3, and MatrixMarket with its two lists."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import io, sparse

from scsweep.errors import DatasetError
from scsweep.util import delimited

_HEADER_WORD = re.compile(r"(?i)x|v1|0|(?:cell|barcode|gene|feature|peak|chr|chrom|id|name|ensembl|symbol)[a-z_. ]*|")


def is_tenx(file: h5py.File) -> bool:
    return any(isinstance(group, h5py.Group) and "barcodes" in group and "indptr" in group for group in file.values())


def read_tenx_h5(file: h5py.File) -> AnnData:
    """Version 2 has a group for each genome. Their genes are put side by side, named GENOME_GENE."""
    groups = {name: group for name, group in file.items() if isinstance(group, h5py.Group) and "barcodes" in group}
    barcodes = {name: pd.Index(group["barcodes"].asstr()[:]) for name, group in groups.items()}
    cells = pd.Index(np.concatenate(list(barcodes.values())))
    cells, blocks, frames = cells.unique() if len(groups) > 1 else cells, [], []
    for genome, group in groups.items():
        parts = tuple(group[name][:] for name in ("data", "indices", "indptr"))
        matrix = sparse.csr_matrix(parts, shape=tuple(group["shape"][:][::-1]))
        matrix.check_format()
        places = {"gene_ids": "genes", "name": "gene_names"}
        if "features" in group:
            places = {"gene_ids": "features/id", "name": "features/name", "feature_types": "features/feature_type"}
        var = pd.DataFrame({column: group[place].asstr()[:] for column, place in places.items()})
        if len(groups) > 1:
            var["name"], rows = f"{genome}_" + var["name"], cells.get_indexer(barcodes[genome])
            matrix = (
                sparse.csr_matrix((np.ones(len(rows), int), (rows, range(len(rows)))), (len(cells), len(rows))) @ matrix
            )
        blocks.append(matrix)
        frames.append(var.set_index("name").rename_axis(None))
    return AnnData(sparse.hstack(blocks, "csr"), pd.DataFrame(index=cells), pd.concat(frames))


@contextmanager
def _matrix_market(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError, EOFError, OSError, zlib.error) as error:
        raise DatasetError(f"{path.name} is truncated or damaged ({error}). Copy or download it again.") from None


def matrix_shape(path: Path) -> tuple[int, int]:
    with _matrix_market(path):
        rows, columns, entries, *_ = io.mminfo(path)
        # An entry takes four characters, and gzip shrinks text a thousandfold at most.
        if entries > path.stat().st_size * (260 if path.suffix == ".gz" else 1):
            raise ValueError(f"it cannot hold the {entries} values that it announces")
    return rows, columns


def read_list(path: Path, sizes: tuple[int, ...]) -> list[list[str]] | None:
    """The rows of a barcodes or features file without any header, if there are as many as one of `sizes`."""
    found = [line for _, line in delimited.lines(path) if not line.startswith("#")]
    separator = delimited.sniff(found[-10:], "\t;, ").separator
    rows = [delimited.fields(line, separator) for line in found]
    if len(rows) - 1 in sizes and (_HEADER_WORD.fullmatch(rows[0][0]) or len(rows[0]) < len(rows[-1])):
        rows = rows[1:]
    if len(rows) not in sizes:
        return None
    numbered = all(len(row) > 1 and row[0] in (str(i), str(i + 1)) for i, row in enumerate(rows))  # By R or pandas.
    return [row[1:] for row in rows] if numbered else rows


def read_triplet(path: Path, barcodes: list[list[str]], listed: list[list[str]]) -> tuple[AnnData, str]:
    """The matrix as cells × features, and its orientation."""
    shape = matrix_shape(path)
    if (len(listed), len(barcodes)) not in (shape, shape[::-1]):
        raise DatasetError(
            f"{path.name} is {shape[0]} × {shape[1]}, for {len(listed)} features and {len(barcodes)} barcodes."
        )
    with _matrix_market(path):
        matrix = io.mmread(path)
    genes_in_rows = shape == (len(listed), len(barcodes))
    matrix, table = sparse.csr_matrix(matrix.T if genes_in_rows else matrix), pd.DataFrame(listed).fillna("")
    if table.shape[1] >= 3 and table[1].str.isdigit().all() and table[2].str.isdigit().all():
        var = pd.DataFrame(index=table[0] + ":" + table[1] + "-" + table[2])
    elif table.shape[1] == 1:
        var = pd.DataFrame(index=table[0])
    else:
        var = table.iloc[:, :3].rename(columns={0: "gene_ids", 2: "feature_types"}).set_index(1)
    cells = pd.DataFrame(index=[row[0] for row in barcodes])
    return AnnData(matrix, cells, var.rename_axis(None)), "genes-in-rows" if genes_in_rows else "cells-in-rows"
