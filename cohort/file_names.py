"""What a file's name says about its format and content."""

import re
from typing import Literal

from scsweep.util.archives import ARCHIVE

Format = Literal["archive", "hdf5", "zarr", "rds", "mtx", "text"]

_FORMATS: dict[Format, re.Pattern[str]] = {
    "archive": ARCHIVE,
    "hdf5": re.compile(r"(?i)\.(?:h5ad|h5mu|h5|hdf5|loom)(?:\.gz)?$"),
    "zarr": re.compile(r"(?i)\.zarr$"),
    "rds": re.compile(r"(?i)\.(?:rds|rda|rdata|robj)(?:\.gz)?$"),
    "mtx": re.compile(r"(?i)\.mtx(?:\.txt|\.tsv)?(?:\.gz)?$"),
    "text": re.compile(r"(?i)\.(?:csv|tsv|txt|tab|bed|counts?|st)(?:\.gz)?$"),
}
_SUFFIXES = re.compile(
    r"(?i)(?:\.(?:gz|bz2|xz|tgz|tar|zip|zarr|h5ad|h5mu|h5|hdf5|loom|rds|rda|rdata|robj|mtx|csv|tsv|txt|tab|bed|st))+$"
)
SPLICING_PART = re.compile(r"(?i)[_.-]?(?<![a-z])(?:(?:un)?spliced|ambiguous|(?:ex|intr)on(?:s|ic)?)(?![a-z])")
"""A word for some of a sample's molecules."""


def format_of(name: str) -> Format | None:
    return next((kind for kind, suffix in _FORMATS.items() if suffix.search(name)), None)


def stem(name: str) -> str:
    return _SUFFIXES.sub("", name) or name
