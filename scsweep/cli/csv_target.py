"""Naming a file with ``--csv`` asks for it to be written, unless it is one that a sweep or its data consists of."""

import re
from collections.abc import Iterable
from pathlib import Path

from scsweep.errors import UsageError
from scsweep.tasks.store.owned import is_recorded_anywhere

_SOURCE_COLUMNS = {b"path", b"accession", b"url"}


def require_writable(target: Path, protected: Iterable[Path]) -> None:
    """`protected` are files, and folders whose files are."""
    if _is_among(target, protected) or is_recorded_anywhere(target.resolve()):
        raise UsageError(f"--csv {target}: that file belongs to the sweep or its data. Give another name.")
    if _is_cohort_table(target):
        raise UsageError(f"--csv {target}: that file is a cohort table. Give another name.")


def _is_among(target: Path, protected: Iterable[Path]) -> bool:
    for path in protected:
        if target.resolve() == path.resolve():
            return True
        if not (target.exists() and path.exists()):
            continue
        # Through links too, which a data folder may consist of.
        if target.samefile(path) or any(place.is_relative_to(path.resolve()) for place in _places(target)):
            return True
    return False


def _places(target: Path) -> tuple[Path, Path]:
    return target.resolve(), target.parent.resolve() / target.name


def _is_cohort_table(path: Path) -> bool:
    """By its header, since a sweep does not record which table listed its datasets."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.readline(2**16).lower()
    return bool(_SOURCE_COLUMNS & {name.strip(b"\xef\xbb\xbf\"' \r\n") for name in re.split(rb"[,;\t]", header)})
