"""Tables for the terminal."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Table

from scsweep.util.console import plain_console

_WIDTH_IN_A_PIPE = 250
_WIDEST_PARAGRAPH = 110


def print_paragraph(title: str, text: str) -> None:
    console = plain_console()
    console.print(f"\n{title}", style="bold")
    if console.is_terminal:
        text = textwrap.fill(text, min(console.width, _WIDEST_PARAGRAPH), break_on_hyphens=False)
    console.print(text)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]], text: Sequence[int] = (0,)) -> None:
    """Columns are right-aligned, except those whose positions are in `text`."""
    console = plain_console()
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for position, name in enumerate(header):
        table.add_column(name, justify="left" if position in text else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_PIPE
    console.print(f"\n{title}", style="bold")
    console.print(table, soft_wrap=False)
