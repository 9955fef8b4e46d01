"""scIB's table as a figure: a circle for each metric and a bar for each aggregate."""

import io

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scsweep.analysis.formatting import number
from scsweep.analysis.scib_table import BATCH, BIOLOGY, PARTS, TOTAL, scib_table
from scsweep.analysis.summary import SweepSummary

from .style import GREY, short, styled

_GROUPS = {**{part: list(columns) for part, columns in PARTS.items()}, "Aggregate score": [BATCH, BIOLOGY, TOTAL]}
_COLUMN_INCHES = 0.72
_ROW_INCHES = 0.4
_LETTER_INCHES = 0.075
_HEADER_ROWS = 1.9
_CIRCLE_POINTS = 23


class ShownFigure(Figure):
    """A notebook shows it though pyplot, which would keep it alive, has never seen it."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        with styled():
            self.savefig(image, format="png", dpi=120)
        return image.getvalue()


def plot_scib_table(
    scores: pd.DataFrame | SweepSummary, dataset: str | None = None, *, controls: bool = False
) -> Figure:
    """Draw `scib_table`, which takes the same arguments. A circle's colour compares it with its column.

    Examples
    --------
    >>> scsweep.plot_scib_table(scsweep.score(adata, suites=["scib"])).savefig("scib.pdf")
    """
    table = scib_table(scores, dataset, controls=controls)
    names = [short(name) for name in table.index]
    left = -0.8 - _LETTER_INCHES * max(map(len, names), default=0) / _COLUMN_INCHES
    right = len(table.columns) - 0.4
    top = -0.5 - _HEADER_ROWS
    bottom = len(table) - 0.4
    with styled():
        figure = ShownFigure((_COLUMN_INCHES * (right - left), _ROW_INCHES * (bottom - top)))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
        axes.set_axis_off()
        for row, name in enumerate(names):
            axes.text(left + 0.1, row, name, va="center", fontweight="bold", fontsize=8)
        axes.hlines(np.arange(len(table) + 1) - 0.5, left + 0.1, right - 0.1, color=GREY, linewidth=0.4)
        for group, columns in _GROUPS.items():
            places = [table.columns.get_loc(column) for column in columns]
            axes.text(np.mean(places), top + 0.45, group, ha="center", va="center", fontsize=9)
            axes.hlines(top + 0.75, places[0] - 0.42, places[-1] + 0.42, color="black", linewidth=0.6)
            draw = _circles if group in PARTS else _bars
            for place, column in zip(places, columns, strict=True):
                axes.text(place, -0.62, column.replace(" ", "\n"), ha="center", va="bottom")
                draw(axes, place, table[column])
    return figure


def _circles(axes: Axes, place: int, values: pd.Series) -> None:
    # Differences under 0.1 stay pale, so that a column of near ties does not look decided.
    shades = 0.5 + 0.4 * (values - values.mean()) / max((values - values.mean()).abs().max(), 0.1)
    colours = matplotlib.colormaps["PRGn"](shades.to_numpy())
    axes.scatter(np.full(len(values), place), np.arange(len(values)), _CIRCLE_POINTS**2, colours, linewidths=0)
    for row, (value, shade) in enumerate(zip(values, shades, strict=True)):
        colour = "white" if abs(shade - 0.5) > 0.27 else "black"
        axes.text(place, row, number(value, digits=2), ha="center", va="center", color=colour)


def _bars(axes: Axes, place: int, values: pd.Series) -> None:
    lengths = values.fillna(0).to_numpy()
    colours = matplotlib.colormaps["YlGnBu"](0.1 + 0.45 * lengths)
    axes.barh(np.arange(len(values)), 0.9 * lengths, 0.7, left=place - 0.45, color=colours)
    for row, value in enumerate(values):
        axes.text(place - 0.4, row, number(value, digits=2), va="center")
