"""A program with its settings, scripts and checksums, in a form that any worker can run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from scsweep.errors import ProgramError, UsageError
from scsweep.methods import external
from scsweep.methods.contract import Method
from scsweep.methods.program import Program, Published
from scsweep.methods.shipping.bundle import PackedMethod, describe
from scsweep.util.hashing import cached_file_sha256, digest

from .environments import check_buildable, environment_digest
from .weights import Asset

# Raise this whenever the files that a program is given could change for the same data.
CONTRACT_VERSION = 1
_LARGEST_SENT = 2**22
_HELPER = Path(external.__file__).with_name("scsweep_job.py")


@dataclass(frozen=True)
class PackedProgram:
    declared: Program
    sent: dict[str, bytes]
    """The files that are written into the job's folder."""
    in_place: dict[str, Asset]
    """Files that are too large to send, or outside the program's folder. Every node must have them."""
    assets: dict[str, Asset]
    settings: dict[str, Any]


def pack_program(method: Method, settings: Mapping[str, Any], locate: Callable[[str], Path] = Path) -> PackedMethod:
    """Raises `UsageError` for whatever is missing. `locate` gives the folder that a setting's text means."""
    declared = method.function
    assert isinstance(declared, Program)
    try:
        check_buildable(declared.environment)
    except ProgramError as error:
        raise UsageError(f"The method '{method.name}' cannot be set up: {error}") from None
    assets = {}
    for name, published in declared.assets.items():
        named_folder = locate(settings[name]).absolute() if settings[name] else None
        assets[name] = Asset.find(method.name, name, published, named_folder)
    try:
        values = to_jsonable_python(dict(settings))
    except PydanticSerializationError as error:
        raise UsageError(f"Method '{method.name}': its settings must be JSON values. {error}") from None

    sent = {_HELPER.name: _HELPER.read_bytes()}
    in_place = {}
    for name, path in declared.files.items():
        if is_inside_folder(name) and path.stat().st_size <= _LARGEST_SENT:
            sent[name] = path.read_bytes()
        else:
            in_place[name] = Asset.find(method.name, name, Published("", "", [path.name]), path.parent)

    shown = values | {name: f"sha256:{asset.sha256}" for name, asset in assets.items()}
    if declared.environment:
        shown["environment"] = environment_digest(declared.environment)
    described = describe(method, shown, _identity(method, declared, shown))
    return replace(described, program=PackedProgram(declared, sent, in_place, assets, values))


def is_inside_folder(name: str) -> bool:
    """Whether a file's name stays below the folder that it starts from."""
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _identity(method: Method, declared: Program, settings: Mapping[str, Any]) -> str:
    files = {**declared.files, _HELPER.name: _HELPER}
    checksums = {name: cached_file_sha256(path) for name, path in files.items()}
    # A file that the command names counts by its content alone, since its name may be a path.
    command = [checksums.get(word, word) for word in declared.command]
    others = {name: checksum for name, checksum in checksums.items() if name not in declared.command}
    return digest(command, others, settings, declared.format, method.needs_batches, method.version, CONTRACT_VERSION)
