"""Delimited text as Excel, R and Windows save it."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from scsweep.errors import DatasetError

_SEPARATORS = "\t,;| "
_SAMPLED_LINES = 40
_LONGEST_LINE = 2**27


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """Numbered lines that hold more than separators."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
                if len(line) == _LONGEST_LINE:
                    raise DatasetError(
                        f"{path.name}, line {number} is over {_LONGEST_LINE:,} characters. Is it a table?"
                    )
                if "\0" in line:
                    raise DatasetError(f"{path.name}, line {number} holds a zero byte. Save it as 'CSV UTF-8'.")
                if re.search(r'[^\s,;|"]', line):
                    yield number, line.rstrip("\n")
    except UnicodeDecodeError:
        raise DatasetError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DatasetError(f"{path.name} is truncated or damaged ({error}). Copy or download it again.") from None


def fields(line: str, separator: str) -> list[str]:
    try:
        return [
            field.strip() for field in next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
        ]
    except csv.Error:  # One field of enormous length: this is not the separator.
        return [line]


@dataclass(frozen=True)
class Outline:
    separator: str
    header: list[str]
    """As wide as the rows. R leaves out the name of the first column."""
    header_line: int
    first_rows: list[list[str]]

    def body(self, path: Path) -> Iterator[tuple[int, str]]:
        return ((number, line) for number, line in lines(path) if number > self.header_line and not _is_comment(line))


def _is_comment(line: str) -> bool:
    return line.startswith(("# ", "##", "sep="))


def outline(path: Path) -> Outline:
    """The separator is the one that splits the first lines alike, and the header is the first full row."""
    with closing(lines(path)) as source:  # type: ignore[type-var]
        head = list(islice((item for item in source if not _is_comment(item[1])), _SAMPLED_LINES))
    best: tuple[tuple[bool, int, int], str] | None = None
    for separator in _SEPARATORS:
        widths = Counter(len(fields(line, separator)) for _, line in head[1:][-10:])
        if widths and (usual := max(widths, key=lambda width: (widths[width], width))) > 1:
            # Names and labels hold spaces, so a space separates only where nothing else does.
            merit = (separator != " ", widths[usual], usual)
            best = max(best or (merit, separator), (merit, separator))
    if best is None:
        raise DatasetError(f"{path.name} is not a table: it needs a header and rows of at least two columns.")
    (_, _, width), separator = best
    rows = [(number, fields(line, separator)) for number, line in head]
    for position, (number, row) in enumerate(rows[:-1]):
        filled = sum(map(bool, row))
        # A title fills one cell. Over two columns so does a header, but then it is the second or the only one.
        titled = filled == 1 and row[0] and (len(row) > 1 or width > 2 or len(rows[position + 1][1]) == 1)
        if len(row) in (width, width - 1) and filled >= (width - 1) / 2 and not titled:
            return Outline(separator, [""] * (width - len(row)) + row, number, [row for _, row in rows[position + 1 :]])
    raise DatasetError(f"{path.name} has no header as wide as its rows of {width} values. Check its first lines.")
