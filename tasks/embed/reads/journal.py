"""Deciding which of a run's reads are its inputs, and writing them down.

The journal is a file, so that the processes that a run starts can add to it.
"""

import importlib.util
import json
import os
import platform
import re
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from scsweep.methods.shipping.bundle import PackedMethod
from scsweep.methods.shipping.libraries import SCSWEEP, distributions, is_installed_file, module_release, top_level
from scsweep.util.cache import cache_folder
from scsweep.util.hashing import file_stamp

from .record import CHANGED_IN_THE_RUN, Folders, PathKind, PathRead, Reads, path_state
from .tools import tools_in, words_in

# They say where or by whom a run is made, and differ in every session or on every node.
_SESSION_VARIABLE = re.compile(
    r"HOME|USER|LOGNAME|PWD|PATH|TMPDIR|HOSTNAME|CUDA_VISIBLE_DEVICES|\w+_NUM_THREADS|(SLURM|RAY|SCSWEEP|XDG)_\w+"
)
_CACHE_VARIABLE = re.compile(r"\w+_CACHE(_DIR|_PATH)?|HF_HOME|TORCH_HOME|MPLCONFIGDIR")
_NOT_FILES = ("/proc/", "/sys/", "/dev/")
_SYSTEM_FOLDERS = ("/etc/", "/usr/", "/lib/", "/lib64/", "/bin/", "/sbin/", "/run/", "/System/", "/Library/")
# They read source to show it, or search folders for modules and commands.
_NOT_READING_INPUTS = {"linecache", "bdb", "pdb", "importlib.metadata", "pkgutil"}
_SEARCHING = {"find_spec", "which", "_get_default_tempdir"}


class Caller(NamedTuple):
    """The innermost code on the stack that is not Python's own."""

    is_users: bool
    library: str = ""
    is_incidental: bool = False
    """Whether this is part of importing a library, finding a module or showing source."""


class Journal:
    def __init__(self, method: PackedMethod, scratch: Path) -> None:
        """Nothing in `scratch`, the run's temporary folder, is an input."""
        assert method.user_code is not None
        self._method = method
        self._code = method.user_code
        self._file = scratch / "journal"
        self._scratch = f"{scratch}/"
        self._folders = Folders(working=str(Path.cwd()), code=self._code.folder)
        self._users_packages = {"__main__", *map(top_level, [*self._code.sources, *self._code.live_modules])}
        keyed = method.imports | self._code.live_modules
        self._keyed_files = {source.path for name, source in self._code.sources.items() if name in keyed}
        self._keyed_files.add(self._code.file or "")
        self._library_folders = _library_folders()
        self._added: set[tuple[str, str]] = set()
        self._copying = threading.local()
        self._file.touch()

    # Events

    def opened(self, kind: PathKind, path: Any) -> None:
        name = _as_text(path)
        if name is None:
            return
        if name.endswith(".pyc"):
            with suppress(ValueError):
                name = importlib.util.source_from_cache(name)
        if self._is_input(name):
            self._add_path(kind, name)

    def looked_for(self, path: Any) -> None:
        """A file that is found is often handed to compiled code next, which opens it unseen."""
        name = _as_text(path)
        if name is None or not self._is_input(name):
            return
        if os.path.isfile(name):  # noqa: PTH113
            self._add_path("named", name)
        elif self.caller().is_users:
            self._add_path("existence", name)

    def wrote(self, path: Any) -> None:
        if name := _as_text(path):
            self._add("written", _absolute(name))

    def named(self, texts: Iterable[str]) -> None:
        """Compiled code and other programs open files unseen, so a string that names one counts as reading it."""
        for text in filter(os.path.isfile, texts):
            absolute = _absolute(text)
            is_elsewhere = absolute.startswith((self._scratch, *_NOT_FILES, *self._library_folders))
            if not is_elsewhere and absolute not in self._keyed_files:
                self._add_path("named", text)

    def started(self, command: Iterable[Any]) -> None:
        words = list(filter(None, map(_as_text, command)))
        if not words or not self.caller().is_users:
            return
        self.named([*words[1:], *words_in(" ".join(words[1:]))])
        for tool in tools_in(words):
            if "/" not in tool:
                self._add("tool", tool)
            elif tool != sys.executable:  # This Python's version is in the key already.
                self._add_path("content", tool)

    def executed(self, module: str, path: str) -> bool:
        """One of the user's modules. Gives whether it is one that the key lacks."""
        self._users_packages.add(top_level(module))
        if module in self._method.imports or module in self._code.live_modules:
            return False
        self._add_path("content", path)
        return True

    def imported(self, module: str) -> None:
        top = top_level(module)
        if top in self._method.imports or top in sys.stdlib_module_names:
            return
        if self._is_library(top):
            self._add("library", top)
        elif file := getattr(sys.modules.get(module), "__file__", None):
            self._add_path("content", file)

    def looked_up(self, variable: str) -> None:
        frame = _asking_frame()
        is_copying = getattr(self._copying, "at", None) == (id(frame), frame.f_lasti)
        if is_copying or not isinstance(variable, str) or _SESSION_VARIABLE.fullmatch(variable):
            return
        top = top_level(_module_of(frame))
        if top not in sys.stdlib_module_names and not self._is_library(top):
            self._add("variable", variable)

    def copies_environment(self) -> None:
        """``dict(os.environ)`` looks up every variable, though the method depends on few of them."""
        frame = _asking_frame()
        self._copying.at = (id(frame), frame.f_lasti)

    # Deciding

    def caller(self) -> Caller:
        library = ""
        frame: FrameType | None = _outside_the_hooks()
        while frame is not None:
            module = _module_of(frame)
            top = top_level(module)
            function = frame.f_code.co_name
            if top in sys.stdlib_module_names:
                if module in _NOT_READING_INPUTS or function in _SEARCHING:
                    return Caller(is_users=False, is_incidental=True)
            elif not self._is_library(top):
                return Caller(is_users=not library, library=library)
            elif function == "<module>" or function in _SEARCHING:
                return Caller(is_users=False, is_incidental=True)
            elif module.startswith("scsweep.tasks.embed"):
                return Caller(is_users=False, library=library or SCSWEEP, is_incidental=library in ("", SCSWEEP))
            else:
                library = library or top
            frame = frame.f_back
        return Caller(is_users=False, library=library)  # In a thread or process that was given a library's function.

    def _is_library(self, top: str) -> bool:
        return top == SCSWEEP or (top in distributions() and top not in self._users_packages)

    def _is_input(self, name: str) -> bool:
        path = _absolute(name)
        if f"{path}/".startswith((self._scratch, *_NOT_FILES)) or path in self._keyed_files:
            return False
        caller = self.caller()
        if caller.is_incidental or is_installed_file(path, caller.library):
            return False
        return caller.is_users or not (path.startswith(self._library_folders) or "__pycache__" in Path(path).parts)

    # Writing and reading back

    def _add_path(self, kind: str, name: str) -> None:
        path = _absolute(name)
        if (kind, path) not in self._added:
            was_relative = not Path(name).is_absolute() and Path.cwd().is_relative_to(self._folders.working)
            listing = path_state("listing", Path(path)) if kind == "listing" else None
            self._add(kind, path, was_relative=was_relative, stamp=_stamp(path), listing=listing)

    def _add(self, kind: str, name: str, **details: Any) -> None:
        if (kind, name) not in self._added:
            self._added.add((kind, name))
            with self._file.open("a") as file:
                file.write(json.dumps({"kind": kind, "name": name, **details}) + "\n")

    def reads(self) -> Reads:
        """Call it once the run has ended."""
        entries = [json.loads(line) for line in self._file.read_text().splitlines()]
        reads = Reads(folders=self._folders, host=platform.node())
        written = {entry["name"] for entry in entries if entry["kind"] == "written"}
        written_so_far = set()
        paths: dict[tuple[str, str], PathRead] = {}
        for entry in entries:
            kind = entry["kind"]
            name = entry["name"]
            if kind == "written":
                written_so_far.add(name)
            elif kind == "library":
                reads.libraries[name] = module_release(name)
            elif kind == "variable":
                reads.variables[name] = None
            elif kind == "tool":
                reads.tools[name] = None
            elif name not in written_so_far and not _is_own_output(entry, written):
                read = _path_read(entry)
                paths.setdefault((read.kind, name), read)
        reads.paths = [read for _, read in sorted(paths.items())]
        return reads


def _is_own_output(entry: dict[str, Any], written: set[str]) -> bool:
    """Whether the run went on to write a file that it had only named, or had looked for in vain."""
    name = entry["name"]
    is_written = name in written or _stamp(name) != entry["stamp"]
    return is_written and (entry["kind"] == "named" or entry["stamp"] is None)


def _path_read(entry: dict[str, Any]) -> PathRead:
    kind: PathKind = "content" if entry["kind"] == "named" else entry["kind"]
    if kind == "listing":
        state = entry["listing"]
    elif kind == "existence":
        state = "exists" if entry["stamp"] else None
    elif _stamp(entry["name"]) != entry["stamp"]:
        state = CHANGED_IN_THE_RUN
    else:
        state = path_state(kind, Path(entry["name"]))
    return PathRead(kind=kind, path=entry["name"], was_relative=entry["was_relative"], state=state)


def _library_folders() -> tuple[str, ...]:
    """Where libraries keep their own files, settings and caches."""
    prefixes = {sys.prefix, sys.base_prefix}
    folders = [Path(prefix, name) for prefix in prefixes for name in ("bin", "etc", "include", "lib", "share", "ssl")]
    folders += [cache_folder().parent, *map(Path, sys.modules[SCSWEEP].__path__[:1])]
    folders += [Path(value) for name, value in os.environ.items() if _CACHE_VARIABLE.fullmatch(name) and value]
    hidden_in_home = f"{Path.home()}/."
    return (*_SYSTEM_FOLDERS, hidden_in_home, *(f"{folder}/" for folder in folders))


def _outside_the_hooks() -> FrameType:
    frame = sys._getframe()
    while _module_of(frame).startswith(__package__) and frame.f_back:
        frame = frame.f_back
    return frame


def _asking_frame() -> FrameType:
    """Of the code that asked `os.environ`, by whichever of its methods."""
    frame = _outside_the_hooks()
    while frame.f_code.co_name in ("get", "getenv", "__contains__", "__iter__") and frame.f_back:
        if top_level(_module_of(frame)) not in sys.stdlib_module_names:
            break
        frame = frame.f_back
    return frame


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _as_text(path: Any) -> str | None:
    """None for a file descriptor or an open file."""
    return os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else None


def _absolute(name: str) -> str:
    return os.path.abspath(name)  # noqa: PTH100  (`resolve` would follow links, whose targets may change.)


def _stamp(path: str) -> list[int] | None:
    try:
        return file_stamp(Path(path))
    except OSError, ValueError:
        return None
