"""The rule for every output folder: scsweep replaces or removes only what it wrote, recorded, and finds unchanged."""

import json
import time
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from scsweep.errors import UsageError
from scsweep.util.hashing import sha256

from .files import Files

SET_ASIDE = "set-aside"
"""In a sweep's folder, what may be a user's work and cannot stay where it was. It is as private as the shards."""

_RECORD = ".scsweep-{group}-files.json"
_FIELD = "sha256"
_NAMES_SHOWN = 5


class OwnedFiles:
    """One command's files in a folder. Several `group`s can share a folder without touching each other's."""

    def __init__(self, files: Files, group: str = "sweep") -> None:
        self._files = files
        self._record_name = _RECORD.format(group=group)

    @property
    def is_recorded(self) -> bool:
        return self._files.has(self._record_name)

    def names(self) -> list[str]:
        return list(self._checksums())

    def foreign(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that exist, and are not as scsweep left them."""
        checksums = self._checksums()
        return [name for name in names if self._is_foreign(name, checksums.get(name, []))]

    def require_own(self, names: Iterable[str]) -> None:
        if foreign := self.foreign(names):
            raise self._refusal(foreign)

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Writes none of them if one would replace a user's file."""
        new = {name: [sha256(content)] for name, content in contents.items()}
        old = self._checksums()
        either = {name: [*old.get(name, []), *new[name]] for name in new}
        if foreign := [name for name in new if self._is_foreign(name, either[name])]:
            raise self._refusal(foreign)
        # Recorded first, so that a kill leaves no file that is taken for a user's.
        self._record(old | either)
        for name, content in contents.items():
            self._files.put(name, content)
        self._record(old | new)

    def replace_with(self, built: Path) -> None:
        """Write a local folder's files, and remove the group's others. Refuses if a user has changed one of those."""
        paths = filter(Path.is_file, built.rglob("*"))
        contents = {path.relative_to(built).as_posix(): path.read_bytes() for path in paths}
        stale = [name for name in self.names() if name not in contents]
        self.require_own(stale)
        self.write(contents)
        self.remove(stale)
        self._files.remove_partial_writes()

    def remove_all(self) -> list[str]:
        """Gives those that stay because a user has changed them."""
        kept = self.remove(self.names())
        if not kept:
            self._files.remove(self._record_name)
        self._files.remove_partial_writes()
        return kept

    def remove(self, names: Iterable[str]) -> list[str]:
        """Gives those that stay because they are not scsweep's."""
        names = list(names)
        kept = self.foreign(names)
        removed = set(names) - set(kept)
        for name in removed:
            self._files.remove(name)
        checksums = self._checksums()
        if removed & checksums.keys():
            self._record({name: checksums[name] for name in checksums if name not in removed})
        return kept

    def adopt(self, names: Iterable[str]) -> None:
        """Record files that are known to be scsweep's, from a release that recorded nothing."""
        found = {name: [sha256(content)] for name in names if (content := self._files.get(name)) is not None}
        self._record(self._checksums() | found)

    def _is_foreign(self, name: str, checksums: list[str]) -> bool:
        if self._files.is_obstructed(name):
            return True
        content = self._files.get(name)
        return content is not None and sha256(content) not in checksums

    def _refusal(self, names: list[str]) -> UsageError:
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        return UsageError(
            f"{', '.join(names[:_NAMES_SHOWN])}{more} in {self._files.root} would be overwritten or removed, and "
            "scsweep did not write it, or it has been changed since. Move it away, or choose another --out."
        )

    def _checksums(self) -> dict[str, list[str]]:
        """By name. A file has two while it is being replaced."""
        if self._files.is_obstructed(self._record_name):
            raise self._refusal([self._record_name])
        content = self._files.get(self._record_name)
        if content is None:
            return {}
        try:
            checksums = dict(json.loads(content)[_FIELD])
        except ValueError, KeyError, TypeError:
            raise self._refusal([self._record_name]) from None
        if any(name.startswith("/") or ".." in name.split("/") for name in checksums):
            raise self._refusal([self._record_name])
        return checksums

    def _record(self, checksums: dict[str, list[str]]) -> None:
        self._files.put(self._record_name, json.dumps({_FIELD: checksums}, sort_keys=True).encode())


def is_recorded_anywhere(path: Path) -> bool:
    """Whether some command has recorded this local file as its own."""
    prefix, suffix = _RECORD.split("{group}")
    for folder in path.parents:
        for record in folder.glob(f"{prefix}*{suffix}"):
            group = record.name.removeprefix(prefix).removesuffix(suffix)
            if path == record or path.relative_to(folder).as_posix() in OwnedFiles(Files(folder), group).names():
                return True
    return False


def new_set_aside_folder() -> str:
    """A name inside a sweep's folder that nothing has yet."""
    return f"{SET_ASIDE}/{time.strftime('%Y-%m-%d')}-{uuid.uuid4().hex[:8]}"


def set_aside(source: Files, names: Iterable[str], sweep: Files) -> str | None:
    """Move files that scsweep probably wrote, but did not record, into a sweep's folder. Gives where, if any exist."""
    folder = new_set_aside_folder()
    present = [name for name in names if source.has(name) and not source.is_obstructed(name)]
    for name in present:
        sweep.put(f"{folder}/{name}", source.get(name) or b"")
        source.remove(name)
    return f"{sweep.root}/{folder}" if present else None
