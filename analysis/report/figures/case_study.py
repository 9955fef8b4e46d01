"""The paper's eight-panel case-study figure, alone or paired."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import ascii_uppercase

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from scsweep.analysis.interpretation.case_study import CaseStudy
from scsweep.util.spreadsheets import to_csv

from .overview import legend_keys, scatter_map
from .style import GREY, OTHER, colours, save, short, styled

_TITLES = {
    "batch": "Batch",
    "label": "Cell type",
    "inferred_group": "Inferred group",
    "inferred_state": "Inferred cell state",
}
_MOST_LATENTS = 12
_MOST_GROUPS = 20
_MOST_TERMS = 16
_MINI_MAPS = 6


def write_case_studies(cases: dict[str, CaseStudy], folder: Path) -> Path:
    """Write the tables and one figure into an empty folder, and return the PNG's path.

    A case's key is the prefix of its tables' names.
    """
    for prefix, case in cases.items():
        tables = {
            "latents": case.latents,
            "genes": case.genes,
            "enrichment": case.enrichment,
            "cells": case.cells.reset_index(),
            "clusters": case.clusters,
        }
        for name, table in tables.items():
            if len(table.columns):
                (folder / f"{prefix}{name}.csv").write_text(to_csv(table), encoding="utf-8")
    with styled():
        figure = Figure((11.5, 8.6 * len(cases)), layout="constrained")
        letters = iter(ascii_uppercase)
        for block, case in zip(figure.subfigures(len(cases), squeeze=False)[:, 0], cases.values(), strict=True):
            _block(block, case, letters)
        save(figure, folder / "figure")
    return folder / "figure.png"


def _block(block: SubFigure, case: CaseStudy, letters: Iterator[str]) -> None:
    block.suptitle(short(case.title, 90), fontweight="bold", fontsize=10)
    top, middle, bottom = block.subfigures(3, height_ratios=[1, 1, 1.1])
    panels = iter(
        [
            *top.subfigures(1, 3, width_ratios=[1.3, 1.4, 1]),
            *middle.subfigures(1, 3, width_ratios=[1, 1.3, 1.4]),
            *bottom.subfigures(1, 2, width_ratios=[1, 1.6]),
        ]
    )

    def next_panel(title: str) -> SubFigure:
        panel = next(panels)
        panel.suptitle(f"{next(letters)}  {title}", x=0.01, ha="left", fontweight="bold", fontsize=8)
        return panel

    strongest = case.latents.sort_values("r", key=abs, ascending=False)
    retained = [name for name in case.embedding if name in set(strongest["latent"].head(_MOST_LATENTS))]
    shown = case.embedding[retained or list(case.embedding)[:_MOST_LATENTS]]
    leading = strongest["latent"].iloc[0] if retained else shown.columns[0]
    group, state = case.cells.columns[1:]
    means = _mean_z_scores(shown, case.cells[state])

    _groups_map(next_panel(_TITLES[group]).subplots(), case, group)
    _groups_map(next_panel(_TITLES[state]).subplots(), case, state)
    _latent_map(next_panel(f"Latent {leading}"), case, leading)
    _heat(next_panel("Correlation of latents"), shown.corr(), limit=1, unit="r")
    _mini_maps(next_panel("The top gene of each latent"), case, strongest.head(_MINI_MAPS))
    largest_mean = float(means.abs().max(axis=None))
    _heat(next_panel(f"Latents by {_TITLES[state].lower()}"), means, limit=largest_mean, unit="mean z-score")
    _gene_table(next_panel("Top genes (r)").subplots(), case, retained)
    _enrichment(next_panel(short(case.gene_sets or "Enrichment", 70)), case, retained)


def _mean_z_scores(latents: pd.DataFrame, states: pd.Series) -> pd.DataFrame:
    """The commonest states × latents."""
    z_scores = (latents - latents.mean()) / latents.std()
    means = z_scores.groupby(states.to_numpy()).mean()
    return means[means.index.isin(states.value_counts().index[:_MOST_GROUPS])]


def _latent_map(panel: SubFigure, case: CaseStudy, latent: str) -> None:
    axes = panel.subplots()
    values = case.embedding[latent].to_numpy()[case.mapped["row"]]
    panel.colorbar(scatter_map(axes, case.mapped, values, size=4, cmap="viridis"), ax=axes, shrink=0.6)


def _groups_map(axes: Axes, case: CaseStudy, column: str) -> None:
    groups = case.cells[column].iloc[case.mapped["row"]].fillna("none").astype(str)
    scatter_map(axes, case.mapped, groups.map(colours(groups)).fillna(OTHER).to_numpy(), size=4)
    axes.legend(
        handles=legend_keys(groups, 26),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        fontsize=6,
        handletextpad=0,
        labelspacing=0.25,
    )


def _heat(panel: SubFigure, table: pd.DataFrame, limit: float, unit: str) -> None:
    axes = panel.subplots()
    image = axes.imshow(
        table.to_numpy(float), "RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest"
    )
    axes.set_xticks(range(table.shape[1]), list(table.columns), fontsize=6, rotation=90)
    axes.set_yticks(range(len(table)), [short(name, 26) for name in table.index], fontsize=6)
    panel.colorbar(image, ax=axes, shrink=0.6, label=unit)


def _empty(axes: Axes, text: str) -> None:
    axes.axis("off")
    axes.text(0.5, 0.5, text, ha="center", va="center", color=GREY)


def _mini_maps(panel: SubFigure, case: CaseStudy, latents: pd.DataFrame) -> None:
    if latents.empty:
        _empty(panel.subplots(), "No gene has |r| > 0.25.")
        return
    for position, row in enumerate(latents.itertuples(), 1):
        axes = panel.add_subplot(2, 3, position)
        column = f"gene {row.gene}"
        # The cells that express it most are drawn last, on top.
        ordered = case.mapped.sort_values(column)
        scatter_map(axes, ordered, ordered[column], size=1.6, cmap="YlGnBu", vmin=-0.2 * ordered[column].max())
        axes.set_title(f"{row.latent}: {short(row.gene, 16)}", fontsize=6.5, pad=1)


def _gene_table(axes: Axes, case: CaseStudy, latents: Sequence[str]) -> None:
    _empty(axes, "" if latents else "No latent is retained.")
    for row, latent in enumerate(latents):
        y = 1 - (row + 0.5) / max(len(latents), 8)
        top = case.genes[case.genes["latent"].eq(latent)].head(3)
        axes.text(0, y, latent, fontweight="bold", va="center")
        for column, gene in enumerate(top.itertuples()):
            axes.text(0.08 + 0.31 * column, y, f"{short(gene.gene, 14)} ({gene.r:+.2f})", va="center", fontsize=6.5)


def _enrichment(panel: SubFigure, case: CaseStudy, latents: Sequence[str]) -> None:
    axes = panel.subplots()
    found = case.enrichment[case.enrichment["latent"].isin(latents) & case.enrichment["p_adjusted"].lt(0.05)]
    if found.empty:
        _empty(axes, "No term has an adjusted p < 0.05." if case.gene_sets else "No gene sets fit these features.")
        return
    found = found.assign(end=found["latent"] + found["direction"].map({"up": "+", "down": "−"}))
    # Each end's best term first, then the second best, so that one strong program cannot fill the panel.
    by_place = found.assign(place=found.groupby("end").cumcount()).sort_values(["place", "p_value"])
    found = found[found["term"].isin(by_place["term"].unique()[:_MOST_TERMS])]
    ends = pd.Index(found["end"].unique())
    # Each term is listed beside the other terms of the end where it is most significant.
    best_rows = found.groupby("term", sort=False)["p_value"].idxmin().sort_values()
    order = pd.Index(found.loc[best_rows, "term"])
    strength = -np.log10(found["p_adjusted"].astype(float).clip(lower=1e-300))
    area = 70 / found["overlap"].max()
    dots = axes.scatter(
        ends.get_indexer(found["end"]),
        order.get_indexer(found["term"]),
        area * found["overlap"].astype(float),
        strength,
        cmap="viridis",
    )
    axes.set(xlim=(-0.7, len(ends) - 0.3), ylim=(len(order) - 0.4, -0.6))
    axes.set_xticks(range(len(ends)), list(ends), rotation=90, fontsize=6)
    axes.set_yticks(range(len(order)), [short(re.sub(r" \(GO:\d+\)$", "", term), 60) for term in order], fontsize=6)
    panel.colorbar(dots, ax=axes, shrink=0.6, label="−log₁₀ adjusted p")
    sizes = sorted({int(found["overlap"].min()), int(found["overlap"].max())})
    keys = [axes.scatter([], [], area * size, GREY, label=str(size)) for size in sizes]
    axes.legend(handles=keys, title="genes", loc="center left", bbox_to_anchor=(1, 0.5), fontsize=6)
