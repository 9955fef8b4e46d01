"""`scsweep export`: a copy of a dataset's file with embeddings in it, or a table of them."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem, write_elem

from scsweep.analysis.summary import SweepSummary
from scsweep.cohort.readers.h5ad import naming_failures, read_obs
from scsweep.errors import UsageError
from scsweep.util.atomic import replacing
from scsweep.util.spreadsheets import as_text

from .in_anndata import KEPT, PROVENANCE, Embeddings, embeddings_for, entries_to_write, put_in


class Exported(NamedTuple):
    names: list[str]
    """The keys of `obsm`, or the methods of a table."""
    n_cells: int
    n_dropped: int


def export_embeddings(
    sweep: SweepSummary,
    target: Path,
    methods: Sequence[str] | None,
    *,
    dataset: str | None,
    seed: int | None,
    prefix: str,
    data: Path | None,
) -> Exported:
    """`data` is the dataset's h5ad file, if not the one that the sweep read."""
    suffix = target.suffix.lower()
    if suffix not in (".h5ad", ".csv"):
        raise UsageError(f"{target} must end in .h5ad or .csv.")
    if target.exists(follow_symlinks=False):
        raise UsageError(f"{target} exists, and export overwrites nothing. Give another name, or delete it.")
    if not target.parent.is_dir():
        raise UsageError(f"There is no folder {target.parent}. Create it first.")
    dataset = sweep._dataset_or_only(dataset)
    source = data or Path(sweep.manifest.datasets[dataset].path)
    if not source.is_file():
        raise UsageError(f"File not found: {source}. Name the dataset's h5ad file with --data.")

    embeddings = embeddings_for(sweep, source, methods, dataset, seed)
    with replacing(target) as partial:
        if suffix == ".csv":
            names = _write_table(source, partial, embeddings)
        else:
            names = _write_h5ad(source, partial, embeddings, prefix)
    return Exported(names, len(embeddings.kept), int((~embeddings.kept).sum()))


def _write_h5ad(source: Path, target: Path, embeddings: Embeddings, prefix: str) -> list[str]:
    """The file is copied and added to, so that it need not fit in memory and nothing else in it changes."""
    if not _can_be_added_to(source):
        with naming_failures(source.name):
            adata = anndata.read_h5ad(source)
        keys = put_in(adata, embeddings, prefix)
        try:
            adata.write_h5ad(target, convert_strings_to_categoricals=False)
        except ValueError:  # It has names that only anndata's newest layout allows.
            adata.write_h5ad(target, convert_strings_to_categoricals=False, compat="0.14")
        return keys
    shutil.copyfile(source, target)
    with h5py.File(target, "r+") as file:
        for name in ("obsm", "uns"):
            if name not in file:
                write_elem(file, name, {})
        written = read_elem(file["uns"][PROVENANCE]) if PROVENANCE in file["uns"] else {}
        arrays, provenance = entries_to_write(embeddings, prefix, file["obsm"], written)
        for key, array in arrays.items():
            write_elem(file["obsm"], key, array)
        write_elem(file["uns"], PROVENANCE, provenance)
        obs = file["obs"]
        write_elem(obs, KEPT, embeddings.kept)
        columns = [*map(str, np.atleast_1d(obs.attrs.get("column-order", []))), KEPT]
        obs.attrs["column-order"] = list(dict.fromkeys(columns))
    return list(arrays)


def _can_be_added_to(path: Path) -> bool:
    """Whether those parts have the usual layout, and are not links, through which a copy would write to other files."""
    usual_versions = {"obs": "0.2.0", "obsm": "0.1.0", "uns": "0.1.0"}
    with h5py.File(path, "r") as file:
        return all(
            isinstance(file.get(name, getlink=True), h5py.HardLink)
            and file[name].attrs.get("encoding-version") == version
            for name, version in usual_versions.items()
            if name in file
        )


def _write_table(source: Path, target: Path, embeddings: Embeddings) -> list[str]:
    cells = [as_text(str(name)) for name in read_obs(source).index]
    # R's spelling of a logical value.
    parts = [pd.DataFrame({"cell": cells, KEPT: ["TRUE" if kept else "FALSE" for kept in embeddings.kept]})]
    for method, array in embeddings.arrays.items():
        columns = [as_text(f"{method}_{number + 1}") for number in range(array.shape[1])]
        parts.append(pd.DataFrame(array, columns=columns, copy=False))
    pd.concat(parts, axis=1).to_csv(target, index=False, na_rep="NA", lineterminator="\n")
    return list(embeddings.arrays)
