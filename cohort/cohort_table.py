"""Cohort tables, as spreadsheets and R save them."""

import csv
import difflib
import io
import re
from collections.abc import Iterable
from pathlib import Path

from scsweep.errors import DatasetError, UsageError

from .dataset import Dataset, dataset_from

_SOURCE_COLUMNS = {"path", "accession", "url"}
_WIDEST = 100


def is_cohort_table(path: Path) -> bool:
    """Any plain text table that is not one of counts, so that a cohort table with a fault is told so."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt") or not path.is_file():
        return False
    from scsweep.util import delimited

    try:
        outline = delimited.outline(path)
    except DatasetError:
        return path.stat().st_size < 2**20
    if len(outline.header) < _WIDEST and "path" in map(str.lower, outline.header):
        return True
    from .readers.count_table import is_count_table

    return not is_count_table(outline)


def read_cohort(path: Path) -> list[Dataset]:
    """One dataset per row; paths are relative to the table."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    header, rows = _split(text, path)
    if repeated := sorted({name for name in header if name and header.count(name) > 1}):
        raise UsageError(f"{path}: column '{repeated[0]}' appears twice. Keep one.")
    check_field_names(header, str(path))
    datasets = []
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise UsageError(
                f"{path}, line {line}: {len(cells)} values under {len(header)} columns. "
                "Quote values that hold the separator."
            )
        padded = cells + [""] * (len(header) - len(cells))
        # R writes a missing value as NA.
        fields = {name: "" if cell == "NA" else cell for name, cell in zip(header, padded, strict=False) if name}
        # An apostrophe marks text that a spreadsheet would take for a formula.
        fields = {name: re.sub(r"^'(?=[=+@-])", "", cell) for name, cell in fields.items()}
        datasets.append(dataset_from(fields, path.parent, f"{path}, line {line}"))
    if not datasets:
        raise UsageError(f"{path} has a header but no datasets. Add a row per dataset.")
    return datasets


def check_field_names(names: Iterable[str], where: str) -> None:
    """Refuse a misspelt field, which would otherwise pass as metadata and change results in silence."""
    present = {str(name) for name in names}
    absent = sorted(set(Dataset.model_fields) - present)
    for name in sorted(present - set(Dataset.model_fields) - {"file"}):
        for meant in difflib.get_close_matches(name, absent, n=1, cutoff=0.85):
            raise UsageError(f"{where}: unknown field '{name}'. Did you mean '{meant}'? If not, rename it.")


def _split(text: str, path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header is the first row with a `path` column, under whichever separator gives one."""
    candidates = []
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise UsageError(f"{path}, line {reader.line_num}: {error}. Is it a cohort table?") from None
        rows = [(line, cells) for line, cells in rows if any(cells) and not cells[0].startswith("# ")]
        for index, (_, cells) in enumerate(rows):
            header = [re.sub(r"[\s.-]+", "_", cell.lower()) for cell in cells]
            if _SOURCE_COLUMNS & set(header):
                candidates.append((header, rows[index + 1 :]))
                break
    if not candidates:
        raise UsageError(
            f"{path} is no count table, and has no 'path' column. A cohort table has a header and a row per dataset."
        )
    return max(candidates, key=lambda candidate: len(candidate[0]))
