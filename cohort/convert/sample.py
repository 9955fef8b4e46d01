"""One sample's counts of one modality, as read from its files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scsweep.cohort import features
from scsweep.cohort.columns import BATCH
from scsweep.cohort.counts import NoCountMatrix, row_totals
from scsweep.cohort.dataset import Dataset
from scsweep.cohort.file_names import SPLICING_PART
from scsweep.cohort.readers.h5ad import find_counts, made_unique, read_embeddings, read_obs
from scsweep.cohort.readers.reading import Reading

_EMPTY_BELOW = 100
_LIBRARY_SUFFIX = re.compile(r"[ACGT]{8,}[-.](\d+)")


@dataclass(eq=False)
class Sample:
    name: str
    modality: str
    data: AnnData
    files: list[str]
    """The matrix comes first."""
    facts: dict[str, Any] = field(default_factory=dict)
    """How it was read, and what was dropped."""
    notes: list[str] = field(default_factory=list)
    omits_zeros: bool = False
    matrix_files: list[str] = field(default_factory=list)
    """Those of `files` that ``--files`` must match to pick this sample."""
    named_unfiltered: bool = False
    """Whether its pipeline's name for it says that it holds every barcode."""

    @cached_property
    def totals(self) -> np.ndarray:
        return row_totals(self.data.X)

    @cached_property
    def detections(self) -> np.ndarray:
        """In how many cells each feature is."""
        return np.bincount(self.data.X.indices, minlength=self.data.n_vars)

    @cached_property
    def gene_ids(self) -> pd.Index | None:
        ids = features.gene_ids(self.data.var)
        return None if ids is None else made_unique(ids)

    @cached_property
    def symbols(self) -> pd.Index:
        return made_unique(features.symbols(self.data.var))

    @cached_property
    def plain_symbols(self) -> pd.Index:
        """Alike after R has rewritten HLA-A as HLA.A, and put an X before a digit."""
        if self.modality != "rna":
            return self.symbols
        dotted = self.symbols.str.replace(r"[-_]", ".", regex=True)
        return made_unique(dotted.str.replace(r"^X(?=\d)", "", regex=True))

    @cached_property
    def species(self) -> str | None:
        return features.species(self.data.var) if self.modality == "rna" else None

    def may_be_of_species_of(self, other: Sample) -> bool:
        return not (self.species and other.species) or self.species == other.species

    @cached_property
    def barcodes(self) -> pd.Index:
        """Cell names without the prefixes and suffixes that tools add, so they may repeat."""
        names = self.data.obs_names.to_series().astype(str)
        sequences = names.str.extract(f"({features.BARCODE})", expand=False)
        return pd.Index(sequences.fillna(names.str.replace(r"__s\d+$", "", regex=True).str.replace("-", ".")))

    @cached_property
    def has_barcodes(self) -> bool:
        """Rather than wells or numbers."""
        return features.look_like_barcodes(self.data.obs_names)

    @property
    def batch_column(self) -> str | None:
        return next((column for column in self.data.obs if str(column).lower() == BATCH), None)


def feature_keys(*samples: Sample) -> list[pd.Index]:
    """What each sample's features are matched by: ids if all have them, and otherwise names."""
    ids = [sample.gene_ids for sample in samples if sample.gene_ids is not None]
    return ids if len(ids) == len(samples) else [sample.plain_symbols for sample in samples]


def samples_of(reading: Reading, name: str, files: list[str], dataset: Dataset) -> Iterator[Sample]:
    """One for each modality that the matrix has."""
    layer = None if reading.layer_applied else dataset.layer
    matrix, var, location = find_counts(reading.parts, layer, rounding=dataset.round_counts)
    kinds = features.modality_of_each(var)
    if (kinds == "").all():
        raise NoCountMatrix(f"{reading.parts.name} holds neither genes nor peaks, only antibodies or other features.")
    obs = read_obs(reading.parts)
    embeddings = _numeric_embeddings(reading)
    notes = [*reading.notes, *features.note_on_other_features(var, kinds)]
    for modality in sorted(set(kinds) - {""}):
        wanted = kinds == modality
        own = matrix if wanted.all() else matrix[:, wanted]
        data = AnnData(own, obs.copy(), var[wanted].copy(), obsm=embeddings)
        facts = {
            "format": reading.format,
            "orientation": reading.orientation,
            "counts_from": location,
            "empty_droplets": 0,
            "other_features": int((kinds == "").sum()),
        }
        sample = Sample(name, str(modality), data, files, facts, list(notes), reading.omits_zeros, files[:1])
        sample.named_unfiltered = reading.named_unfiltered
        if not SPLICING_PART.search(f"{files[0]}/{name}"):  # A part's droplets are judged by the sum.
            sample = without_empty_droplets(sample)
        if reading.format in ("10x h5", "mtx", "table"):
            _batch_by_library(sample)
        yield sample


def _numeric_embeddings(reading: Reading) -> dict[str, np.ndarray]:
    stored = read_embeddings(reading.parts, None)
    dense = {key: np.array(z) for key, z in stored.items() if np.ndim(z) == 2 and not sparse.issparse(z)}
    return {key: z for key, z in dense.items() if z.dtype.kind in "fiu"}


def without_empty_droplets(sample: Sample) -> Sample:
    if not _holds_all_droplets(sample):
        return sample
    is_empty = sample.totals < _EMPTY_BELOW
    facts = sample.facts | {"empty_droplets": int(is_empty.sum())}
    return replace(sample, data=sample.data[~is_empty].copy(), facts=facts)


def _holds_all_droplets(sample: Sample) -> bool:
    """Only then do most barcodes hold next to nothing, beside some that hold much."""
    totals = sample.totals
    if len(totals) < 1000:
        return False
    if sample.named_unfiltered:
        return bool(np.median(totals) < _EMPTY_BELOW and (totals >= _EMPTY_BELOW).sum() >= 20)
    return bool(np.median(totals) <= 10 and (totals >= 5 * _EMPTY_BELOW).sum() >= 20)


def _batch_by_library(sample: Sample) -> None:
    """`cellranger aggr` numbers its libraries in the barcodes' suffixes."""
    found = [_LIBRARY_SUFFIX.fullmatch(name) for name in sample.data.obs_names]
    libraries = [match[1] for match in found if match]
    if len(libraries) == len(found) and len(set(libraries)) > 1 and sample.batch_column is None:
        sample.data.obs[BATCH] = libraries
        sample.notes.append("the libraries that the barcodes' suffixes number are batches")
