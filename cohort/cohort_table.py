"""Cohort tables, as spreadsheets and R save them."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from scsweep.errors import DatasetError, UsageError
from scsweep.util import delimited

from .dataset import Dataset, dataset_from

_SOURCE_COLUMNS = {"path", "accession", "url"}
_SEPARATORS = delimited.SEPARATORS.replace(" ", "")
_WIDEST = 100
_LARGEST_BYTES = 2**20


@dataclass(frozen=True)
class CohortTable:
    path: Path
    separator: str
    header: delimited.Record
    rows: list[delimited.Record]

    @classmethod
    def read(cls, path: Path) -> CohortTable:
        """The header is the first row with a column for the source."""
        lines = [line for line in delimited.lines(path) if not delimited.is_comment(line[1])]
        for position, (_, line) in enumerate(lines):
            separator = delimited.sniff([line], _SEPARATORS).separator
            if _source_titles(delimited.fields(line, separator)):
                header, *rows = delimited.records(path, lines[position:], separator)
                return cls(path, separator, header, rows)
        raise UsageError(
            f"{path} is no count table, and has no 'path' column. A cohort table has a header and a row per dataset."
        )

    @property
    def columns(self) -> list[str]:
        return [_field_name(title) for title in self.header.fields]

    def datasets(self) -> list[Dataset]:
        """One for each row; paths are relative to the table."""
        columns = self.columns
        if repeated := sorted({name for name in columns if name and columns.count(name) > 1}):
            raise UsageError(f"{self.path}: column '{repeated[0]}' appears twice. Keep one.")
        check_field_names(columns, str(self.path))
        datasets = []
        for row in self.rows:
            texts = delimited.padded(self.path, row, len(columns))
            fields = {name: _value(text) for name, text in zip(columns, texts, strict=True) if name}
            datasets.append(dataset_from(fields, self.path.parent, f"{self.path}, line {row.last_line}"))
        return datasets


def read_cohort(path: Path) -> list[Dataset]:
    datasets = CohortTable.read(path).datasets()
    if not datasets:
        raise UsageError(f"{path} has a header but no datasets. Add a row per dataset.")
    return datasets


def is_cohort_table(path: Path, *, alone: bool) -> bool:
    """A table with a column for the source.

    A source that is `alone` may be any table that is not one of counts, so that a cohort table with a fault is told so.
    Among several, such a table is a dataset that fails without stopping the others.
    """
    if path.suffix.lower() not in (".csv", ".tsv", ".txt") or not path.is_file():
        return False
    try:
        outline = delimited.outline(path)
    except DatasetError:  # Perhaps a single column of paths.
        return path.stat().st_size < _LARGEST_BYTES and (alone or _has_source_column(path))
    if len(outline.header) < _WIDEST and _source_titles(outline.header) - {"accession"}:
        return True
    from .readers.count_table import holds_measurements  # Imports anndata, which is slow.

    return not holds_measurements(outline) and (alone or _has_source_column(path))


def _has_source_column(path: Path) -> bool:
    try:
        CohortTable.read(path)
    except UsageError:
        return False
    return True


def _source_titles(titles: list[str]) -> set[str]:
    return _SOURCE_COLUMNS.intersection(map(_field_name, titles))


def check_field_names(names: Iterable[str], where: str) -> None:
    """Refuse a misspelt field, which would otherwise pass as metadata and change results in silence."""
    present = {str(name) for name in names}
    absent = sorted(set(Dataset.model_fields) - present)
    for name in sorted(present - set(Dataset.model_fields) - {"file"}):
        if meant := difflib.get_close_matches(name, absent, n=1, cutoff=0.85):
            raise UsageError(f"{where}: unknown field '{name}'. Did you mean '{meant[0]}'? If not, rename it.")


def _field_name(title: str) -> str:
    return re.sub(r"[\s.-]+", "_", title.lower())


def _value(text: str) -> str:
    if text == "NA":  # R's missing value.
        return ""
    # An apostrophe marks text that a spreadsheet would take for a formula.
    return re.sub(r"^'(?=[=+@-])", "", text)
