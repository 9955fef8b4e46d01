"""Bringing every dataset to this machine as h5ad. One that cannot be had never stops the others."""

import json
import logging
import pickle
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from scsweep.errors import DatasetError
from scsweep.util.cache import cache_folder, make_in_cache
from scsweep.util.hashing import digest
from scsweep.util.urls import public_name

from .dataset import Dataset
from .discovery.listing import Source
from .remote.listing import Listing

# Raise this whenever a source could convert to other counts, cells or features.
READER_VERSION = 2
NOT_FETCHED = "not fetched yet"
_AT_ONCE = 3
_IN_OWN_PROCESS_ABOVE = 2**26
_FEWEST_CELLS_PER_FILE = 20
_DESCRIPTION = "read.json"
# Conversions hold a whole matrix, and change the warning filters.
_converting = threading.Lock()
_log = logging.getLogger(__name__)

OnProgress = Callable[[str, int, int | None], None]


@dataclass(frozen=True)
class LoadedDataset:
    dataset: Dataset
    """Its path is a local h5ad file, unless there is a problem."""
    source: str
    facts: dict[str, Any] = field(default_factory=dict)
    """How it was read, with ``files_read``, ``files_not_read`` (name to reason) and ``notes``."""
    problem: str | None = None
    part_of: str | None = None
    """The id that was asked for, if that source gave a dataset for each modality or species."""


@dataclass(frozen=True)
class _Converted:
    file: str
    """Within the source's folder in the cache."""
    size: int
    modality: str
    facts: dict[str, Any]
    study: str | None = None
    species: str | None = None


def load_datasets(datasets: Sequence[Dataset], on_progress: OnProgress, *, fetch: bool = True) -> list[LoadedDataset]:
    stopped = threading.Event()

    def progress(name: str, have: int, total: int | None) -> None:
        if stopped.is_set():
            raise DatasetError("stopped")
        on_progress(name, have, total)

    def load_or_report(dataset: Dataset) -> list[LoadedDataset]:
        source = public_name(str(dataset.path or ""))
        try:
            return _load(dataset, source, progress, fetch=fetch)
        except (DatasetError, OSError) as error:
            return [LoadedDataset(dataset, source, problem=str(error))]
        except Exception as error:
            _log.debug("Loading %s failed", dataset.id, exc_info=True)
            problem = f"{dataset.id} cannot be read ({type(error).__name__}: {error}). Give its counts as an h5ad file."
            return [LoadedDataset(dataset, source, problem=problem)]

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            return [part for parts in pool.map(load_or_report, datasets) for part in parts]
        finally:
            stopped.set()


def _load(dataset: Dataset, source: str, progress: OnProgress, *, fetch: bool) -> list[LoadedDataset]:
    path = dataset.path
    if path is None:
        raise DatasetError("This record is restricted. If you have access, put the file's path in the cohort table.")
    if isinstance(path, Path) and path.suffix.lower() == ".h5ad" and path.is_file() and not dataset.round_counts:
        facts = {"format": "h5ad", "files_read": [path.name], "files_not_read": {}, "notes": []}
        return [LoadedDataset(dataset, source, facts)]

    folder = _cache_entry(dataset)
    local = Source.local(path) if isinstance(path, Path) else None
    state = local.state(dataset.files) if local else ""
    if not (fetch or local or _stored(folder, state)):
        raise DatasetError(NOT_FETCHED)
    make_in_cache(folder.parent)
    with FileLock(folder.with_suffix(".lock")):
        parts = _stored(folder, state)
        if parts is None:
            shutil.rmtree(folder, ignore_errors=True)
            parts = _convert(local, dataset, folder, "local") if local else _fetch(dataset, folder, progress)
            (folder / _DESCRIPTION).write_text(json.dumps({"state": state, "parts": list(map(asdict, parts))}))
    return [_loaded(dataset, source, folder, part, parts) for part in parts]


def _loaded(dataset: Dataset, source: str, folder: Path, part: _Converted, parts: list[_Converted]) -> LoadedDataset:
    own = dataset
    if len({other.species for other in parts}) > 1:
        own = own.model_copy(update={"id": f"{own.id}_{part.species}", "species": part.species})
    if sum(other.species == part.species for other in parts) > 1:
        own = own.for_modality(part.modality)
    part_of = dataset.id if len(parts) > 1 else None
    # The conversion has used the layer, and only its counts are left in the file.
    settled = {"layer": None, "study": dataset.study or part.study or part_of, "path": folder / part.file}
    facts = dict(part.facts)
    n_cells = facts.pop("cells")
    facts["notes"] = [*facts["notes"], *_note_on_listed_cells(dataset, n_cells)]
    if dataset.cell_table and isinstance(dataset.path, Path) and dataset.cell_table.is_relative_to(dataset.path):
        table = dataset.cell_table.relative_to(dataset.path).as_posix()
        facts["files_read"] = sorted({*facts["files_read"], table})
        facts["files_not_read"] = {name: why for name, why in facts["files_not_read"].items() if name != table}
    return LoadedDataset(own.model_copy(update=settled), source, facts, part_of=part_of)


def _note_on_listed_cells(dataset: Dataset, n_cells: int) -> list[str]:
    listed = str(getattr(dataset, "listed_cells", "")).removesuffix(".0")  # As pandas writes a column with blanks.
    if not listed:
        return []
    if not listed.isdecimal():
        return [f"{n_cells:,} cells were read. To compare that, write listed_cells '{listed}' as a plain number"]
    return [] if int(listed) == n_cells else [f"{n_cells:,} cells were read, where the cohort lists {int(listed):,}"]


def _stated_species(dataset: Dataset) -> str | None:
    return str(getattr(dataset, "species", "")).lower() or None


def _cache_entry(dataset: Dataset) -> Path:
    options = dataset.model_dump(
        mode="json", include={"path", "files", "modality", "layer", "orientation", "round_counts", "sha256"}
    )
    return cache_folder() / "datasets" / digest(READER_VERSION, options, _stated_species(dataset))


def _stored(folder: Path, state: str) -> list[_Converted] | None:
    try:
        description = json.loads((folder / _DESCRIPTION).read_text())
        parts = [_Converted(**part) for part in description["parts"]]
        whole = all((folder / part.file).stat().st_size == part.size for part in parts)
    except OSError, ValueError:
        return None
    return parts if whole and description["state"] == state else None


def _fetch(dataset: Dataset, folder: Path, progress: OnProgress) -> list[_Converted]:
    from .counts import NoCountMatrix
    from .remote.addresses import locate

    parts = []
    refusals = []
    for number, listing in enumerate(locate(str(dataset.path), dataset.files, _stated_species(dataset))):
        own: list[_Converted] = []
        for attempt, files in enumerate(filter(None, (listing, listing.alternative))):
            try:
                found = _fetch_listing(files, dataset, folder, f"{number}.{attempt}", progress)
            except NoCountMatrix as error:
                refusals.append(error)
                continue
            own = max(own, found, key=_cell_count)
            # Files of a few columns each may be bulk libraries, with the single cells in the series' own matrix.
            if _cell_count(own) >= _FEWEST_CELLS_PER_FILE * _table_count(own):
                break
        parts += own
    if not parts:
        raise refusals[0]
    return parts


def _cell_count(parts: list[_Converted]) -> int:
    return sum(part.facts["cells"] for part in parts)


def _table_count(parts: list[_Converted]) -> int:
    return sum(len(part.facts["files_read"]) for part in parts if "mtx" not in part.facts["format"])


def _fetch_listing(
    listing: Listing, dataset: Dataset, folder: Path, name: str, progress: OnProgress
) -> list[_Converted]:
    from scsweep.util.download import download

    if dataset.sha256 and len(listing.urls) > 1:
        raise DatasetError(f"{dataset.id} has one sha256 for {len(listing.urls)} files. Leave it blank.")
    files = {file: download(url, dataset.sha256, progress) for file, url in listing.urls.items()}
    source = Source(files, next(iter(files)) if len(files) == 1 else None, dict(listing.not_read))
    if listing.pattern_applied:
        dataset = dataset.model_copy(update={"files": None})
    parts = _convert(source, dataset, folder, name)
    return [replace(part, study=listing.study, species=listing.species) for part in parts]


def _convert(source: Source, dataset: Dataset, folder: Path, name: str) -> list[_Converted]:
    """Into the sub-folder `name`."""
    from .convert.conversion import convert

    target = make_in_cache(folder / name)
    opened = [source.files[path] for path in source.select(dataset.files).paths]
    is_large = sum(file.stat().st_size for file in opened if file.exists()) > _IN_OWN_PROCESS_ABOVE
    with _converting:
        described = _convert_apart(source, dataset, target) if is_large else convert(source, dataset, target)
    return [
        _Converted(f"{name}/{modality}.h5ad", (target / f"{modality}.h5ad").stat().st_size, modality, facts)
        for modality, facts in described.items()
    ]


def _convert_apart(source: Source, dataset: Dataset, folder: Path) -> dict[str, dict[str, Any]]:
    """In a process of its own, which may run out of memory without ending the sweep."""
    command = [sys.executable, "-P", "-W", "ignore", "-m", f"{__package__}.convert.conversion"]
    run = subprocess.run(command, input=pickle.dumps((source, dataset, folder)), capture_output=True)
    if run.returncode:
        last_line = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise DatasetError(
            last_line or f"Reading {dataset.id} was killed, probably for its memory. Choose fewer samples with --files."
        )
    outcome = pickle.loads(run.stdout)
    if isinstance(outcome, DatasetError):
        raise outcome
    return outcome
