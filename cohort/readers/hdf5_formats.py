"""Telling the formats that are stored in HDF5 apart, and reading h5mu and loom."""

import re
from collections.abc import Iterator

import h5py
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scsweep.cohort.counts import NoCountMatrix

from . import tenx
from .h5ad import Parts, read_obs
from .reading import Reading

_OTHER_MODALITY = re.compile(r"(?i)prot(?:ein)?s?|adt|cite|abseq|hto|airr|[tb]cr|guides?|gdo")
_LOOM_CELLS = ("CellID", "Cell_id", "cell_id", "obs_names", "cell_names", "Barcode")
_LOOM_GENES = ("Gene", "gene_name", "gene_names", "var_names", "Accession")
_LOOM_CELLS_PER_BLOCK = 512


def read_hdf5(name: str, file: h5py.File) -> Iterator[Reading]:
    if "mod" in file:
        yield from _h5mu(name, file)
    elif "obs" in file and "var" in file:
        yield Reading(Parts(name, file), "h5ad")
    elif "row_attrs" in file:
        yield Reading(Parts.of(_loom(file), name), "loom", "genes-in-rows")
    elif tenx.matrix_groups(file):
        yield Reading(Parts.of(tenx.read_tenx_h5(file), name), "10x h5", "genes-in-rows")
    else:
        raise NoCountMatrix(f"{name} is HDF5, but not h5ad, h5mu, loom or a 10x matrix. Give the file with the counts.")


def _h5mu(name: str, file: h5py.File) -> Iterator[Reading]:
    shared = read_obs(Parts(name, file))
    others = [part for part in file["mod"] if _OTHER_MODALITY.fullmatch(part)]
    notes = [f"left out the modality '{part}', which is neither genes nor peaks" for part in others]
    for part, group in file["mod"].items():
        if part in others:
            continue
        obs = read_obs(Parts(name, group))
        extra = shared[[column for column in shared if ":" not in column and column not in obs]]
        if obs.index.is_unique and extra.index.is_unique:
            obs = obs.join(extra)
        nested = [f"{parent}/{child}" for parent in ("layers", "raw") for child in group.get(parent, ())]
        parts = {path: group[path] for path in (*group, *nested)} | {"obs": obs}
        yield Reading(Parts(f"{name}/{part}", parts), "h5mu", notes=notes)


def _loom(file: h5py.File) -> AnnData:
    n_genes, n_cells = file["matrix"].shape
    obs = _loom_frame(file["col_attrs"], _LOOM_CELLS, n_cells)
    var = _loom_frame(file["row_attrs"], _LOOM_GENES, n_genes)
    layers = {name: _transposed(layer) for name, layer in file.get("layers", {}).items()}
    return AnnData(_transposed(file["matrix"]), obs, var, layers=layers)


def _loom_frame(group: h5py.Group, index_names: tuple[str, ...], length: int) -> pd.DataFrame:
    table = pd.DataFrame(index=range(length))
    for name, values in group.items():
        if values.ndim == 1:
            table[name] = values.asstr()[:] if values.dtype.kind in "SO" else values[:]
    index = next((table.pop(name) for name in index_names if name in table), table.index)
    return table.set_axis(pd.Index(index).astype(str).rename(None))


def _transposed(stored: h5py.Dataset) -> sparse.csr_matrix:
    starts = range(0, stored.shape[1], _LOOM_CELLS_PER_BLOCK)
    blocks = [sparse.csr_matrix(stored[:, start : start + _LOOM_CELLS_PER_BLOCK].T) for start in starts]
    return sparse.vstack(blocks, "csr")
