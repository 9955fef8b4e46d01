"""Tables that users open in a spreadsheet."""

from typing import Any

import pandas as pd

_FORMULA_STARTS = tuple("=+-@\t\r")


def to_csv(table: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula is marked as text."""
    return table.map(as_text).to_csv(index=False, lineterminator="\n")


def as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
