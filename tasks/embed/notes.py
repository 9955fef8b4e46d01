"""What a method notes about its run, in a form that can be stored."""

import json
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

from .isolation.output import shortened

LONGEST_NOTE = 4000


def storable_notes(notes: Mapping[Any, Any]) -> dict[str, Any]:
    """Numbers become floats and the rest JSON values. No note can cost a run its embedding."""
    return {str(name): _storable(value) for name, value in notes.items()}


def _storable(value: Any) -> Any:
    try:
        text = json.dumps(value, default=_plain)
    except TypeError, ValueError, RecursionError:
        text = json.dumps(repr(value))
    plain = json.loads(text)
    if isinstance(plain, float) or (isinstance(plain, int) and abs(plain) < 1e308):
        return float(plain)
    if len(text) > LONGEST_NOTE:
        return shortened(plain if isinstance(plain, str) else text, LONGEST_NOTE)
    return plain


def _plain(value: Any) -> Any:
    if isinstance(value, Real | Decimal):
        return float(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)  # NumPy, pandas and torch have `tolist`.
