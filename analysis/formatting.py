"""Numbers and lists as the terminal and the atlas both show them."""

import math
from collections.abc import Sequence

_SMALLEST_P = 1e-4
_NAMES_SHOWN = 4


def _is_missing(value: float | None) -> bool:
    return value is None or math.isnan(value)


def number(value: float, sign: str = "", digits: int = 3) -> str:
    if _is_missing(value):
        return "-"
    if abs(value) >= 1e7:
        return f"{value:{sign}.2e}"
    return f"{value:{sign}z.{0 if abs(value) >= 100 else digits}f}"


def interval(low: float, high: float, sign: str = "", digits: int = 3) -> str:
    return "-" if _is_missing(low) else f"{number(low, sign, digits)} to {number(high, sign, digits)}"


def rank(value: float) -> str:
    return number(value, digits=2)


def width(fewest: float, most: float) -> str:
    """Of a method's embeddings, which may differ between datasets."""
    if _is_missing(most):
        return "-"
    return f"{most:.0f}" if fewest == most else f"{fewest:.0f}–{most:.0f}"


def p_value(value: float) -> str:
    if _is_missing(value):
        return "-"
    return f"<{_SMALLEST_P}" if value < _SMALLEST_P else f"{value:.2g}"


def listed(names: Sequence[str], joint: str = "and") -> str:
    names = list(names)
    if len(names) > _NAMES_SHOWN:
        names = [*names[: _NAMES_SHOWN - 1], f"{len(names) - _NAMES_SHOWN + 1} others"]
    return f"{', '.join(names[:-1])} {joint} {names[-1]}" if len(names) > 1 else "".join(names)
