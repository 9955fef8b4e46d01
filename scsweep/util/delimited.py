"""Delimited text as Excel, R and Windows save it. Every table's separator is found here."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from scsweep.errors import DatasetError

SEPARATORS = "\t;|, "
"""In order of preference. The comma is late because it may be a decimal mark."""
_SAMPLED_LINES = 40
_LONGEST_LINE = 2**27
_CONTENT = re.compile(r'[^\s,;|"]')

Line = tuple[int, str]


class NotATable(DatasetError):
    """The file is whole, but it is not delimited text."""


def lines(path: Path) -> Generator[Line, None, None]:
    """Numbered lines that hold more than separators."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
                if len(line) == _LONGEST_LINE:
                    raise NotATable(f"{path.name}, line {number} is over {_LONGEST_LINE:,} characters. Is it a table?")
                if "\0" in line:
                    raise NotATable(f"{path.name}, line {number} holds a zero byte. Save it as 'CSV UTF-8'.")
                if _CONTENT.search(line):
                    yield number, line.rstrip("\n")
    except UnicodeDecodeError:
        raise NotATable(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DatasetError(f"{path.name} is truncated or damaged ({error}). Copy or download it again.") from None


def is_comment(line: str) -> bool:
    """A lone "#" before a word is not one: headers start with "#chrom" or "#barcode"."""
    return line.startswith(("# ", '"# ', "##", "sep=")) or line.rstrip() == "#"


def first_lines(path: Path) -> list[Line]:
    """Enough to tell what the file holds, without comments."""
    with closing(lines(path)) as source:
        return list(islice((line for line in source if not is_comment(line[1])), _SAMPLED_LINES))


def fields(line: str, separator: str) -> list[str]:
    try:
        row = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # One field of enormous length: this is not the separator.
        return [line]
    return [field.strip() for field in row]


class Record(NamedTuple):
    first_line: int
    last_line: int
    fields: list[str]


def records(path: Path, numbered: Iterable[Line], separator: str) -> Iterator[Record]:
    """The rows that these lines of `path` make. A quoted value may span lines."""
    listed = list(numbered)
    reader = csv.reader((f"{line}\n" for _, line in listed), delimiter=separator, skipinitialspace=True)
    lines_used = 0
    try:
        for row in reader:
            yield Record(listed[lines_used][0], listed[reader.line_num - 1][0], [field.strip() for field in row])
            lines_used = reader.line_num
    except csv.Error as error:
        raise NotATable(f"{path.name}, line {listed[lines_used][0]}: {error}. Check its quotes.") from None


def padded(path: Path, record: Record, width: int) -> list[str]:
    """A record's fields, as many as the header has."""
    if any(record.fields[width:]):
        raise NotATable(
            f"{path.name}, line {record.last_line}: {len(record.fields)} values under {width} columns. "
            "Quote values that hold the separator."
        )
    return record.fields[:width] + [""] * (width - len(record.fields))


class Dialect(NamedTuple):
    separator: str
    width: int


def sniff(sample: Sequence[str], separators: str = SEPARATORS) -> Dialect:
    """The separator that splits the most lines alike. Lines that none splits are one column wide."""
    merits = {}
    for separator in separators:
        widths = Counter(len(fields(line, separator)) for line in sample)
        agreeing, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
        if width > 1:
            # Names and labels hold spaces, so a space separates only where nothing else does.
            merits[Dialect(separator, width)] = (separator != " ", agreeing, separator == "\t", width)
    return max(merits, key=merits.__getitem__, default=Dialect(",", 1))


@dataclass(frozen=True)
class Outline:
    separator: str
    header: list[str]
    """As wide as the rows. R leaves out the name of the first column."""
    header_line: int
    first_rows: list[list[str]]

    def body(self, path: Path) -> Iterator[Line]:
        return ((number, line) for number, line in lines(path) if number > self.header_line and not is_comment(line))


def outline(path: Path) -> Outline:
    """The separator, and the header, which is the first full row."""
    head = first_lines(path)
    separator, width = sniff([line for _, line in head[1:][-10:]])
    if width == 1:
        raise NotATable(f"{path.name} is not a table: it needs a header and rows of at least two columns.")
    rows = [fields(line, separator) for _, line in head]
    for position, row in enumerate(rows[:-1]):
        is_full = len(row) in (width, width - 1) and sum(map(bool, row)) >= (width - 1) / 2
        if is_full and not _is_title(row, rows[position + 1], width):
            header = [""] * (width - len(row)) + row
            return Outline(separator, header, head[position][0], rows[position + 1 :])
    raise NotATable(f"{path.name} has no header as wide as its rows of {width} values. Check its first lines.")


def _is_title(row: list[str], next_row: list[str], width: int) -> bool:
    if not row[0] or any(row[1:]):
        return False
    # R's header over two columns is one word too, but the next row is then a full one.
    return len(row) > 1 or width > 2 or len(next_row) == 1
