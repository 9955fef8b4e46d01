"""The paper's eight-panel case-study figure, alone or paired."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from scsweep.analysis.interpretation.case import CaseStudy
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
    """Into an empty folder. `cases` are by the prefix of their tables' file names. Gives the PNG."""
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
        figure, letters = Figure((11.5, 8.6 * len(cases)), layout="constrained"), iter(ascii_uppercase)
        for block, case in zip(figure.subfigures(len(cases), squeeze=False)[:, 0], cases.values(), strict=True):
            _block(block, case, letters)
        save(figure, folder / "figure")
    return folder / "figure.png"


def _block(block: SubFigure, case: CaseStudy, letters: Iterator[str]) -> None:
    block.suptitle(short(case.title, 90), fontweight="bold", fontsize=10)
    rows = zip(block.subfigures(3, height_ratios=[1, 1, 1.1]), ([1.3, 1.4, 1], [1, 1.3, 1.4], [1, 1.6]), strict=True)
    a, b, c, d, e, f, g, h = (
        panel for row, widths in rows for panel in row.subfigures(1, len(widths), width_ratios=widths)
    )
    strongest = case.latents.sort_values("r", key=abs, ascending=False)
    latents = [name for name in case.embedding if name in set(strongest["latent"][:_MOST_LATENTS])]
    shown = latents or list(case.embedding)[:_MOST_LATENTS]
    group, state = case.cells.columns[1:]
    first = next(iter(strongest["latent"]), shown[0])

    def titled(panel: SubFigure, title: str) -> Any:
        panel.suptitle(f"{next(letters)}  {title}", x=0.01, ha="left", fontweight="bold", fontsize=8)
        return panel

    for panel, column in ((a, group), (b, state)):
        _groups_map(titled(panel, _TITLES[column]).subplots(), case, column)
    values = case.embedding[first].to_numpy()[case.mapped["row"]]
    axes = titled(c, f"Latent {first}").subplots()
    c.colorbar(scatter_map(axes, case.mapped, values, 4, cmap="viridis"), ax=axes, shrink=0.6)
    _heat(titled(d, "Correlation of latents"), case.embedding[shown].corr(), 1, "r")
    _mini_maps(titled(e, "The top gene of each latent"), case, strongest[:_MINI_MAPS])
    scaled = (case.embedding[shown] - case.embedding[shown].mean()) / case.embedding[shown].std()
    states = case.cells[state]
    means = (
        scaled.groupby(states.to_numpy()).mean().loc[lambda t: t.index.isin(states.value_counts().index[:_MOST_GROUPS])]
    )
    _heat(titled(f, f"Latents by {_TITLES[state].lower()}"), means, float(means.abs().max(axis=None)), "mean z-score")
    _gene_table(titled(g, "Top genes (r)").subplots(), case, latents)
    _enrichment(titled(h, short(case.gene_sets or "Enrichment", 70)), case, latents)


def _groups_map(axes: Axes, case: CaseStudy, column: str) -> None:
    groups = case.cells[column].iloc[case.mapped["row"]].fillna("none").astype(str)
    scatter_map(axes, case.mapped, groups.map(colours(groups)).fillna(OTHER).to_numpy(), 4)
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
        return _empty(panel.subplots(), "No gene has |r| > 0.25.")
    for position, row in enumerate(latents.itertuples(), 1):
        axes, ordered = panel.add_subplot(2, 3, position), case.mapped.sort_values(f"gene {row.gene}")
        scatter_map(
            axes,
            ordered,
            ordered[f"gene {row.gene}"],
            1.6,
            cmap="YlGnBu",
            vmin=-0.2 * ordered[f"gene {row.gene}"].max(),
        )
        axes.set_title(f"{row.latent}: {short(row.gene, 16)}", fontsize=6.5, pad=1)


def _gene_table(axes: Axes, case: CaseStudy, latents: Sequence[str]) -> None:
    _empty(axes, "" if latents else "No latent is retained.")
    for row, latent in enumerate(latents):
        y, top = 1 - (row + 0.5) / max(len(latents), 8), case.genes[case.genes["latent"].eq(latent)][:3]
        axes.text(0, y, latent, fontweight="bold", va="center")
        for column, gene in enumerate(top.itertuples()):
            axes.text(0.08 + 0.31 * column, y, f"{short(gene.gene, 14)} ({gene.r:+.2f})", va="center", fontsize=6.5)


def _enrichment(panel: SubFigure, case: CaseStudy, latents: Sequence[str]) -> None:
    axes, found = (
        panel.subplots(),
        case.enrichment[case.enrichment["latent"].isin(latents) & case.enrichment["p_adjusted"].lt(0.05)],
    )
    if found.empty:
        return _empty(
            axes, "No term has an adjusted p < 0.05." if case.gene_sets else "No gene sets fit these features."
        )
    found = found.assign(end=found["latent"] + found["direction"].map({"up": "+", "down": "−"}))
    # Each end's best term first, then the second best, so that one strong program cannot fill the panel.
    terms = (
        found.assign(place=found.groupby("end").cumcount())
        .sort_values(["place", "p_value"])["term"]
        .unique()[:_MOST_TERMS]
    )
    found = found[found["term"].isin(terms)]
    ends, order = (
        pd.Index(found["end"].unique()),
        pd.Index(found.loc[found.groupby("term", sort=False)["p_value"].idxmin().sort_values(), "term"]),
    )
    strength, area = -np.log10(found["p_adjusted"].astype(float).clip(lower=1e-300)), 70 / found["overlap"].max()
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
