"""Bringing every dataset to this machine as h5ad. One that cannot be had never stops the others."""

import json
import pickle
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from scsweep.errors import DatasetError
from scsweep.util.cache import cache_folder
from scsweep.util.hashing import digest, file_stamp
from scsweep.util.urls import public_name

from .dataset import Dataset

# Raise this whenever a source could convert to other counts, cells or features.
READER_VERSION = 1
NOT_FETCHED = "not fetched yet"
_AT_ONCE = 3
_IN_OWN_PROCESS_ABOVE = 2**26
_DESCRIPTION = "read.json"
# Conversions hold a whole matrix, and change the warning filters.
_converting = threading.Lock()


@dataclass(frozen=True)
class LoadedDataset:
    dataset: Dataset
    """Its path is a local h5ad file, unless there is a problem."""
    source: str
    facts: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None


def load_datasets(
    datasets: Sequence[Dataset], on_progress: Callable[[str, int, int | None], None], *, fetch: bool = True
) -> list[LoadedDataset]:
    stopped = threading.Event()

    def progress(name: str, have: int, total: int | None) -> None:
        if stopped.is_set():
            raise DatasetError("stopped")
        on_progress(name, have, total)

    def one(dataset: Dataset) -> list[LoadedDataset]:
        source = public_name(str(dataset.path or ""))
        try:
            return _gathered(dataset, source, progress, fetch)
        except (DatasetError, OSError) as error:
            return [LoadedDataset(dataset, source, problem=str(error))]

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            return [part for parts in pool.map(one, datasets) for part in parts]
        finally:
            stopped.set()


def _gathered(dataset: Dataset, source: str, progress: Callable[..., None], fetch: bool) -> list[LoadedDataset]:
    path = dataset.path
    if path is None:
        raise DatasetError("This record is restricted. If you have access, put the file's path in the cohort table.")
    if isinstance(path, Path) and path.suffix.lower() == ".h5ad" and path.is_file() and not dataset.round_counts:
        return [LoadedDataset(dataset, source, {"format": "h5ad"})]
    folder = _cache_entry(dataset)
    if not (fetch or isinstance(path, Path) or (folder / _DESCRIPTION).exists()):
        raise DatasetError(NOT_FETCHED)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        state = _state(path) if isinstance(path, Path) else ""
        if (read := _stored(folder, state)) is None:
            read = _convert(dataset, folder, state, progress)
    several = len(read["modalities"]) > 1
    # The conversion has used these, and only its counts are left in the file.
    settled = {"layer": None, "study": dataset.study or read["study"] or (dataset.id if several else None)}
    return [
        LoadedDataset(
            (dataset.for_modality(modality) if several else dataset).model_copy(
                update=settled | {"path": folder / f"{modality}.h5ad"}
            ),
            source,
            facts,
        )
        for modality, facts in read["modalities"].items()
    ]


def _cache_entry(dataset: Dataset) -> Path:
    options = dataset.model_dump(
        mode="json", include={"path", "files", "modality", "layer", "orientation", "round_counts", "sha256"}
    )
    return cache_folder() / "datasets" / digest(READER_VERSION, options)


def _state(path: Path) -> str:
    """Changes with any file that reading `path` may look at."""
    near = path.rglob("*") if path.is_dir() else path.parent.glob("*.[tcbg]*") if ".mtx" in path.name.lower() else []
    return digest({str(file): file_stamp(file) for file in [path, *near] if file.is_file()})


def _stored(folder: Path, state: str) -> dict[str, Any] | None:
    try:
        read = json.loads((folder / _DESCRIPTION).read_text())
        whole = all((folder / f"{modality}.h5ad").stat().st_size == size for modality, size in read["sizes"].items())
    except (FileNotFoundError, ValueError):
        return None
    return read if whole and read["state"] == state else None


def _convert(dataset: Dataset, folder: Path, state: str, progress: Callable[..., None]) -> dict[str, Any]:
    from scsweep.util.download import download, file_name

    from .convert.conversion import convert
    from .readers.samples import source_files
    from .remote.addresses import locate

    if isinstance(dataset.path, Path):
        files, study = source_files(dataset.path), None
    else:
        urls, study = locate(str(dataset.path), dataset.files)
        if dataset.sha256 and len(urls) > 1:
            raise DatasetError(f"{dataset.id} has one sha256 for {len(urls)} files. Leave it blank.")
        files = {file_name(url): download(url, dataset.sha256, progress) for url in urls}
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with _converting:
        large = sum(file.stat().st_size for file in files.values()) > _IN_OWN_PROCESS_ABOVE
        modalities = (_convert_apart if large else convert)(files, dataset, folder)
    sizes = {modality: (folder / f"{modality}.h5ad").stat().st_size for modality in modalities}
    read = {"state": state, "study": study, "modalities": modalities, "sizes": sizes}
    (folder / _DESCRIPTION).write_text(json.dumps(read))
    return read


def _convert_apart(files: dict[str, Path], dataset: Dataset, folder: Path) -> dict[str, dict[str, Any]]:
    """In a process of its own, which may run out of memory without ending the sweep."""
    command = [sys.executable, "-P", "-W", "ignore", "-m", f"{__package__}.convert.conversion"]
    run = subprocess.run(command, input=pickle.dumps((files, dataset, folder)), capture_output=True)
    if run.returncode:
        said = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise DatasetError(
            said or f"Reading {dataset.id} was killed, probably for its memory. Choose fewer samples with --files."
        )
    return json.loads(run.stdout)
