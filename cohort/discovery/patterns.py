"""The patterns of ``--files``: matching them, and writing one for a message's advice."""

import glob
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from shlex import quote

from scsweep.cohort.file_names import stem

_MOST_NAMES_IN_ADVICE = 50


def split(pattern: str) -> list[str]:
    return [part.strip() for part in pattern.split(",") if part.strip()]


def matches(path: str, pattern: str) -> bool:
    """Against the whole path or any part of it, in any letter case. Commas separate alternatives."""
    texts = [path.lower(), *path.lower().split("/")]
    return any(fnmatchcase(text, one.lower()) for one in (pattern, *split(pattern)) for text in texts)


def option_for(wanted: Collection[str], others: Collection[str]) -> str:
    """The ``--files`` option that picks the `wanted` paths and none of the `others`."""
    first = min(wanted)
    words = [word for part in first.split("/") for word in re.findall(r"[^\W\d_]{3,}", stem(part))]
    folders = [_literal(folder) + "/*" for folder in first.split("/")[:1] if "/" in first]
    for pattern in [*folders, *(f"*{word}*" for word in words)]:
        if all(matches(path, pattern) for path in wanted) and not any(matches(path, pattern) for path in others):
            return f"--files {quote(pattern)}"
    if len(wanted) > _MOST_NAMES_IN_ADVICE:
        return f"--files and patterns for the {len(wanted)} files like {first}"
    return f"--files {quote(','.join(map(_literal, sorted(wanted))))}"


def _literal(path: str) -> str:
    return glob.escape(path).replace(",", "?")
