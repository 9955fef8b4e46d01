"""Which of a dataset's cell columns plays which role, such as the label or the batch."""

import re
from collections.abc import Iterable, Sequence

from scsweep.errors import DatasetError

from .dataset import Dataset

LABEL = "label"
BATCH = "batch"
DONOR = "donor"
KEEP = "keep"
"""A condition that integration must preserve. It has no usual column: one named ``keep`` is mostly a filter."""
USUAL_COLUMNS = {LABEL: "cell_type", BATCH: "batch"}
"""The roles that every sweep looks for. A suite may read others, such as `DONOR`, whose usual column has that name."""
LIKELY_NAMES = {
    LABEL: re.compile(r"(?i)type|label|annot|cluster|class|line$"),
    BATCH: re.compile(r"(?i)batch|donor|sample|librar|patient|ident$|^tech|protocol|chemistry|platform|study|dataset"),
}
"""Of the columns that are suggested for a role that has none."""


def choose_columns(dataset: Dataset, available: Sequence[str], roles: Iterable[str] = ()) -> dict[str, str]:
    """The column of each role that has one. The dataset's field ``ROLE_key`` names it, in any letter case."""
    chosen = {}
    for role in dict.fromkeys([*USUAL_COLUMNS, *roles]):
        named = getattr(dataset, f"{role}_key", None)
        if role == KEEP and not named:
            continue
        if column := _find_column(dataset.id, available, named, USUAL_COLUMNS.get(role, role)):
            chosen[role] = column
    if LABEL in chosen and chosen[LABEL] == chosen.get(BATCH):
        raise DatasetError(
            f"'{chosen[LABEL]}' is both the label and the batch column, which would show methods the labels. "
            "Change one, or pass --batch-key ''."
        )
    return chosen


def _find_column(dataset: str, available: Sequence[str], named: str | None, usual: str) -> str | None:
    if named == "":
        return None
    name = named or usual
    if name in available:
        return name
    columns = list(dict.fromkeys(available))
    matches = [column for column in columns if _without_punctuation(column) == _without_punctuation(name)]
    if len(matches) == 1:
        return matches[0]
    if named is None and not matches:
        return None
    choices = ", ".join(matches or columns) or "none"
    raise DatasetError(f"{dataset} has no cell column '{name}'. Choose from: {choices}.")


def _without_punctuation(name: str) -> str:
    return re.sub(r"[\s._-]+", "", name.lower())
