"""From a file, folder or archive to its samples, each as counts of one modality."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData
from scipy import sparse

from scsweep.cohort import features
from scsweep.cohort.dataset import Dataset
from scsweep.errors import DatasetError
from scsweep.util.archives import ARCHIVE, GZIPPED_HDF5, Unpacker, unpacked_at

from . import discovery, tenx
from .count_table import read_dense
from .h5ad import Parts, find_counts, hdf5, read_embeddings, read_obs

_EMPTY_BELOW = 100
_LOOM_CELLS = ("CellID", "Cell_id", "cell_id", "obs_names", "cell_names", "Barcode")
_LOOM_GENES = ("Gene", "gene_name", "gene_names", "var_names", "Accession")


@dataclass
class Sample:
    name: str
    modality: str
    data: AnnData
    facts: dict[str, Any] = field(default_factory=dict)
    """How it was read, and what was dropped."""


def is_zarr(path: Path) -> bool:
    return (path / ".zgroup").is_file() or (path / "zarr.json").is_file()


def files_under(folder: Path, prefix: str = "") -> dict[str, Path]:
    """By their paths within `folder`. A zarr store counts as one file."""
    if is_zarr(folder):
        return {f"{prefix.rstrip('/').removesuffix('.zarr') or 'data'}.zarr": folder}
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if not path.name.startswith("."):
            found |= files_under(path, f"{prefix}{path.name}/") if path.is_dir() else {prefix + path.name: path}
    return found


def source_files(path: Path) -> dict[str, Path]:
    """All that reading `path` may look at."""
    if path.is_dir():
        return files_under(path)
    beside = path.parent.iterdir() if discovery.role(path.name) == "matrix" else ()
    return {file.name: file for file in beside if discovery.role(file.name) in ("barcodes", "features")} | {
        path.name: path
    }


def read_samples(files: dict[str, Path], dataset: Dataset, scratch: Path) -> list[Sample]:
    # A single file is read whatever its name suggests.
    chosen = list(files) if len(files) == 1 else discovery.worth_reading(files, dataset.files)
    if packed := [name for name in chosen if ARCHIVE.search(name) or GZIPPED_HDF5.search(name)]:
        for name in packed:
            target = unpacked_at(scratch / name) if len(files) > 1 else scratch
            Unpacker(files[name], scratch).unpack(files[name], target)
        files = {name: files[name] for name in chosen if name not in packed} | files_under(scratch)
        chosen = discovery.worth_reading(files, dataset.files)
    matrices = [name for name in chosen if discovery.role(name) not in ("barcodes", "features") or len(files) == 1]
    if not matrices:
        wanted = f" that matches '{dataset.files}'" if dataset.files else ""
        raise DatasetError(
            f"{dataset.id} holds no count matrix{wanted}. Its files: {', '.join(list(files)[:6]) or 'none'}."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of repeated names, which joining settles.
        return [sample for name in matrices for sample in _named_on_failure(name, files, dataset)]


def _named_on_failure(name: str, files: dict[str, Path], dataset: Dataset) -> list[Sample]:
    try:
        return [s for parts, facts in _opened(name, files, dataset) for s in _by_modality(name, parts, facts, dataset)]
    except DatasetError:
        raise
    except (ValueError, KeyError, TypeError, OSError, RuntimeError, MemoryError) as error:
        raise DatasetError(
            f"{files[name].name} cannot be read ({type(error).__name__}: {error}). Is it damaged?"
        ) from None


def _opened(name: str, files: dict[str, Path], dataset: Dataset) -> Iterator[tuple[Parts, dict[str, str]]]:
    path = files[name]
    if path.is_dir():
        # The consolidated index lists every array, also those of types that this zarr does not know.
        yield Parts(dataset.id, zarr.open_group(path, mode="r", use_consolidated=False)), {"format": "zarr"}
    elif re.search(r"(?i)\.(?:h5ad|h5mu|h5|hdf5|loom)$", name):
        with hdf5(path) as file:
            yield from _in_hdf5(path.name, file)
    elif re.search(r"(?i)\.mtx(?:\.gz)?$", name):
        data, orientation = tenx.read_triplet(path, *(_partner(name, files, kind) for kind in ("barcodes", "features")))
        yield Parts.of(data, path.name), {"format": "mtx", "orientation": orientation}
    elif re.search(r"(?i)\.(?:csv|tsv|txt|tab)(?:\.gz)?$", name):
        data, orientation = read_dense(path, dataset.orientation)
        yield Parts.of(data, path.name), {"format": "table", "orientation": orientation}
    else:
        raise DatasetError(
            f"{path.name} is of no format that scsweep reads. Save its counts as h5ad, 10x, loom or CSV."
        )


def _in_hdf5(name: str, file: h5py.File) -> Iterator[tuple[Parts, dict[str, str]]]:
    if "mod" in file:
        shared = read_obs(Parts(name, file))
        for part, group in file["mod"].items():
            if not re.fullmatch(r"(?i)prot(?:ein)?s?|adt|cite|hto|airr|[tb]cr|guides?|gdo", part):
                own = read_obs(Parts(name, group))
                extra = shared[[column for column in shared if ":" not in column and column not in own]]
                obs = own.join(extra) if own.index.is_unique and extra.index.is_unique else own
                paths = [
                    *group,
                    *(f"{parent}/{child}" for parent in ("layers", "raw") for child in group.get(parent, ())),
                ]
                yield Parts(f"{name}/{part}", {path: group[path] for path in paths} | {"obs": obs}), {"format": "h5mu"}
    elif "obs" in file and "var" in file:
        yield Parts(name, file), {"format": "h5ad"}
    elif "row_attrs" in file:
        yield Parts.of(_loom(file), name), {"format": "loom", "orientation": "genes-in-rows"}
    elif tenx.is_tenx(file):
        yield Parts.of(tenx.read_tenx_h5(file), name), {"format": "10x h5", "orientation": "genes-in-rows"}
    else:
        raise DatasetError(
            f"{name} is HDF5, but not h5ad, h5mu, loom or a 10x matrix. Save its counts as one of those."
        )


def _loom(file: h5py.File) -> AnnData:
    def frame(group: h5py.Group, names: tuple[str, ...], length: int) -> pd.DataFrame:
        plain = {key: values for key, values in group.items() if values.ndim == 1}
        table = pd.DataFrame(
            {key: v.asstr()[:] if v.dtype.kind in "SO" else v[:] for key, v in plain.items()}, range(length)
        )
        index = next((table.pop(name) for name in names if name in table), table.index)
        return table.set_axis(pd.Index(index).astype(str).rename(None))

    def transposed(stored: h5py.Dataset) -> sparse.csr_matrix:
        starts = range(0, stored.shape[1], 512)
        return sparse.vstack([sparse.csr_matrix(stored[:, start : start + 512].T) for start in starts], "csr")

    n_genes, n_cells = file["matrix"].shape
    layers = {name: transposed(layer) for name, layer in file.get("layers", {}).items()}
    obs, var = frame(file["col_attrs"], _LOOM_CELLS, n_cells), frame(file["row_attrs"], _LOOM_GENES, n_genes)
    return AnnData(transposed(file["matrix"]), obs, var, layers=layers)


def _partner(name: str, files: dict[str, Path], kind: str) -> list[list[str]]:
    """The matrix's own list of barcodes or features, or else the one that fits and that samples can share."""
    shape, candidates = tenx.matrix_shape(files[name]), [other for other in files if discovery.role(other) == kind]
    taken = {discovery.sample_name(other) for other in files if discovery.role(other) == "matrix"}
    own = [other for other in candidates if discovery.sample_name(other) == discovery.sample_name(name)]
    own = [other for other in own if Path(other).parent == Path(name).parent] or own
    spare = [other for other in candidates if discovery.sample_name(other) not in taken]
    if accession := re.match(r"GSM\d+", Path(name).name):
        own = own or [other for other in spare if Path(other).name.startswith(f"{accession[0]}_")]
    shared = [] if kind == "barcodes" and len(taken) > 1 else spare or candidates
    fitting = [rows for other in own or shared if (rows := tenx.read_list(files[other], shape))]
    if fitting and all(rows == fitting[0] for rows in fitting):
        return fitting[0]
    tried = ", ".join((own or shared)[:4])
    cause = f"{tried} all fit, and differ" if fitting else f"{tried} has another length" if tried else "there is none"
    raise DatasetError(
        f"{name} is {shape[0]} × {shape[1]} and needs its {kind} file, but {cause}. Put the right one beside it."
    )


def _by_modality(name: str, parts: Parts, facts: dict[str, Any], dataset: Dataset) -> Iterator[Sample]:
    matrix, var, location = find_counts(parts, dataset.layer, rounding=dataset.round_counts)
    obs, kinds = read_obs(parts), features.modality_of_each(var)
    if not (kinds != "").any():
        return
    obsm = {
        key: np.asarray(z)
        for key, z in read_embeddings(parts, None).items()
        if np.ndim(z) == 2 and not sparse.issparse(z)
    }
    for modality in sorted(set(kinds) - {""}):
        own = matrix if (kinds == modality).all() else matrix[:, kinds == modality]
        totals = own @ np.ones(own.shape[1])
        # Only in a matrix of all droplets do most barcodes hold next to nothing, beside some that hold much.
        all_droplets = len(totals) >= 1000 and np.median(totals) <= 10 and (totals >= 5 * _EMPTY_BELOW).sum() >= 20
        cells = totals >= (_EMPTY_BELOW if all_droplets else 0)
        dropped = {"empty_droplets": int((~cells).sum()), "other_features": int((kinds == "").sum())}
        stored = {key: z[cells] for key, z in obsm.items() if z.dtype.kind in "fiu"}
        data = AnnData(
            own if cells.all() else own[cells], obs[cells].copy(), var[kinds == modality].copy(), obsm=stored
        )
        yield Sample(discovery.sample_name(name), str(modality), data, {**facts, **dropped, "counts_from": location})
