"""What the figures share."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib.style
import matplotlib.ticker
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE = "#0072b2"
ORANGE = "#d55e00"
GREY = "#8a8a8a"
ROW_INCHES = 0.15
# Okabe and Ito's colours first, which stay apart under colour blindness.
PALETTE = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#7a5195",
    "#999933",
    "#882255",
    "#44aa99",
    "#332288",
    "#f2a2a2",
    "#a6611a",
    "#9acd32",
    "#c51b7d",
    "#005f5f",
    "#b2abd2",
    "#e0c200",
    "#404040",
)
OTHER = "#c8c8c8"
_LONGEST_LABEL = 44
_SETTINGS = {
    "font.size": 7,
    "axes.titlesize": 7.5,
    "figure.titlesize": 9,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "pdf.fonttype": 42,  # Journals ask for text that stays text.
    "text.parse_math": False,  # A "$" in a user's name is no formula.
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def save(figure: Figure, stem: Path) -> None:
    """The page grows to hold every label."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    if figure.get_layout_engine():
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
    box = figure.get_tightbbox().padded(0.08)
    figure.savefig(f"{stem}.pdf", bbox_inches=box, dpi=300, metadata={"CreationDate": None})
    figure.savefig(f"{stem}.png", bbox_inches=box, dpi=200, pil_kwargs={"compress_level": 3})


def short(name: object, length: int = _LONGEST_LABEL) -> str:
    text = str(name)
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"


def colours(groups: Iterable[str]) -> dict[str, str]:
    """For the largest groups, in order of their names. The rest are drawn as `OTHER`."""
    largest = [name for name, _ in Counter(groups).most_common(len(PALETTE))]
    return dict(zip(sorted(largest, key=_name_order), PALETTE, strict=False))


def _name_order(name: str) -> tuple[int, str]:
    """Text first, then numbers by their value."""
    return (len(name) if name.isdigit() else 0), name


def panel_rows(
    counts: Sequence[int], n_methods: int, width: float, gap: float = 0.62
) -> tuple[Figure, list[list[Axes]]]:
    """Rows of panels in which methods run down the side. Sizes are in inches, so that any number of methods fits."""
    height = max(0.55, ROW_INCHES * n_methods)
    total = len(counts) * (height + gap)
    figure = Figure((width, total))
    rows = []
    for row, count in enumerate(counts):
        bottom = 1 - (row + 1) * (height + gap) / total
        rows.append(
            [figure.add_axes((i / count, bottom, 1 / count - 0.14 / width, height / total)) for i in range(count)]
        )
        for axes in rows[-1]:
            axes.set(ylim=(n_methods - 0.4, -0.6), yticks=[])
            axes.locator_params(axis="x", nbins=3)
            axes.tick_params(length=2, pad=2, labelsize=6)
    return figure, rows


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(np.arange(len(names)), list(map(short, names)), fontsize=7)


def heading(figure: Figure, text: str) -> None:
    figure.text(0, 1, text, fontsize=9, fontweight="bold", va="top")


def inner_ticks(axes: Axes, low: float, high: float) -> None:
    """Up to three, none so near an edge that its label could meet the next panel's."""
    left, right = axes.get_xlim()
    margin = 0.06 * (right - left)
    candidates = matplotlib.ticker.MaxNLocator(3, min_n_ticks=1).tick_values(low, high)
    ticks = [tick for tick in candidates if left + margin <= tick <= min(high, right - margin)]
    labels = _tick_labels(ticks)
    crowded = sum(map(len, labels)) > 16
    step = 2 if crowded else 1
    axes.set_xticks(ticks[::step], labels[::step])


def _tick_labels(ticks: Sequence[float]) -> list[str]:
    """With the fewest digits, from four, that tell them apart."""
    values = np.round(ticks, 12) + 0.0  # Adding 0 turns -0 into 0.
    for digits in range(4, 18):
        labels = [f"{value:.{digits}g}".replace("e+0", "e") for value in values]
        if len(set(labels)) == len(set(values)):
            break
    return labels
