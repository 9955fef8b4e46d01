"""What becomes of each cell type and condition, as tables of classes × methods."""

import pandas as pd

from scsweep.analysis.formatting import number
from scsweep.util.console import plain_console

from .tables import print_table

_LEAST_CONFUSION_SHOWN = 0.05


def show_by_label(table: pd.DataFrame) -> None:
    """`table` is what `Results.by_label` gives."""
    for kind, rows in table.groupby("kind", sort=False):
        columns = {
            kind: rows["label"].mask(rows["label"].duplicated(), ""),
            "cells": rows["n_cells"].map("{:,}".format).mask(rows["label"].duplicated(), ""),
            "method": rows["method"],
            "recall": rows["recall"].map(_share),
            "mixing": rows["mixing"].map(_share),
            "condition kept": rows["condition_kept"].map(_share),
            "taken for": [_taken_for(row.confused_with, row.confused_share) for row in rows.itertuples()],
            "clearly below": rows["worse_than"].fillna(""),
            "markers": rows["markers"].fillna("").mask(rows["label"].duplicated(), ""),
        }
        shown = {name: list(cells) for name, cells in columns.items() if set(cells) - {"-", ""}}
        text = [
            place for place, name in enumerate(shown) if name not in ("cells", "recall", "mixing", "condition kept")
        ]
        print_table(f"By {kind}", list(shown), zip(*shown.values(), strict=True), text)
    console = plain_console()
    console.print("Recall is the share of cells that their neighbours vote into their own class. Mixing is of batches.")
    if note := table.attrs.get("note"):
        console.print(note)


def _share(value: float) -> str:
    return number(value, digits=2)


def _taken_for(other: str, share: float) -> str:
    return f"{other} ({share:.0%})" if share >= _LEAST_CONFUSION_SHOWN else ""
