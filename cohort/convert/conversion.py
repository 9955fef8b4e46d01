"""Any source as h5ad, one file for each modality, which is all that later steps read."""

import pickle
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from scsweep.cohort.counts import NoCountMatrix
from scsweep.cohort.dataset import Dataset
from scsweep.cohort.discovery.listing import Source
from scsweep.cohort.discovery.selection import FRAGMENTS, spot_matrices
from scsweep.cohort.readers.h5ad import made_unique, note_on_repeats
from scsweep.errors import DatasetError

from . import screening
from .forms import one_form_of_each
from .merge import join
from .opening import Opener, unpacked
from .sample import Sample
from .splicing import with_parts_added_up

_MOST_REASONS_SHOWN = 6
Facts = dict[str, Any]


def convert(source: Source, dataset: Dataset, folder: Path) -> dict[str, Facts]:
    """Writes MODALITY.h5ad into `folder`. Gives, for each, how it was read and what became of every file."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of repeated names, which are settled before writing.
        samples, not_read = _choose_samples(unpacked(source, dataset.files, Path(scratch)), dataset, Path(scratch))
        present = sorted({sample.modality for sample in samples})
        described = {}
        for modality in [dataset.modality] if dataset.modality in present else present:
            own = [sample for sample in samples if sample.modality == modality]
            facts = _write(own, folder / f"{modality}.h5ad")
            elsewhere = {
                file: f"it holds {other.modality.upper()} features" for other in samples for file in other.files
            }
            left = {name: why for name, why in (not_read | elsewhere).items() if name not in facts["files_read"]}
            described[modality] = facts | {"files_not_read": dict(sorted(left.items()))}
    return described


def _choose_samples(source: Source, dataset: Dataset, scratch: Path) -> tuple[list[Sample], dict[str, str]]:
    """The samples to join, and a reason for each file that none of them uses."""
    selection = source.select(dataset.files)
    opener = Opener(source, selection, dataset, scratch)
    opener.open_all()

    spots = spot_matrices([*source.files, *source.not_read])
    left_out = {}
    samples = with_parts_added_up(opener.samples)
    for sample in samples:
        reason = screening.why_not_cells(sample, samples, spots)
        if reason is None and dataset.orientation is None:
            reason = screening.why_bulk(sample, samples)
        if reason:
            left_out[sample] = reason
    kept = []
    for modality in ("atac", "rna"):
        own = [sample for sample in samples if sample.modality == modality and sample not in left_out]
        chosen, other_forms = one_form_of_each(own)
        kept += chosen
        left_out |= other_forms

    not_read = {} if source.named else dict.fromkeys(selection.paths, "no matrix that is read needs it")
    not_read |= source.not_read | selection.not_read
    not_read |= {name: _without_name(name, error) for name, error in opener.refused.items()}
    for sample, reason in left_out.items():
        not_read |= dict.fromkeys(sample.files, f"it belongs to {sample.files[0]}, which is not read")
        not_read |= dict.fromkeys(sample.matrix_files, reason)
        _note_if_within_a_file_read(sample, reason, kept)
    if not kept:
        raise _nothing_to_read(dataset, opener, not_read)
    return kept, not_read


def _note_if_within_a_file_read(sample: Sample, reason: str, kept: list[Sample]) -> None:
    for other in kept:
        if other.files[0] == sample.files[0]:
            other.notes.append(f"left out the matrix '{sample.name}' of {sample.files[0]}: {reason}")
            return


def _without_name(name: str, error: Exception) -> str:
    """A message about a file, as a reason that stands beside its name."""
    rest = str(error).removeprefix(name).removeprefix(name.rpartition("/")[2]).removesuffix(".")
    return f"it{rest}" if rest.startswith(" ") else rest.lstrip(":, ")


def _nothing_to_read(dataset: Dataset, opener: Opener, not_read: dict[str, str]) -> NoCountMatrix:
    if len(not_read) == 1 and opener.refused:
        return NoCountMatrix(str(next(iter(opener.refused.values()))))
    opened = {*opener.refused, *(sample.files[0] for sample in opener.samples)}
    telling = sorted(not_read, key=lambda name: (not_read[name] != FRAGMENTS, name not in opened, name))
    reasons = [f"{name}: {not_read[name]}." for name in telling[:_MOST_REASONS_SHOWN]]
    if len(telling) > len(reasons):
        reasons.append(f"There are {len(telling) - len(reasons)} more files.")
    wanted = f" that matches '{dataset.files}'" if dataset.files else ""
    return NoCountMatrix(f"{dataset.id} holds no count matrix{wanted}. {' '.join(reasons) or 'It has no files.'}")


def _write(samples: list[Sample], path: Path) -> Facts:
    data, notes = join(samples)
    if repeats := note_on_repeats(data.obs_names):
        notes += repeats
        data.obs["barcode"] = data.obs_names
    data.obs = _storable(data.obs)
    data.var = _storable(data.var)
    data.write_h5ad(path, compression="lzf")
    described = {
        name: ", ".join(dict.fromkeys(sample.facts[name] for sample in samples))
        for name in ("format", "orientation", "counts_from")
    }
    return described | {
        "empty_droplets": sum(sample.facts["empty_droplets"] for sample in samples),
        "other_features": max(sample.facts["other_features"] for sample in samples),
        "samples": len(samples),
        "cells": data.n_obs,
        "files_read": sorted({file for sample in samples for file in sample.files}),
        "notes": list(dict.fromkeys([*notes, *(note for sample in samples for note in sample.notes)])),
    }


def _storable(frame: pd.DataFrame) -> pd.DataFrame:
    """HDF5 takes no column of mixed types, and no "/" in a name."""
    stored = pd.DataFrame(index=made_unique(frame.index))
    for name, column in frame.items():
        values = column.array
        if column.dtype == object or isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
            texts = [None if missing else str(value) for value, missing in zip(values, column.isna(), strict=True)]
            levels = pd.Index(sorted({text for text in texts if text is not None}), dtype=object)
            values = pd.Categorical(texts, categories=levels)
        stored[str(name).replace("/", "_").removeprefix("_") or "unnamed"] = values
    return stored


if __name__ == "__main__":
    try:
        outcome: Any = convert(*pickle.load(sys.stdin.buffer))
    except DatasetError as error:
        outcome = error
    sys.stdout.buffer.write(pickle.dumps(outcome))
