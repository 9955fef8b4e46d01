"""Figures of the data: the cohort, and one dataset's maps."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from scsweep.analysis.report.content import UNSTATED, ReportContent

from .style import BLUE, GREY, ORANGE, OTHER, PALETTE, colours, heading, short

_MODALITY_COLOURS = {"rna": BLUE, "atac": ORANGE}
_PER_ROW = 6


def submission_years(datasets: pd.DataFrame) -> pd.Series:
    stated = datasets["submitted"] if "submitted" in datasets else pd.Series(index=datasets.index, dtype=object)
    return stated.astype(str).str.extract(r"((?:19|20)\d\d)")[0].dropna().astype(int)


def cohort(sweep: ReportContent) -> Figure:
    """The paper's figure 2A–C."""
    datasets = sweep.datasets
    modalities = sorted(datasets["modality"].unique(), reverse=True)
    modality_colours = {name: _MODALITY_COLOURS.get(name, GREY) for name in modalities}
    figure = Figure((9.5, 2.6), layout="constrained")
    rings, sizes, years = figure.subplots(1, 3, width_ratios=[1.5, 0.9, 1.2])
    _draw_rings(rings, datasets, modality_colours)
    _draw_sizes(sizes, datasets, modality_colours)
    _draw_years(years, datasets, modality_colours)
    for axes, title in ((rings, "A  Modality and species"), (sizes, "B  Cells"), (years, "C  Year of submission")):
        axes.set_title(title, loc="left", fontweight="bold")
    return figure


def _draw_rings(axes: Axes, datasets: pd.DataFrame, modality_colours: dict[str, str]) -> None:
    """Modalities on the inner ring, and their five commonest species on the outer."""
    commonest = datasets["species"].value_counts().index[:5]
    species = datasets["species"].where(datasets["species"].isin(commonest), "other")
    by_species = species.value_counts()
    species_colours = dict(zip(by_species.index, PALETTE[6:], strict=False))
    if UNSTATED in species_colours:
        species_colours[UNSTATED] = OTHER

    inner = datasets["modality"].value_counts().sort_index()
    outer = species.groupby(datasets["modality"]).value_counts()
    wedges = {"width": 0.3, "edgecolor": "white"}
    axes.pie(inner, colors=[modality_colours[name] for name in inner.index], radius=0.68, wedgeprops=wedges)
    axes.pie(outer, colors=[species_colours[name] for _, name in outer.index], radius=1, wedgeprops=wedges)
    axes.text(0, 0, len(datasets), ha="center", va="center", fontsize=10)

    keys = [Patch(color=colour, label=f"{name.upper()} ({inner[name]})") for name, colour in modality_colours.items()]
    for name, colour in species_colours.items():
        keys.append(Patch(color=colour, label=f"{short(name, 20)} ({by_species[name]})"))
    axes.legend(handles=keys, loc="center left", bbox_to_anchor=(0.95, 0.5))


def _draw_sizes(axes: Axes, datasets: pd.DataFrame, modality_colours: dict[str, str]) -> None:
    for position, (name, colour) in enumerate(modality_colours.items()):
        logs = np.log10(datasets.loc[datasets["modality"].eq(name), "n_cells"].dropna().astype(float))
        if logs.nunique() > 2:
            violin = axes.violinplot(logs, [position], showextrema=False, widths=0.8)
            violin["bodies"][0].set_facecolor(colour)
        jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(logs))
        axes.plot(position + jitter, logs, ".", ms=3, color=colour)
    axes.set(
        xticks=range(len(modality_colours)),
        xticklabels=[name.upper() for name in modality_colours],
        xlim=(-0.6, len(modality_colours) - 0.4),
        ylabel="log₁₀ cells",
    )


def _draw_years(axes: Axes, datasets: pd.DataFrame, modality_colours: dict[str, str]) -> None:
    years = submission_years(datasets)
    if years.empty:
        axes.text(0.5, 0.5, "The cohort table has no\n'submitted' column.", ha="center", va="center", color=GREY)
        axes.set(xticks=[], yticks=[])
        return
    counts = pd.crosstab(years, datasets["modality"][years.index])
    bottom = 0
    for name in counts:
        axes.bar(counts.index, counts[name], bottom=bottom, color=modality_colours[name])
        bottom += counts[name]
    axes.set(ylabel="Datasets", xlim=(years.min() - 1, years.max() + 1))
    axes.locator_params(integer=True, nbins=5)


def scatter_map(axes: Axes, points: pd.DataFrame, shades: object, size: float = 2.0, **options: object) -> object:
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    size *= float(np.clip(1000 / len(points), 0.6, 4))
    return axes.scatter(points["umap_1"], points["umap_2"], size, shades, linewidths=0, rasterized=True, **options)


def legend_keys(groups: pd.Series, length: int = 30) -> list[Line2D]:
    named = colours(groups)
    if groups.nunique() > len(named):
        named["all others"] = OTHER
    return [
        Line2D([], [], ls="", marker="o", ms=3.5, color=colour, label=" " + short(name, length))
        for name, colour in named.items()
    ]


def maps(sweep: ReportContent, dataset: str) -> Figure | None:
    found, grouping = sweep.maps(dataset)
    if not found:
        return None
    names = sorted(found, key=lambda name: bool(sweep.methods.at[name, "control"]))
    columns = min(_PER_ROW, len(names))
    rows = math.ceil(len(names) / _PER_ROW)
    height = 1.6 * rows + 0.25
    figure = Figure((1.45 * columns, height))
    heading(figure, f"{short(dataset)}: UMAP of each embedding, by {grouping}")
    for position, name in enumerate(names):
        row, column = divmod(position, _PER_ROW)
        bottom = 1 - (0.25 + 1.6 * (row + 1)) / height
        axes = figure.add_axes((column / columns, bottom, 0.94 / columns, 1.36 / height))
        groups = found[name]["group"]
        scatter_map(axes, found[name], groups.map(colours(groups)).fillna(OTHER).to_numpy())
        axes.set_title(short(name, 24), pad=2, fontsize=7)
    if grouping in ("label", "batch"):
        figure.legend(
            handles=legend_keys(found[names[0]]["group"]),
            loc="upper left",
            bbox_to_anchor=(1, 1 - 0.25 / height),
            handletextpad=0,
        )
    return figure
