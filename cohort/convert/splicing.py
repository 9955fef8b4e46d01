"""Files that each hold some of one sample's molecules, such as its exons' and its introns' counts."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from anndata import AnnData

from scsweep.cohort.file_names import SPLICING_PART
from scsweep.cohort.readers.h5ad import made_unique
from scsweep.cohort.readers.matrix_market import added_up
from scsweep.cohort.readers.tenx import on_cells

from .forms import are_forms_of_one_sample
from .sample import Sample, without_empty_droplets


def with_parts_added_up(samples: Sequence[Sample]) -> list[Sample]:
    """Parts have names that differ only by the word for the part, and most of their cells in common."""
    groups: dict[tuple[str, str, str], list[Sample]] = {}
    for sample in samples:
        path = SPLICING_PART.sub("/", sample.files[0])
        groups.setdefault((path, _name_of_whole(sample), sample.modality), []).append(sample)
    whole = []
    for group in groups.values():
        whole += [_sum(group)] if _are_parts(group) else group
    return [without_empty_droplets(sample) for sample in whole]


def _name_of_whole(part: Sample) -> str:
    return SPLICING_PART.sub("", part.name).strip("_.-")


def _are_parts(group: list[Sample]) -> bool:
    names = {(sample.files[0], sample.name) for sample in group}
    if len(group) == 1 or len(names) < len(group):
        return False
    first = group[0].data.obs_names
    for sample in group:
        cells = sample.data.obs_names
        if not cells.is_unique or cells.isin(first).sum() <= min(len(cells), len(first)) / 2:
            return False
    # A run with introns is often named "introns", although it counts the exons too.
    return not (len(group) == 2 and are_forms_of_one_sample(*group))


def _sum(parts: list[Sample]) -> Sample:
    data = added_up(_on_all_genes(parts), parts[0].files[0])
    data.X.sort_indices()
    return replace(
        parts[0],
        name=_name_of_whole(parts[0]),
        data=data,
        files=list(dict.fromkeys(file for part in parts for file in part.files)),
        matrix_files=list(dict.fromkeys(file for part in parts for file in part.matrix_files)),
        notes=[*parts[0].notes, "the matrices of spliced and other molecules were added up"],
    )


def _on_all_genes(parts: list[Sample]) -> list[AnnData]:
    """A table may list only the genes that it detected."""
    genes = [part.data.var.set_axis(made_unique(part.data.var_names)) for part in parts]
    var = pd.concat(genes)
    var = var[~var.index.duplicated()]
    widened = []
    for part, own in zip(parts, genes, strict=True):
        transposed = AnnData(part.data.X.T.tocsr(), own)
        widened.append(AnnData(on_cells(transposed, var.index).T.tocsr(), part.data.obs, var))
    return widened
