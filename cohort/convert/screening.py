"""Matrices of whole numbers that are not the counts of cells: antibodies, cell properties and bulk libraries."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from scsweep.cohort import features
from scsweep.cohort.counts import GENES_DETECTED_IN_BULK, share_of_genes_detected

from .sample import Sample

_FEWEST_CELLS = 20
_FEWEST_WELLS = 40
_MOST_BULK_LIBRARIES = 200
_GENES_IN_BULK = 10_000
_COUNTS_IN_BULK = 500_000
_WELL_EXPRESSED = 20
_TEXT_FORMATS = ("table", "a file for each cell", "R matrix")
_ANTIBODY_FILE = re.compile(r"(?<![A-Za-z])(?:ADT|HTO|adt|hto|[Hh]ashtags?|[Aa]ntibod(?:y|ies)|s?gRNA)(?![A-Za-z])")
_ACTIVITY_FILE = re.compile(r"(?i)gene[ _.-]?(?:activit(?:y|ies)|scores?)(?![a-z])")


def why_not_cells(sample: Sample, samples: Sequence[Sample], spots: Collection[str]) -> str | None:
    """Judged beside the dataset's other `samples`. `spots` are the files of Visium samples."""
    others = [other for other in samples if other is not sample]
    if reason := _why_not_genes(sample, others):
        return reason
    if _is_gene_activity(sample, others):
        return "it holds gene activities, which are computed from the reads that the peaks count"
    alike = [other for other in others if other.modality == sample.modality and not _why_not_genes(other, samples)]
    if sample.files[0] in spots and any(other.files[0] not in spots for other in alike):
        return "it holds Visium spots, and other files hold single cells"
    return _why_not_single_cells(sample, alike)


def _is_gene_activity(sample: Sample, others: Sequence[Sample]) -> bool:
    """No count tells it from a multiome's RNA, so its name does."""
    if sample.modality != "rna" or not _ACTIVITY_FILE.search(sample.files[0]):
        return False
    return any(other.modality == "atac" and other.files[0] != sample.files[0] for other in others)


def _why_not_genes(sample: Sample, others: Sequence[Sample]) -> str | None:
    size = sample.data.n_vars
    if size >= features.LARGEST_PANEL or sample.modality != "rna" or sample.gene_ids is not None:
        return None
    larger = [other for other in others if other.data.n_vars >= 2 * size]
    if not larger:
        return None
    is_evident = features.modality_is_evident(sample.data.var)
    if is_evident:
        larger = [other for other in larger if other.modality == "rna"]
    has_their_genes = any(sample.symbols.isin(other.symbols).mean() >= 0.5 for other in larger)
    may_be_genes = (is_evident or has_their_genes) and not _ANTIBODY_FILE.search(sample.files[0])
    # Wells and numbers repeat in every sample, and antibodies are seldom undetected.
    if may_be_genes and not (sample.has_barcodes and _lacks_dropouts(sample)):
        return None
    for other in larger:
        shared = sample.barcodes.unique().isin(other.barcodes).sum()
        if shared >= min(sample.data.n_obs, other.data.n_obs) / 2:
            return (
                f"it has only {size} features for the cells of {other.files[0]}, which has {other.data.n_vars:,}: "
                "antibodies, tags, properties of the cells, or some of their genes"
            )
    if larger and not may_be_genes:
        return f"its {size} features, such as '{sample.symbols[0]}', are not genes like those of {larger[0].files[0]}"
    return None


def _lacks_dropouts(sample: Sample) -> bool:
    has_most_genes = np.median(share_of_genes_detected(sample.data.X)) >= GENES_DETECTED_IN_BULK
    return has_most_genes or _is_deep_and_complete(sample)


def _is_deep_and_complete(sample: Sample) -> bool:
    """However deeply cells are sequenced, each lacks many of the genes that are well expressed in the others."""
    if _depth(sample) < _COUNTS_IN_BULK:
        return False
    n_columns = sample.data.n_obs
    well_expressed = np.ravel(sample.data.X.sum(axis=0)) >= _WELL_EXPRESSED * n_columns
    return sample.detections[well_expressed].sum() > 0.95 * well_expressed.sum() * n_columns


def _depth(sample: Sample) -> float:
    return float(np.median(sample.totals))


def _genes_each(sample: Sample) -> float:
    return float(np.median(np.diff(sample.data.X.indptr)))


def _is_named_as_cells(sample: Sample) -> bool:
    """By barcodes, or by more wells than a bulk study's patients (P3) or days (D7) could be mistaken for."""
    if sample.data.n_obs < _FEWEST_CELLS and _is_deep_and_complete(sample):  # Named by their sequencing indexes.
        return False
    return sample.has_barcodes or features.count_wells(sample.data.obs_names) >= _FEWEST_WELLS


def _why_not_single_cells(sample: Sample, alike: Sequence[Sample]) -> str | None:
    if _is_named_as_cells(sample):
        return None
    n_cells = sample.data.n_obs
    are_few = n_cells < _FEWEST_CELLS
    for other in alike:
        if other.data.n_obs < _FEWEST_CELLS:
            continue
        times_deeper = _depth(sample) / max(_depth(other), 1)
        is_deep = times_deeper >= (3 if are_few else 10) or (are_few and "bulk" in sample.files[0].lower())
        is_bulk = is_deep and n_cells <= _MOST_BULK_LIBRARIES and _lacks_dropouts(sample)
        is_summary = n_cells <= 3 and not features.look_like_cells(sample.data.obs_names)
        if is_bulk or is_summary or (are_few and times_deeper < 0.05):
            return (
                f"its {n_cells} columns, such as '{sample.data.obs_names[0]}', have about {_depth(sample):,.0f} counts "
                f"each, where the cells of {other.files[0]} have {_depth(other):,.0f}: bulk libraries or summaries"
            )
    return None


def _looks_like_bulk(sample: Sample) -> bool:
    if sample.facts["format"] not in _TEXT_FORMATS or _is_named_as_cells(sample):
        return False
    if not _lacks_dropouts(sample) or _depth(sample) < 1e5:
        return False
    return sample.data.n_obs < _FEWEST_CELLS or _genes_each(sample) >= _GENES_IN_BULK


def why_bulk(sample: Sample, samples: Sequence[Sample]) -> str | None:
    """Judged by its own counts, unless another sample has cells that are much like its columns."""
    if not _looks_like_bulk(sample):
        return None
    genes = _genes_each(sample)
    for other in samples:
        is_alike = _depth(sample) < 3 * _depth(other) and genes < 1.25 * _genes_each(other)
        if is_alike and other.data.n_obs >= _FEWEST_CELLS and not _looks_like_bulk(other):
            return None
    return (
        f"its {sample.data.n_obs} columns have about {_depth(sample):,.0f} counts and {genes:,.0f} genes each, as bulk "
        f"libraries do. If they are single cells, confirm that with --orientation {sample.facts['orientation']}"
    )
