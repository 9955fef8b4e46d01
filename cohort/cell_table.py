"""Labels and batches from a table beside the counts, matched by cell name."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from scsweep.errors import DatasetError
from scsweep.util import delimited
from scsweep.util.hashing import digest

_NAME_COLUMN = re.compile(r"(?i)(?:cell[ _.]?)?(?:barcode|id|name)s?|cells?|index|")
_SAMPLE_COLUMN = re.compile(r"(?i)sample(?:[ _.]?(?:id|name))?|batch|library|orig\.ident")


@dataclass(frozen=True)
class CellTable:
    name: str
    rows: pd.DataFrame

    @classmethod
    def read(cls, path: Path) -> "CellTable":
        outline = delimited.outline(path)
        records = delimited.records(path, outline.body(path), outline.separator)
        rows = [delimited.padded(path, record, len(outline.header)) for record in records]
        frame = pd.DataFrame(rows, columns=outline.header, dtype=object)
        frame = frame.loc[:, frame.ne("").any().to_numpy() | (frame.columns != "")]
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
        deciding = [name for name in self.rows if name == column or _SAMPLE_COLUMN.fullmatch(name)]
        rows = self.rows[list(dict.fromkeys([*self._name_columns(), *deciding]))].to_numpy().tolist()
        return digest(sorted(rows))

    def for_cells(self, obs: pd.DataFrame) -> pd.DataFrame:
        """A row for each cell of `obs`; empty for one that the table lacks."""
        cells = [obs.index.to_series().astype(str), *([obs["barcode"].astype(str)] if "barcode" in obs else [])]
        pairs = [
            (spell(ours), spell(theirs)) for spell in (_exactly, _loosely) for ours in cells for theirs in self._names()
        ]
        ours, theirs = max(
            pairs, key=lambda pair: (pair[0].isin(pair[1]).sum(), pair[0].is_unique and pair[1].is_unique)
        )
        matched = ours.isin(theirs)
        if matched.sum() < min(len(ours), len(theirs)) / 2:
            raise DatasetError(
                f"{self.name} names only {matched.sum()} of the {len(ours)} cells: it has '{self.rows.iat[0, 0]}' "
                f"where the counts have '{obs.index[0]}'. Put the cells' names in its first column."
            )
        used = theirs.isin(ours)
        for where, names in ((self.name, theirs[used]), ("the counts", ours[matched])):
            if not names.is_unique:
                raise DatasetError(
                    f"The cell '{names[names.duplicated()][0]}' appears twice in {where}, so {self.name} "
                    "cannot be matched. Name its cells SAMPLE_BARCODE, or give it a 'sample' column."
                )
        return self.rows[used].set_axis(theirs[used]).reindex(ours)

    def _name_columns(self) -> list[str]:
        return [name for position, name in enumerate(self.rows) if position == 0 or _NAME_COLUMN.fullmatch(name)]

    def _names(self) -> Iterator[pd.Series]:
        for column in self._name_columns():
            yield self.rows[column]
            yield from (self.rows[s] + "_" + self.rows[column] for s in self.rows if _SAMPLE_COLUMN.fullmatch(s))


def _exactly(names: pd.Series) -> pd.Index:
    return pd.Index(names)


def _loosely(names: pd.Series) -> pd.Index:
    """R turns "-" into ".", and many tools drop Cell Ranger's "-1"."""
    return pd.Index(names.str.replace(r"[-.:#]", "_", regex=True).str.replace(r"(?<=[ACGT]{8})_1$", "", regex=True))
