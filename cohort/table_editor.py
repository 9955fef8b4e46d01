"""Changing and adding rows of a cohort table, while all else in the file stays as the user wrote it."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from scsweep.util.atomic import replacing
from scsweep.util.delimited import Record
from scsweep.util.spreadsheets import as_text

from .cohort_table import CohortTable
from .dataset import UNSET_KEY, is_key_field

Fields = Mapping[str, str]


class TableEditor:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._replaced: dict[int, list[Fields]] = {}
        self._added: list[Fields] = []
        if path.exists():
            self._table = CohortTable.read(path)
            with path.open(encoding="utf-8", newline="") as file:
                self._lines = file.readlines()
        else:
            self._table = CohortTable(path, ",", Record(1, 1, ["id", "path"]), [])
            self._lines = ["id,path\n"]
        self.datasets = self._table.datasets()
        """As the file had them, one for each row."""

    def replace(self, position: int, changes: Sequence[Fields]) -> None:
        """The row becomes one row for each of `changes`. Fields that those do not name keep their text."""
        self._replaced[position] = list(changes)

    def add(self, fields: Fields) -> None:
        self._added.append(fields)

    def has_column(self, name: str) -> bool:
        return name in self._table.columns

    def save(self) -> None:
        if not self._replaced and not self._added:
            return
        edits = [*self._added, *(fields for changes in self._replaced.values() for fields in changes)]
        named = (name for fields in edits for name, text in fields.items() if text or is_key_field(name))
        new_columns = [name for name in dict.fromkeys(named) if not self.has_column(name)]
        columns = [*self._table.columns, *new_columns]
        # A blank key would mean "none", so a new column of keys marks the rows that leave it unset.
        defaults = [UNSET_KEY if is_key_field(name) else "" for name in columns]

        lines = list(self._lines)
        if not lines[-1].endswith(("\n", "\r")):
            lines[-1] += self._line_end
        if new_columns:
            self._extend(lines, self._table.header, new_columns)
        width = len(self._table.columns)
        for position, row in enumerate(self._table.rows):
            if position in self._replaced:
                cells = _fitted(row.fields, width) + defaults[width:]
                self._put(lines, row, "".join(self._row(columns, cells, one) for one in self._replaced[position]))
            elif UNSET_KEY in defaults[width:]:
                self._extend(lines, row, defaults[width:])
        lines += [self._row(columns, defaults, fields) for fields in self._added]
        with replacing(self._path.resolve()) as partial:
            partial.write_text("".join(lines), encoding="utf-8", newline="")

    @property
    def _line_end(self) -> str:
        header = self._lines[self._table.header.last_line - 1]
        return header[len(header.rstrip("\r\n")) :] or "\n"

    def _text(self, cells: Sequence[str]) -> str:
        text = io.StringIO()
        csv.writer(text, delimiter=self._table.separator).writerow(cells)
        return text.getvalue().removesuffix("\r\n") + self._line_end

    def _row(self, columns: list[str], cells: list[str], changes: Fields) -> str:
        pairs = zip(columns, cells, strict=True)
        return self._text([as_text(changes[name]) if name in changes else cell for name, cell in pairs])

    def _extend(self, lines: list[str], record: Record, cells: list[str]) -> None:
        width = len(self._table.columns)
        if len(record.fields) > width:  # Its surplus is empty.
            self._put(lines, record, self._text(record.fields[:width] + cells))
            return
        padding = [""] * (1 + width - len(record.fields))
        lines[record.last_line - 1] = lines[record.last_line - 1].rstrip("\r\n") + self._text(padding + cells)

    @staticmethod
    def _put(lines: list[str], record: Record, text: str) -> None:
        """Lines keep their numbers."""
        n_further = record.last_line - record.first_line
        lines[record.first_line - 1 : record.last_line] = [text, *[""] * n_further]


def _fitted(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))
