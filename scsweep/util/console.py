"""Printing to the terminal."""

from typing import Any

from rich.console import Console


def plain_console(**options: Any) -> Console:
    """A console that never reads users' names as markup."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True, **options)
