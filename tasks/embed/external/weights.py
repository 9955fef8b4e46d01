"""Weights and unpackaged code: fetched on request or named as a folder, and known by their checksum."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from scsweep.errors import DatasetError, ProgramError, UsageError
from scsweep.methods.program import Published
from scsweep.util.archives import Unpacker
from scsweep.util.cache import cache_folder, make_in_cache
from scsweep.util.download import OnProgress, WebPage, download
from scsweep.util.hashing import cached_file_sha256, json_sha256


@dataclass(frozen=True)
class Asset:
    published: Published
    named: Path | None
    """The user's folder, or None for the publisher's files in the cache."""
    sha256: str

    @classmethod
    def find(cls, method: str, setting: str, published: Published, named: Path | None) -> Asset:
        """On the driver, before any work."""
        folder = named or cached_at(published)
        if absent := missing(folder, published):
            raise UsageError(_what_to_do(method, setting, published, named, absent))
        return cls(published, named, _checksum(_contents(folder, published.files)))

    def on_this_node(self) -> Path:
        """What the user has fetched on the driver's node, another node fetches for itself."""
        try:
            folder = self.named or fetch(self.published, lambda *_: None)
        except DatasetError as error:
            raise ProgramError(f"This node cannot get the weights or code: {error}") from None
        if missing(folder, self.published) or _checksum(_contents(folder, self.published.files)) != self.sha256:
            raise ProgramError(
                f"{folder} on this node is not what the sweep planned with. Put the same files there on every node."
            )
        return folder


def cached_at(published: Published) -> Path:
    return cache_folder() / "weights" / json_sha256(dict(published.urls))[:16]


def missing(folder: Path, published: Published) -> list[str]:
    return [name for name in published.files if not _contents(folder, [name])]


def fetch(published: Published, on_progress: OnProgress) -> Path:
    """The folder appears whole or not at all."""
    folder = cached_at(published)
    make_in_cache(folder.parent)
    with FileLock(folder.with_suffix(".lock")):
        if not missing(folder, published):
            return folder
        try:
            files = {name: download(url, None, on_progress) for name, url in published.urls.items()}
        except WebPage:
            raise DatasetError(f"The publisher sent a web page for a file. Get it from {published.page}.") from None
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            whole = Path(scratch) / "whole"
            try:
                for name, file in files.items():
                    _place(file, whole / name, unpack=name.endswith("/"))
            finally:
                for file in files.values():
                    shutil.rmtree(file.parent)
            if absent := missing(whole, published):
                raise DatasetError(f"The download lacks {', '.join(absent)}. Get the files from {published.page}.")
            shutil.rmtree(folder, ignore_errors=True)
            return whole.replace(folder)


def _place(file: Path, target: Path, *, unpack: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if not unpack:
        shutil.move(file, target)
        return
    unpacked = file.with_name(".unpacked")
    Unpacker(file, file.parent).unpack(file, unpacked)
    entries = list(unpacked.iterdir())
    is_one_folder = len(entries) == 1 and entries[0].is_dir()
    root = entries[0] if is_one_folder else unpacked
    shutil.copytree(root, target, copy_function=shutil.move, dirs_exist_ok=True)


def _what_to_do(method: str, setting: str, published: Published, named: Path | None, absent: list[str]) -> str:
    own = f"--set {method}.{setting}=FOLDER"
    if named:
        lacks = "is empty or not a folder" if absent == ["."] or not named.is_dir() else f"lacks {', '.join(absent)}"
        return f"{method}: {named} {lacks}. Name the folder that holds its {setting}: {own}"
    if published.urls:
        return f"{method} needs its {setting}. Fetch with `scsweep weights {method}`, or name a folder: {own}"
    return (
        f"{method} needs its {setting} (licence: {published.licence}). Download {', '.join(absent)} "
        f"from {published.page}, and name their folder: {own}"
    )


def _contents(folder: Path, names: Sequence[str]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for name in names:
        if (path := folder / name).is_dir():
            inside = [child.name for child in path.iterdir() if not child.name.startswith((".", "__pycache__"))]
            found |= _contents(folder, [str(Path(name) / child) for child in inside])
        elif path.is_file() and name != ".":
            found[str(Path(name))] = path
    return found


def _checksum(files: dict[str, Path]) -> str:
    return json_sha256({name: cached_file_sha256(path) for name, path in files.items()})
