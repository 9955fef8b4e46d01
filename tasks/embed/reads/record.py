"""What a run read, and whether it is still the same here."""

import os
import platform
import shutil
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from scsweep.methods.shipping.libraries import module_release
from scsweep.util.hashing import cached_file_sha256, digest

PathKind = Literal["content", "listing", "existence"]
CHANGED_IN_THE_RUN = "changed in the run"


class PathRead(BaseModel):
    kind: PathKind
    path: str
    """Absolute, with links left as they are."""
    was_relative: bool
    state: str | None
    """None where nothing was there."""


class Folders(BaseModel, frozen=True):
    """The folders with which a method's files are expected to move."""

    working: str = ""
    code: str | None = None


class Reads(BaseModel):
    folders: Folders = Folders()
    host: str = ""
    paths: list[PathRead] = []
    libraries: dict[str, str] = {}
    """Those that the method's key lacks, as they were imported by a computed name or from a module found late."""
    variables: dict[str, str | None] = {}
    """A digest of each one's value."""
    tools: dict[str, str | None] = {}
    """A digest of each command that was looked up on the PATH."""
    isolated: bool = True
    """False where the run shared its process with a user's other code."""

    def with_this_environment(self) -> Reads:
        """The driver's variables and tools stand for a node's, since only the driver's can be checked on resuming."""
        variables = {name: variable_state(name) for name in self.variables}
        tools = {name: tool_state(name) for name in self.tools}
        return self.model_copy(update={"variables": variables, "tools": tools})


def path_state(kind: PathKind, path: Path) -> str | None:
    try:
        if kind == "content":
            return cached_file_sha256(path) if path.is_file() else None
        if kind == "listing":
            return digest(sorted(name for name in os.listdir(path) if name != "__pycache__"))  # noqa: PTH208
        return "exists" if path.exists() else None
    except OSError:
        return None


def variable_state(name: str) -> str | None:
    return digest(name, os.environ[name]) if name in os.environ else None


def tool_state(name: str) -> str | None:
    found = shutil.which(name)
    return path_state("content", Path(found)) if found else None


class Checker:
    """Compares records with this machine, looking at each file once."""

    def __init__(self) -> None:
        self._path_state = lru_cache(None)(path_state)
        self._tool_state = lru_cache(None)(tool_state)
        self.unchecked: set[str] = set()
        """What another machine's runs read, and this one does not have."""

    def changes(self, reads: Reads, folders: Folders) -> dict[str, str | None]:
        """The present state of everything that differs from the record."""
        return dict(self._changes(reads, folders))

    def _changes(self, reads: Reads, folders: Folders) -> Iterator[tuple[str, str | None]]:
        is_other_machine = reads.host != platform.node()
        for read in reads.paths:
            places = _places(read, reads.folders, folders)
            if is_other_machine and read.state and not any(os.path.exists(place.parent) for place in places):  # noqa: PTH110
                self.unchecked.add(read.path)
                continue
            for place in places:
                if (state := self._path_state(read.kind, place)) != read.state:
                    yield str(place), state
        for name, recorded in reads.tools.items():
            state = self._tool_state(name)
            if state is None and (is_other_machine or recorded is None):
                self.unchecked.add(name)
            elif state != recorded:
                yield name, state
        for name, recorded in reads.variables.items():
            if variable_state(name) != recorded:
                yield f"${name}", variable_state(name)
        for name, recorded in reads.libraries.items():
            if module_release(name) != recorded:
                yield name, module_release(name)


def _places(read: PathRead, then: Folders, now: Folders) -> list[Path]:
    """Where the same code would look now. An absolute path may be written out, or built from a folder that moved."""
    path = Path(read.path)
    if read.was_relative:
        return [Path(os.path.normpath(Path(now.working, os.path.relpath(path, then.working))))]
    if then.code and now.code and path.is_relative_to(then.code):
        moved = Path(now.code, path.relative_to(then.code))
        return [moved, path] if os.path.exists(path) else [moved]  # noqa: PTH110
    candidates = [path]
    for old, new in ((then.working, now.working), (then.code, now.code)):
        if old and new:
            candidates.append(Path(os.path.normpath(Path(new, os.path.relpath(path, old)))))
    return list(filter(os.path.exists, candidates)) or [path]
