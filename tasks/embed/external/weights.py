"""Weights and unpackaged code: fetched on request or named as a folder, and known by their checksum."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from scsweep.errors import DatasetError, NotAtHand, ProgramError, UsageError
from scsweep.methods.program import Published
from scsweep.util.archives import Unpacker
from scsweep.util.cache import cache_folder, make_in_cache
from scsweep.util.download import OnProgress, WebPage, download
from scsweep.util.hashing import cached_file_sha256, json_sha256

_ZIP_START = b"PK\x03\x04"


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
        # A named folder may hold other weights on purpose, so only fetched ones must have the expected checksums.
        if absent := missing(folder, published) if named else to_fetch(published):
            advice = _what_to_do(method, setting, published, named, absent)
            raise UsageError(advice) if named else NotAtHand(advice)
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


def to_fetch(published: Published) -> list[str]:
    """The files that the cache lacks, or holds with another checksum than the expected one."""
    folder = cached_at(published)
    return missing(folder, published) or _changed(folder, published)


def fetch(published: Published, on_progress: OnProgress) -> Path:
    """The folder appears whole or not at all."""
    folder = cached_at(published)
    make_in_cache(folder.parent)
    with FileLock(folder.with_suffix(".lock")):
        if not to_fetch(published):
            return folder
        try:
            files = {
                name: download(url, published.sha256.get(name), on_progress) for name, url in published.urls.items()
            }
        except WebPage:
            raise DatasetError(f"The publisher sent a web page for a file. Get it from {published.page}.") from None
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            whole = Path(scratch) / "whole"
            try:
                for name, file in files.items():
                    _place(file, name, whole, published.files)
            finally:
                for file in files.values():
                    shutil.rmtree(file.parent)
            if absent := missing(whole, published):
                raise DatasetError(f"The download lacks {', '.join(absent)}. Get the files from {published.page}.")
            if changed := _changed(whole, published):
                raise DatasetError(
                    f"The download's {', '.join(changed)} does not have the expected SHA-256: it has changed. "
                    f"To use it all the same, get it from {published.page} and name its folder."
                )
            shutil.rmtree(folder, ignore_errors=True)
            return whole.replace(folder)


def _place(file: Path, name: str, whole: Path, files: Sequence[str]) -> None:
    """Put one download at its path in the folder. Of an archive, only what is among `files` is unpacked."""
    target = whole / name
    target.parent.mkdir(parents=True, exist_ok=True)
    if not name.endswith("/"):
        shutil.move(file, target)
        return
    read = _within(name, files)
    unpacked = file.with_name(".unpacked")
    unpacked.mkdir()
    archive = _with_suffix_of_its_kind(file)
    Unpacker(archive, file.parent, lambda member: _is_read(member, read)).unpack(archive, unpacked)
    shutil.copytree(_root(unpacked, read), target, copy_function=shutil.move, dirs_exist_ok=True)


def _within(folder: str, files: Sequence[str]) -> list[str]:
    """The parts of a subfolder that `files` cover, as paths from it."""
    if any(Path(folder).is_relative_to(file) for file in files):
        return ["."]
    return [str(Path(file).relative_to(folder)) for file in files if Path(file).is_relative_to(folder)]


def _is_read(member: str, read: Sequence[str]) -> bool:
    """An archive may have the files at its top, or one folder down."""
    path = Path(member)
    return any(path.is_relative_to(name) or Path(*path.parts[1:]).is_relative_to(name) for name in read)


def _root(unpacked: Path, read: Sequence[str]) -> Path:
    entries = sorted(unpacked.iterdir())
    is_one_folder = len(entries) == 1 and entries[0].is_dir()
    candidates = [*entries, unpacked] if is_one_folder else [unpacked, *entries]
    return next((folder for folder in candidates if any(_contents(folder, [name]) for name in read)), unpacked)


def _with_suffix_of_its_kind(archive: Path) -> Path:
    """A shared folder's address gives a zip file without saying so."""
    with archive.open("rb") as content:
        is_zip = content.read(len(_ZIP_START)) == _ZIP_START
    return archive.rename(archive.with_suffix(".zip")) if is_zip else archive


def _changed(folder: Path, published: Published) -> list[str]:
    """The files that do not have their expected checksum. An archive's is checked as it arrives."""
    expected = {name: checksum.lower() for name, checksum in published.sha256.items() if not name.endswith("/")}
    found = {name: cached_file_sha256(folder / name) for name in expected if (folder / name).is_file()}
    return [name for name in expected if found.get(name) != expected[name]]


def listed(names: Sequence[str]) -> str:
    return "all the files" if "." in names else ", ".join(names)


def _what_to_do(method: str, setting: str, published: Published, named: Path | None, absent: list[str]) -> str:
    own = f"--set {method}.{setting}=FOLDER"
    if named:
        lacks = "is empty or not a folder" if "." in absent or not named.is_dir() else f"lacks {', '.join(absent)}"
        return f"{method}: {named} {lacks}. Name the folder that holds its {setting}: {own}"
    if published.urls:
        return f"{method} needs its {setting}. Fetch with `scsweep weights {method}`, or name a folder: {own}"
    return (
        f"{method} needs its {setting} (licence: {published.licence}). Download {listed(absent)} "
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
