"""The levels of a label or batch column, whose spellings may differ by accident."""

import re
import unicodedata
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

_SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!")
_MISSING = {"", "NA", "<NA>", "NA_character_", "NaN", "nan", "-2147483648", *_SPREADSHEET_ERRORS}
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_LONGEST_CODE = 2
_MOST_NOTES = 5
_MOST_LEVELS = 10_000


def unify_spellings(values: Any) -> tuple[np.ndarray, list[str]]:
    """The values as text, with None for a blank, R's NA or a spreadsheet's error; and notes on levels that became one.

    Levels that differ only by spaces, Unicode form or letter case get their most frequent spelling. Case is kept where
    all levels are one or two characters long, since codes such as the genotypes Aa and aa differ by nothing else.
    """
    codes, distinct = pd.factorize(np.asarray(pd.Series(values).astype(object)))
    levels = [str(level) for level in distinct]
    plain = {level: _plain(level) for level in levels if _plain(level) not in _MISSING}
    are_codes = all(len(text) <= _LONGEST_CODE for text in plain.values())

    sizes = np.bincount(codes[codes >= 0], minlength=len(levels))
    spellings = defaultdict(list)
    for code in np.argsort(-sizes, kind="stable"):
        if (text := plain.get(levels[code])) is not None:
            spellings[text if are_codes else text.casefold()].append(levels[code])
    chosen = {level: alike[0] for alike in spellings.values() for level in alike}

    notes = [f"{_listed(alike)} are taken as one level" for alike in spellings.values() if len(set(alike)) > 1]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"the spellings of {len(notes) - _MOST_NOTES} more levels are taken as one"]
    if are_codes and len({text.casefold() for text in spellings}) < len(spellings):
        notes.append("short levels that differ only by letter case are kept apart")
    unified = np.array([*map(chosen.get, levels), None], dtype=object)  # The code of a missing value is -1.
    return unified[codes], notes


def spelling_notes(cells: pd.DataFrame) -> dict[str, list[str]]:
    """What `unify_spellings` says of each column that may hold levels."""
    found = {}
    for name, column in cells.items():
        if not pd.api.types.is_numeric_dtype(column) and column.nunique() <= _MOST_LEVELS:
            _, notes = unify_spellings(column.unique())
            if notes:
                found[str(name)] = [f"in '{name}', {note}" for note in notes]
    return found


def _plain(level: str) -> str:
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFKC", level)).split())


def _listed(spellings: list[str]) -> str:
    return " and ".join(map(ascii, spellings))
