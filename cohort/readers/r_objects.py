"""Seurat objects (versions 3 to 5), SingleCellExperiments, and R's matrices and data frames of counts."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from scsweep.cohort import features
from scsweep.cohort.counts import NoCountMatrix
from scsweep.errors import DatasetError

from .h5ad import R_MISSING_INTEGER, Parts, categorical
from .r_files import Logical, RValue, read_r_file
from .reading import Reading

# Assays that are computed from another, or that measure something else.
_OTHER_ASSAY = re.compile(
    r"(?i)(?<![a-z])(?:sct|integrated|mnn|alra|magic(?:_rna)?|(?:gene[_.]?)?activit(?:y|ies)|chromvar|predictions?"
    r"|adt|cite|prot(?:eins?)?|antibody|abseq|hto|cmo|guides?|crispr|gdo|(?:un)?spliced|ambiguous|sketch)(?![a-z])"
)


def read_r_objects(path: Path, scratch: Path, layer: str | None, orientation: str | None) -> Iterator[Reading]:
    """The file's object, or each one of a list or a workspace."""
    top = read_r_file(path, scratch)
    is_collection = isinstance(top.value, list | dict) and not _is_frame(top)
    objects = top.items() if is_collection else {"": top}
    readings = []
    for member, value in objects.items():
        name = f"{path.name}${member}" if member else path.name
        own_name = member if len(objects) > 1 else ""
        if _is_seurat(value):
            readings += _seurat(name, own_name, value, layer)
        elif _is_experiment(value):
            readings.append(_experiment(name, own_name, value))
        elif (parts := _bare_matrix(name, value, orientation)) is not None:
            readings.append(Reading(parts, "R matrix", member=own_name))
    if not readings:
        found = ", ".join(top.classes) or "list or vector"
        advice = "Update it with UpdateSeuratObject" if found == "seurat" else "Save one of those with saveRDS"
        raise NoCountMatrix(
            f"{path.name} holds an R {found}, but no Seurat object of version 3 to 5, SingleCellExperiment, or matrix "
            f"with the names of its cells and genes. {advice}."
        )
    yield from readings


def _is_frame(value: RValue) -> bool:
    return "data.frame" in value.classes


def _is_seurat(value: RValue) -> bool:
    return value["active.assay"].value is not None and value["assays"].value is not None


def _is_experiment(value: RValue) -> bool:
    return bool(value["colData"].classes and value["assays"].classes)


def _column(value: RValue) -> Any:
    """A vector as a pandas column, with R's missing values missing. None for anything else, such as a list."""
    if "Rle" in value.classes:
        runs = _column(value["values"])
        return runs.take(np.repeat(np.arange(len(runs)), value["lengths"].value))
    values = value.value
    if not isinstance(values, np.ndarray) or (value["dim"].value is not None and len(value["dim"].value) > 1):
        return None
    if values.dtype.kind != "i":
        return np.array(values)
    missing = np.asarray(values == R_MISSING_INTEGER)
    if "factor" in value.classes:
        return categorical(np.where(missing, 0, values) - 1, value["levels"].value)
    if isinstance(values, Logical):
        return pd.arrays.BooleanArray(np.asarray(values != 0), missing)
    return pd.arrays.IntegerArray(np.array(values), missing)


def _frame(columns: RValue, names: list[str]) -> pd.DataFrame:
    plain = {title: _column(column) for title, column in columns.items().items()}
    fitting = {title: column for title, column in plain.items() if column is not None and len(column) == len(names)}
    return pd.DataFrame(fitting, index=pd.Index(names, dtype=object))


def _dimension_names(matrix: RValue) -> tuple[list[str], list[str]]:
    names = matrix["Dimnames"].elements() or matrix["dimnames"].elements()
    return (names[0].texts(), names[1].texts()) if len(names) == 2 else ([], [])


def _transposed(matrix: RValue) -> Any:
    """R has the cells in columns and stores by column, so this copies nothing. None for another kind of matrix."""
    if isinstance(matrix.value, np.ndarray) and len(matrix["dim"].texts()) == 2:
        return np.asarray(matrix.value).reshape(tuple(matrix["dim"].value[::-1]))
    storage = re.fullmatch(r"[dln]g([CRTe])Matrix|Graph", "".join(matrix.classes[:1]))
    if storage is None:
        return None
    shape = tuple(map(int, matrix["Dim"].value[::-1]))
    rows, columns, starts, values = (matrix[slot].value for slot in "ijpx")
    if storage[1] == "e":
        return np.asarray(values).reshape(shape)
    if values is None:  # A pattern matrix, whose entries are all 1.
        values = np.ones(len(columns if rows is None else rows), np.float32)
    values = np.asarray(values)
    if storage[1] == "T":
        return sparse.csr_matrix((values, (columns, rows)), shape)
    if storage[1] == "R":
        return sparse.csc_matrix((values, columns, starts), shape)
    return sparse.csr_matrix((values, rows, starts), shape)


def _required_matrix(name: str, matrix: RValue) -> Any:
    found = _transposed(matrix)
    if found is None:
        raise DatasetError(
            f"{name} keeps its counts as a {', '.join(matrix.classes) or 'list'}, whose values may be in other files. "
            "In R, replace them with as(counts, 'dgCMatrix'), and save it again."
        )
    return found


def _bare_matrix(name: str, value: RValue, orientation: str | None) -> Parts | None:
    if _is_frame(value):
        columns = value.items()
        down = value["row.names"].texts()
        across = list(columns)
        vectors = [column.value for column in columns.values() if not column.classes]
        numeric = [vector for vector in vectors if isinstance(vector, np.ndarray) and vector.dtype.kind in "if"]
        if not numeric or len(numeric) < len(columns):
            return None
        matrix = sparse.vstack([sparse.csr_matrix(np.asarray(vector)[None]) for vector in numeric], "csr")
    else:
        down, across = _dimension_names(value)
        matrix = _transposed(value)
    if matrix is None or matrix.shape != (len(across), len(down)):
        return None
    cells_in_rows = features.look_like_features(across) or features.look_like_cells(down)
    if orientation == "cells-in-rows" or (orientation is None and cells_in_rows):
        return Parts(name, {"X": matrix.T, "obs": pd.DataFrame(index=down), "var": pd.DataFrame(index=across)})
    return Parts(name, {"X": matrix, "obs": pd.DataFrame(index=across), "var": pd.DataFrame(index=down)})


def _experiment(name: str, member: str, experiment: RValue) -> Reading:
    stored = experiment["assays"]
    # Before Bioconductor 3.10 the assays were a field of a reference class.
    assays = stored["data"] if stored["data"].classes else stored[".xData"].items()["data"]
    layers = {title: _transposed(assay) for title, assay in assays["listData"].items().items()}
    if not layers:
        raise NoCountMatrix(f"{name} has no assay. Save it with its counts.")
    main = "counts" if "counts" in layers else next(iter(layers))
    main_assay = assays["listData"].items()[main]
    n_cells, n_features = _required_matrix(name, main_assay).shape
    row_names, column_names = _dimension_names(main_assay)

    ranges = experiment["rowRanges"]
    places = (experiment["NAMES"], ranges["partitioning"]["NAMES"], ranges["ranges"]["NAMES"])
    genes = next((place.texts() for place in places if isinstance(place.value, np.ndarray)), row_names)
    cells = experiment["colData"]["rownames"].texts() or column_names
    described = ranges["elementMetadata"] if ranges.classes else experiment["elementMetadata"]
    var = _frame(described["listData"], genes or list(map(str, range(n_features))))
    obs = _frame(experiment["colData"]["listData"], cells or list(map(str, range(n_cells))))

    internal = experiment["int_colData"]["listData"].items()
    reductions = internal.get("reducedDims", experiment["reducedDims"])["listData"].items()
    embeddings = {f"X_{title.lower()}": _transposed(reduction) for title, reduction in reductions.items()}
    layers = {title: layer for title, layer in layers.items() if layer is not None}
    parts = {"obs": obs, "var": var, "layers": layers, **{f"layers/{title}": layer for title, layer in layers.items()}}
    parts["obsm"] = {title: z.T for title, z in embeddings.items() if z is not None}
    others = internal["altExps"]["listData"].items() if "altExps" in internal else {}
    notes = [f"left out the alternative experiment '{title}'" for title in others]
    return Reading(Parts(name, parts), "SingleCellExperiment", "genes-in-rows", notes, member)


def _seurat(name: str, member: str, seurat: RValue, wanted: str | None) -> list[Reading]:
    cells = _frame(seurat["meta.data"], seurat["meta.data"]["row.names"].texts())
    identities = _column(seurat["active.ident"])
    if identities is not None and "ident" not in cells:
        cells["ident"] = pd.Series(identities, seurat["active.ident"]["names"].texts() or cells.index)
    embeddings = {}
    for title, reduction in seurat["reductions"].items().items():
        stored = reduction["cell.embeddings"]
        embeddings[f"X_{title}"] = pd.DataFrame(_transposed(stored).T, index=_dimension_names(stored)[0])

    assays = seurat["assays"].items()
    chosen = _choose_assays(name, assays, wanted)
    notes = [f"read the assay {' and '.join(map(repr, chosen))}"]
    if others := [title for title in assays if title not in chosen]:
        notes[0] += f", and left out {', '.join(others)}; --layer chooses an assay"
    readings = []
    for title in chosen:
        matrix, names, var = _assay_counts(f"{name}, assay {title}", assays[title], cells.index)
        parts = {"X": matrix, "obs": cells.loc[names], "var": var, "obsm": embeddings}
        readings.append(Reading(Parts(name, parts), "Seurat", "genes-in-rows", notes, member, layer_applied=True))
    return readings


def _assay_features(assay: RValue) -> list[str]:
    slots = ("features", "counts", "data")
    return next((names for slot in slots if (names := _dimension_names(assay[slot])[0])), [])


def _choose_assays(name: str, assays: dict[str, RValue], wanted: str | None) -> list[str]:
    """One of genes and one of peaks, at most."""
    if wanted in assays:
        return [wanted]
    if wanted not in (None, "counts"):
        raise DatasetError(f"{name} has no assay '{wanted}'. Give --layer one of: {', '.join(assays)}.")
    by_modality: dict[str, list[str]] = {}
    for title, assay in assays.items():
        if "SCTAssay" not in assay.classes and not _OTHER_ASSAY.search(title):
            for modality in features.modalities(pd.DataFrame(index=_assay_features(assay))):
                by_modality.setdefault(modality, []).append(title)
    if not by_modality:
        raise NoCountMatrix(
            f"{name} has only the assays {', '.join(assays)}, which hold no raw counts of genes or peaks. "
            "Save it with its RNA assay."
        )
    chosen = []
    for titles in by_modality.values():
        usual = [title for title in titles if title.upper() in ("RNA", "ATAC")] or titles
        if len(usual) > 1:
            raise DatasetError(f"{name} has counts in the assays {' and '.join(usual)}. Choose one with --layer.")
        chosen.append(usual[0])
    return list(dict.fromkeys(chosen))


def _assay_counts(name: str, assay: RValue, cells: pd.Index) -> tuple[Any, list[str], pd.DataFrame]:
    """The matrix, its cells and its features. Without counts, `data` is tried, since converters put them there."""
    if assay["layers"].value is not None:
        return _layered_counts(name, assay, cells)
    slot = "counts" if _dimension_names(assay["counts"])[0] else "data"
    genes, names = _dimension_names(assay[slot])
    described = assay["meta.features"]
    var = _frame(described, genes) if described["row.names"].texts() == genes else pd.DataFrame(index=genes)
    return _required_matrix(name, assay[slot]), names, var


def _members(table: RValue) -> dict[str, np.ndarray]:
    """Seurat 5's map from each layer to the positions of its cells or features."""
    return dict(zip(_dimension_names(table)[1], map(np.flatnonzero, _transposed(table)), strict=True))


def _layered_counts(name: str, assay: RValue, cells: pd.Index) -> tuple[Any, list[str], pd.DataFrame]:
    """Seurat 5 may split the counts by sample. They are joined as JoinLayers does, with zeros for absent genes."""
    layers = assay["layers"].items()
    titles: list[str] = []
    for kind in ("counts", "data"):
        titles = titles or [title for title in layers if title == kind]
        titles = titles or [title for title in layers if title.startswith(f"{kind}.")]
    if not titles:
        raise NoCountMatrix(f"{name} has no counts among its layers ({', '.join(layers)}). Save it with its counts.")
    genes = _dimension_names(assay["features"])[0]
    var = _frame(assay["meta.data"], genes)
    all_names = pd.Index(_dimension_names(assay["cells"])[0])
    own_cells = _members(assay["cells"])
    own_genes = _members(assay["features"])
    names = all_names[np.concatenate([own_cells[title] for title in titles])]
    if len(titles) == 1:
        return _required_matrix(name, layers[titles[0]]), list(names), var.iloc[own_genes[titles[0]]]
    if not names.is_unique:
        raise DatasetError(f"{name} has the same cells in {' and '.join(titles)}. In R, keep one of these layers.")
    blocks = []
    for title in titles:
        block = sparse.csr_matrix(_required_matrix(name, layers[title]))
        placed = (block.data, own_genes[title].astype(np.int32)[block.indices], block.indptr)
        blocks.append(sparse.csr_matrix(placed, (block.shape[0], len(genes))))
    order = np.argsort(cells.get_indexer(names))
    return sparse.vstack(blocks, "csr")[order], list(names[order]), var
