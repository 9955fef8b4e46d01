"""10x Genomics' HDF5 matrices, of version 2 or 3. CellBender and Xenium write them too."""

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

_FEATURES_V2 = {"gene_ids": "genes", "name": "gene_names"}
_FEATURES_V3 = {"gene_ids": "features/id", "name": "features/name", "feature_types": "features/feature_type"}


def matrix_groups(file: h5py.File) -> dict[str, h5py.Group]:
    """Version 2 has one for each genome."""
    groups = {name: group for name, group in file.items() if isinstance(group, h5py.Group)}
    return {name: group for name, group in groups.items() if "barcodes" in group and "indptr" in group}


def read_tenx_h5(file: h5py.File) -> AnnData:
    """The genes of several genomes are put side by side, named GENOME_GENE."""
    genomes = {name: _read_group(group) for name, group in matrix_groups(file).items()}
    if len(genomes) == 1:
        return next(iter(genomes.values()))
    cells = pd.Index(np.concatenate([data.obs_names for data in genomes.values()])).unique()
    matrix = sparse.hstack([on_cells(data, cells) for data in genomes.values()], "csr")
    var = pd.concat(data.var.set_axis(f"{genome}_" + data.var_names) for genome, data in genomes.items())
    return AnnData(matrix, pd.DataFrame(index=cells), var)


def on_cells(data: AnnData, cells: pd.Index) -> sparse.csr_matrix:
    """The matrix with a row for each of `cells`, which is empty for one that it lacks."""
    places = (cells.get_indexer(data.obs_names), np.arange(data.n_obs))
    return sparse.csr_matrix((np.ones(data.n_obs, data.X.dtype), places), (len(cells), data.n_obs)) @ data.X


def _read_group(group: h5py.Group) -> AnnData:
    # R's writers store indices and shapes as doubles.
    n_features, n_cells = group["shape"][:].astype(int)
    indices = group["indices"].astype(np.int32)[:]
    starts = group["indptr"].astype(np.int64)[:]
    matrix = sparse.csr_matrix((group["data"][:], indices, starts), shape=(n_cells, n_features))
    matrix.check_format()
    places = _FEATURES_V3 if "features" in group else _FEATURES_V2
    var = pd.DataFrame({column: _texts(group[place]) for column, place in places.items() if place in group})
    names = var.pop("name") if "name" in var else var["gene_ids"]
    return AnnData(matrix, pd.DataFrame(index=_texts(group["barcodes"])), var.set_axis(names.to_numpy()))


def _texts(stored: h5py.Dataset) -> np.ndarray:
    return stored.asstr("utf-8")[:] if stored.dtype.kind in "SO" else stored[:].astype(str)
