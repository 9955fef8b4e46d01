"""Files that each hold some of one sample's molecules, such as its exons' and its introns' counts."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from anndata import AnnData

from scsweep.cohort.readers.h5ad import made_unique
from scsweep.cohort.readers.matrix_market import added_up
from scsweep.cohort.readers.tenx import on_cells

from .sample import Sample

_PART = re.compile(r"(?i)[_.-]?(?<![a-z])(?:(?:un)?spliced|ambiguous|(?:ex|intr)on(?:s|ic)?)(?![a-z])")


def with_parts_added_up(samples: Sequence[Sample]) -> list[Sample]:
    """Parts have paths that differ only by the part's name, and most of their cells in common."""
    groups: dict[tuple[str, str, str], list[Sample]] = {}
    for sample in samples:
        groups.setdefault((_PART.sub("/", sample.files[0]), _PART.sub("", sample.name), sample.modality), []).append(sample)
    return [one for group in groups.values() for one in ([_sum(group)] if _are_parts(group) else group)]


def _are_parts(group: list[Sample]) -> bool:
    names = [sample.data.obs_names for sample in group]
    if len({sample.files[0] for sample in group}) < max(2, len(group)) or not all(own.is_unique for own in names):
        return False
    return all(own.isin(names[0]).sum() > min(len(own), len(names[0])) / 2 for own in names)


def _sum(parts: list[Sample]) -> Sample:
    # A table may list only the genes that it detected, so each part is widened to all of them.
    by_gene = [AnnData(part.data.X.T.tocsr(), part.data.var.set_axis(made_unique(part.data.var_names))) for part in parts]
    var = pd.concat(part.obs for part in by_gene)
    var = var[~var.index.duplicated()]
    widened = [
        AnnData(on_cells(genes, var.index).T.tocsr(), part.data.obs, var)
        for part, genes in zip(parts, by_gene, strict=True)
    ]
    data = added_up(widened, parts[0].files[0])
    data.X.sort_indices()
    return replace(
        parts[0],
        name=_PART.sub("", parts[0].name).strip("_.-"),
        data=data,
        files=list(dict.fromkeys(file for part in parts for file in part.files)),
        matrix_files=[file for part in parts for file in part.matrix_files],
        notes=[*parts[0].notes, "the matrices of spliced and other molecules were added up"],
    )
