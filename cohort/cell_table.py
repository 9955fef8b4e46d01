"""Labels and batches from a table beside the counts, matched by cell name."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from scsweep.errors import DatasetError
from scsweep.util import delimited
from scsweep.util.hashing import digest

from .features import BARCODE

_NAME_COLUMN = re.compile(r"(?i)(?:cell[ _.]?)?(?:barcode|id|name|index)s?|cells?|bc_wells|")
_SAMPLE_COLUMN = re.compile(r"(?i)sample(?:[ _.]?(?:id|name))?|batch|library|orig\.ident|fov")
Spelling = Callable[[pd.Series], pd.Index]


@dataclass(frozen=True)
class CellTable:
    name: str
    rows: pd.DataFrame

    @classmethod
    def read(cls, path: Path) -> CellTable:
        outline = delimited.outline(path)
        records = delimited.records(path, outline.body(path), outline.separator)
        rows = [delimited.padded(path, record, len(outline.header)) for record in records]
        frame = pd.DataFrame(rows, columns=outline.header, dtype=object)
        frame = frame.loc[:, frame.ne("").any().to_numpy() | (frame.columns != "")]
        if (frame.columns == "").sum() > 1:
            raise DatasetError(f"{path.name} has several columns without a title. Give it one header row.")
        if len(repeated := frame.columns[frame.columns.duplicated()]):
            raise DatasetError(f"{path.name}: column '{repeated[0]}' appears twice. Keep one.")
        return cls(path.name, frame)

    @property
    def columns(self) -> list[str]:
        return [column for column in self.rows if column]

    def require_use(self, chosen: Iterable[str | None]) -> None:
        if not set(chosen).intersection(self.columns):
            raise DatasetError(
                f"{self.name} gives neither labels nor batches. Pass --label-key or --batch-key with one of its "
                f"columns: {', '.join(self.columns)}."
            )

    def digest(self, column: str) -> str:
        """Of all that decides that column's values, so that editing another recomputes nothing."""
        deciding = [*self._name_columns(), *self._sample_columns(), column]
        return digest(deciding, sorted(self.rows[deciding].to_numpy().tolist()))

    def for_cells(self, obs: pd.DataFrame) -> pd.DataFrame:
        """A row for each cell of `obs`; empty for one that the table lacks."""
        cells, listed = self._best_names(obs, (_exactly, _loosely))
        if _match_too_few(cells, listed):
            cells, listed = self._best_names(obs, (_exactly, _loosely, _by_sequence))
        if _match_too_few(cells, listed):
            raise DatasetError(
                f"{self.name} names only {cells.isin(listed).sum()} of the {len(cells)} cells: it has "
                f"'{self.rows.iat[0, 0]}' where the counts have '{obs.index[0]}'. "
                "Put the cells' names in its first column."
            )
        used = listed.isin(cells)
        for where, names in ((self.name, listed[used]), ("the counts", cells[cells.isin(listed)])):
            if not names.is_unique:
                raise DatasetError(
                    f"The cell '{names[names.duplicated()][0]}' appears twice in {where}, so {self.name} "
                    "cannot be matched. Name its cells SAMPLE_BARCODE, or give it a 'sample' column."
                )
        return self.rows[used].set_axis(listed[used]).reindex(cells)

    def _best_names(self, obs: pd.DataFrame, spellings: Sequence[Spelling]) -> tuple[pd.Index, pd.Index]:
        """The names of the cells and of the table's rows, in the form that matches most."""
        cell_names = [obs.index.to_series().astype(str)]
        if "barcode" in obs:
            cell_names.append(obs["barcode"].astype(str))
        pairs = [(spell(cells), spell(rows)) for spell in spellings for cells in cell_names for rows in self._names()]
        return max(pairs, key=lambda pair: (pair[0].isin(pair[1]).sum(), pair[0].is_unique and pair[1].is_unique))

    def _name_columns(self) -> list[str]:
        return [name for position, name in enumerate(self.rows) if position == 0 or _NAME_COLUMN.fullmatch(name)]

    def _sample_columns(self) -> list[str]:
        return [name for name in self.rows if _SAMPLE_COLUMN.fullmatch(name)]

    def _names(self) -> Iterator[pd.Series]:
        for column in self._name_columns():
            yield self.rows[column]
            for sample in self._sample_columns():
                if sample != column:
                    yield self.rows[sample] + "_" + self.rows[column]


def _match_too_few(cells: pd.Index, listed: pd.Index) -> bool:
    return cells.isin(listed).sum() < min(len(cells), len(listed)) / 2


def _exactly(names: pd.Series) -> pd.Index:
    return pd.Index(names)


def _loosely(names: pd.Series) -> pd.Index:
    """R turns "-" into ".", many tools drop Cell Ranger's "-1", and velocyto puts an "x" in its place."""
    plain = names.str.replace(r"[-.:#]", "_", regex=True)
    return pd.Index(plain.str.replace(r"(?<=[ACGT]{8})(?:_1|x)$", "", regex=True))


def _by_sequence(names: pd.Series) -> pd.Index:
    """For names of which only one side has the sample in front."""
    return pd.Index(names.str.extract(f"({BARCODE})", expand=False).fillna(names))
