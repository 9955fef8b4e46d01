"""Figures of the data: the cohort, and one dataset's maps."""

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
    datasets, figure = sweep.datasets, Figure((9.5, 2.6), layout="constrained")
    rings, sizes, years = figure.subplots(1, 3, width_ratios=[1.5, 0.9, 1.2])
    shade = {name: _MODALITY_COLOURS.get(name, GREY) for name in sorted(datasets["modality"].unique(), reverse=True)}
    species = datasets["species"].where(datasets["species"].isin(datasets["species"].value_counts().index[:5]), "other")
    tint = dict(zip(species.value_counts().index, PALETTE[6:], strict=False)) | {UNSTATED: OTHER}
    tint = {name: colour for name, colour in tint.items() if species.eq(name).any()}
    outer, inner = (
        species.groupby(datasets["modality"]).value_counts(),
        datasets["modality"].value_counts().sort_index(),
    )
    for counts, shades, radius in (
        (inner, map(shade.get, inner.index), 0.68),
        (outer, (tint[s] for _, s in outer.index), 1),
    ):
        rings.pie(counts, colors=list(shades), radius=radius, wedgeprops={"width": 0.3, "edgecolor": "white"})
    rings.text(0, 0, len(datasets), ha="center", va="center", fontsize=10)
    keys = [Patch(color=shade[name], label=f"{name.upper()} ({inner[name]})") for name in shade]
    keys += [
        Patch(color=colour, label=f"{short(name, 20)} ({species.eq(name).sum()})") for name, colour in tint.items()
    ]
    rings.legend(handles=keys, loc="center left", bbox_to_anchor=(0.95, 0.5))

    for position, (name, colour) in enumerate(shade.items()):
        logs = np.log10(datasets.loc[datasets["modality"].eq(name), "n_cells"].dropna().astype(float))
        if logs.nunique() > 2:
            sizes.violinplot(logs, [position], showextrema=False, widths=0.8)["bodies"][0].set_facecolor(colour)
        sizes.plot(position + np.random.default_rng(0).uniform(-0.15, 0.15, len(logs)), logs, ".", ms=3, color=colour)
    sizes.set(
        xticks=range(len(shade)),
        xticklabels=[name.upper() for name in shade],
        xlim=(-0.6, len(shade) - 0.4),
        ylabel="log₁₀ cells",
    )

    if len(year := submission_years(datasets)):
        counts, base = pd.crosstab(year, datasets["modality"][year.index]), 0
        for name in counts:
            years.bar(counts.index, counts[name], bottom=base, color=shade[name])
            base += counts[name]
        years.set(ylabel="Datasets", xlim=(year.min() - 1, year.max() + 1))
        years.locator_params(integer=True, nbins=5)
    else:
        years.text(0.5, 0.5, "The cohort table has no\n'submitted' column.", ha="center", va="center", color=GREY)
        years.set(xticks=[], yticks=[])
    for axes, title in zip(
        (rings, sizes, years), ("A  Modality and species", "B  Cells", "C  Year of submission"), strict=True
    ):
        axes.set_title(title, loc="left", fontweight="bold")
    return figure


def scatter_map(axes: Axes, points: pd.DataFrame, shades: object, size: float = 2.0, **options: object) -> object:
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    size *= float(np.clip(1000 / len(points), 0.6, 4))
    return axes.scatter(points["umap_1"], points["umap_2"], size, shades, linewidths=0, rasterized=True, **options)


def legend_keys(groups: pd.Series, length: int = 30) -> list[Line2D]:
    named = colours(groups)
    named |= {"all others": OTHER} if groups.nunique() > len(named) else {}
    return [
        Line2D([], [], ls="", marker="o", ms=3.5, color=colour, label=" " + short(name, length))
        for name, colour in named.items()
    ]


def maps(sweep: ReportContent, dataset: str) -> Figure | None:
    found, grouping = sweep.maps(dataset)
    if not found:
        return None
    names = sorted(found, key=lambda name: bool(sweep.methods.at[name, "control"]))
    columns, rows = min(_PER_ROW, len(names)), -(-len(names) // _PER_ROW)
    figure = Figure((1.45 * columns, height := 1.6 * rows + 0.25))
    heading(figure, f"{short(dataset)}: UMAP of each embedding, by {grouping}")
    for position, name in enumerate(names):
        row, column = divmod(position, _PER_ROW)
        axes = figure.add_axes((column / columns, 1 - (0.25 + 1.6 * (row + 1)) / height, 0.94 / columns, 1.36 / height))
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
