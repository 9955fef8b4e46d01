"""Opening each file that may hold counts, by its format."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path, PurePosixPath

import zarr
from anndata import AnnData

from scsweep.cohort.columns import BATCH
from scsweep.cohort.counts import NoCountMatrix, far_beyond_the_cells
from scsweep.cohort.dataset import Dataset
from scsweep.cohort.discovery.listing import Source, files_under
from scsweep.cohort.discovery.patterns import matches
from scsweep.cohort.discovery.selection import FRAGMENTS, Candidate, Selection, why_never_read
from scsweep.cohort.file_names import format_of, stem
from scsweep.cohort.readers import matrix_market, narrow_tables
from scsweep.cohort.readers.count_table import OpenOrientation, read_dense
from scsweep.cohort.readers.h5ad import Parts, hdf5, naming_failures
from scsweep.cohort.readers.hdf5_formats import read_hdf5
from scsweep.cohort.readers.reading import Reading
from scsweep.errors import DatasetError
from scsweep.util import delimited
from scsweep.util.archives import GZIPPED_HDF5, Unpacker

from .sample import Sample, samples_of

_ZARR_MEMBER = re.compile(r"(?:^|/)(?:\.z(?:group|array|attrs|metadata)|zarr\.json|[\d.]+|c)$")
_PER_CELL_SUFFIX = re.compile(
    r"(?i)(?:[_.-]?(?:ReadsPerGene\.out|htseq(?:counts?)?|featurecounts)"
    r"|(?:^|[_.-])(?:counts?|umis?|reads|tpm|[fr]pkm|cpm|exons?|introns?))+$"
)
"""What a cell's file holds, where its name says so after the cell's."""


def unpacked(source: Source, pattern: str | None, scratch: Path) -> Source:
    """The source with each wanted archive replaced by its members, which are named ARCHIVE/MEMBER."""
    selection = source.select(pattern)
    archives = [one.path for one in selection.candidates if format_of(one.path) == "archive"]
    if not archives:
        return source
    loose = {name: path for name, path in source.files.items() if name not in archives}
    result = Source(loose, not_read=dict(source.not_read))
    for number, name in enumerate(archives):
        target = scratch / f"archive{number}"
        target.mkdir()
        unpacker = Unpacker(source.files[name], scratch, _is_worth_unpacking)
        unpacker.unpack(source.files[name], target)
        prefix = f"{name}/" if not source.named or (pattern and matches(name, pattern)) else ""
        members = files_under(target, prefix)
        result.files |= members
        for path in unpacker.left_packed:
            member = prefix + path.relative_to(target).as_posix()
            result.not_read[member] = why_never_read(member) or "it is hidden"
        if not members:
            result.not_read[name] = "it holds no file of a format that scsweep reads"
    # An archive that was passed over stays so, although the one preferred to it is no longer listed.
    for name, reason in selection.not_read.items():
        if format_of(name) == "archive":
            del result.files[name]
            result.not_read[name] = reason
    return result


def _is_worth_unpacking(member: str) -> bool:
    return why_never_read(member) is None or _ZARR_MEMBER.search(member) is not None


class Opener:
    """Reads the selected files. One that is whole but holds no counts is set aside; a damaged one stops the dataset."""

    def __init__(self, source: Source, selection: Selection, dataset: Dataset, scratch: Path) -> None:
        self.samples: list[Sample] = []
        self.refused: dict[str, NoCountMatrix] = {}
        self._files = source.files
        self._selection = selection
        self._dataset = dataset
        self._scratch = scratch
        self._cell_files: dict[str, narrow_tables.CellFiles] = defaultdict(narrow_tables.CellFiles)
        """By what their names say that they hold, since a cell may have a file of reads and one of molecules."""
        self._known_features: frozenset[str] = frozenset()
        self._left_out_parts: dict[str, list[str]] = {}

    def open_all(self) -> None:
        # Text comes last, when it is known which files were the lists of a matrix.
        candidates = sorted(self._selection.candidates, key=lambda candidate: format_of(candidate.path) == "text")
        used: set[str] = set()
        for candidate in candidates:
            if candidate.path not in used:
                used.update(file for sample in self._open(candidate) for file in sample.files)
        for kind, cell_files in self._cell_files.items():
            self._open_cell_files(cell_files, kind if kind and len(self._cell_files) > 1 else "cells")
        self._known_features = frozenset(name for sample in self.samples for name in sample.data.var_names)
        for candidate in candidates:
            if isinstance(self.refused.get(candidate.path), OpenOrientation) and self._known_features:
                del self.refused[candidate.path]
                self._open(candidate)
        self.samples.sort(key=lambda sample: sample.files[0])

    def _open(self, candidate: Candidate) -> list[Sample]:
        files = [candidate.path, *candidate.added]
        unfiltered = bool(candidate.pipeline and candidate.pipeline.is_unfiltered(candidate.path))
        samples = []
        try:
            with naming_failures(PurePosixPath(candidate.path).name):
                for reading in self._readings(candidate, files):
                    name = "_".join(filter(None, [candidate.sample, reading.member]))
                    samples += self._samples(replace(reading, named_unfiltered=unfiltered), name, files)
        except (NoCountMatrix, delimited.NotATable) as error:
            self.refused[candidate.path] = error if isinstance(error, NoCountMatrix) else NoCountMatrix(str(error))
        for sample in samples:
            self.refused.pop(candidate.path, None)
            sample.matrix_files = [candidate.path, *candidate.added]
            self._apply_pipeline(sample, candidate)
        self.samples += samples
        return samples

    def _samples(self, reading: Reading, name: str, files: list[str]) -> list[Sample]:
        try:
            return list(samples_of(reading, name, files, self._dataset))
        except NoCountMatrix as error:  # Other matrices in the same file may hold counts.
            self.refused.setdefault(files[0], error)
            self._left_out_parts.setdefault(files[0], []).append(str(error))
            return []

    def _apply_pipeline(self, sample: Sample, candidate: Candidate) -> None:
        sample.notes += [f"left out: {reason}" for reason in self._left_out_parts.get(candidate.path, ())]
        column = candidate.pipeline and candidate.pipeline.batch_column
        obs = sample.data.obs
        if column in obs and sample.batch_column is None and obs[column].nunique() > 1:
            obs[BATCH] = obs[column]
            sample.notes.append(f"the cell column '{column}' gives the batches")

    def _readings(self, candidate: Candidate, files: list[str]) -> Iterator[Reading]:
        """Adds the lists that it uses to `files`."""
        path = self._files[candidate.path]
        kind = format_of(candidate.path)
        if not path.exists():
            raise DatasetError(f"{candidate.path} is a link to a file that is gone. Mend or remove the link.")
        if kind == "zarr":
            # The consolidated index lists every array, also those of types that this zarr does not know.
            yield Reading(Parts(candidate.path, zarr.open_group(path, mode="r", use_consolidated=False)), "zarr")
        elif kind == "hdf5":
            with hdf5(self._without_gzip(path)) as file:
                yield from read_hdf5(path.name, file)
        elif kind == "rds":
            from scsweep.cohort.readers.r_objects import read_r_objects  # rdata imports xarray, which is slow.

            yield from read_r_objects(path, self._scratch, self._dataset.layer, self._dataset.orientation)
        elif kind == "mtx":
            yield self._matrix_market(candidate, files)
        elif kind == "text":
            yield from self._text(candidate.path)
        elif why_never_read(candidate.path) == FRAGMENTS:
            raise NoCountMatrix(f"{path.name}: {FRAGMENTS}.")
        else:
            raise NoCountMatrix(
                f"{path.name} is of no format that scsweep reads. Save its counts as h5ad, rds, 10x, loom or CSV."
            )

    def _without_gzip(self, path: Path) -> Path:
        if not GZIPPED_HDF5.search(path.name):
            return path
        Unpacker(path, self._scratch).unpack(path, self._scratch / "gunzipped")
        return self._scratch / "gunzipped" / path.stem

    def _matrix_market(self, candidate: Candidate, files: list[str]) -> Reading:
        usual = candidate.pipeline.orientation if candidate.pipeline else "genes-in-rows"
        if_square = self._dataset.orientation or usual
        data, orientation = self._triplet(candidate.path, if_square, files)
        notes = []
        if candidate.added:
            others = [self._triplet(name, if_square, files)[0] for name in candidate.added]
            data = matrix_market.added_up([data, *others], candidate.path)
            notes.append("the matrices of spliced and other molecules were added up")
        if (summed := matrix_market.sum_splicing_states(data)) is not None:
            data = summed
            notes.append("each gene's spliced and other counts were added up")
        return Reading(Parts.of(data, PurePosixPath(candidate.path).name), "mtx", orientation, notes)

    def _triplet(self, name: str, if_square: str, files: list[str]) -> tuple[AnnData, str]:
        choices = self._selection.lists
        barcodes, barcode_files = matrix_market.choose_list(name, "barcodes", choices[name, "barcodes"], self._files)
        listed, feature_files = matrix_market.choose_list(name, "features", choices[name, "features"], self._files)
        names_file = feature_files[0].replace("genes.txt", "genes.names.txt")
        if names_file not in feature_files and any(names_file in group for group in choices[name, "features"]):
            named = matrix_market.with_gene_names(listed, self._files[names_file])
            if named is not None:
                listed = named
                feature_files.append(names_file)
        files += [file for file in (*barcode_files, *feature_files) if file not in files]
        return matrix_market.read_triplet(self._files[name], barcodes, listed, if_square)

    def _text(self, name: str) -> Iterator[Reading]:
        path = self._files[name]
        outline = delimited.outline(path)
        kind = narrow_tables.kind_of(outline)
        if kind == "fragments":
            raise NoCountMatrix(f"{path.name}: {FRAGMENTS}.")
        if kind == "long":
            yield Reading(Parts.of(narrow_tables.read_long(path, outline), path.name), "long table", omits_zeros=True)
        elif kind == "one cell":
            counts = narrow_tables.read_one_cell(path, outline)
            self._cell_files[_kind_of_cell_file(name)].add(name, counts)
        else:
            yield read_dense(path, self._dataset.orientation, self._known_features)

    def _open_cell_files(self, cell_files: narrow_tables.CellFiles, sample_name: str) -> None:
        names = cell_files.names
        if len(names) == 1:
            self.refused[names[0]] = NoCountMatrix(
                f"{names[0]} has one column of counts, so it holds one cell at most. "
                "Give the folder or archive with every cell's file."
            )
            return
        with naming_failures(names[0]):
            try:
                data = cell_files.matrix(_cell_names(names))
                data, names = self._without_bulk_files(data, names)
                notes = [f"each of {len(names)} files is one cell"]
                if plates := _plates(names):
                    data.obs[BATCH] = plates
                    notes.append("their folders are the batches")
                reading = Reading(Parts.of(data, names[0]), "a file for each cell", "genes-in-rows", notes)
                samples = list(samples_of(reading, sample_name, names, self._dataset))
            except NoCountMatrix as error:
                self.refused |= dict.fromkeys(names, error)
                return
        for sample in samples:
            sample.matrix_files = names
        self.samples += samples

    def _without_bulk_files(self, data: AnnData, names: list[str]) -> tuple[AnnData, list[str]]:
        is_bulk = far_beyond_the_cells(data.X)
        for name in compress(names, is_bulk):
            self.refused[name] = NoCountMatrix(
                f"{name} has nearly every gene, and ten times the counts of the files of single cells: "
                "a bulk library, or the genes' lengths."
            )
        return data[~is_bulk].copy(), list(compress(names, ~is_bulk))


def _plates(paths: list[str]) -> list[str]:
    """Each file's folder, or the one above where each cell has its own. Empty unless they group the cells."""
    folders = [PurePosixPath(path).parent for path in paths]
    while len(set(folders)) == len(folders):
        folders = [folder.parent for folder in folders]
    if not 1 < len(set(folders)) <= len(folders) / 2:
        return []
    return [folder.as_posix() for folder in folders]


def _kind_of_cell_file(path: str) -> str:
    found = _PER_CELL_SUFFIX.search(stem(PurePosixPath(path).name))
    return found[0].strip("_.-").lower() if found else ""


def _cell_names(paths: Iterable[str]) -> dict[str, str]:
    """Each file's own name where those differ, and otherwise its whole path."""
    short = {path: _PER_CELL_SUFFIX.sub("", stem(PurePosixPath(path).name)) for path in paths}
    if max(Counter(short.values()).values()) == 1:
        return short
    return {path: "_".join(filter(None, [*PurePosixPath(path).parent.parts, name])) for path, name in short.items()}
