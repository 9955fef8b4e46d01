"""The paper's figures 3 to 8: box-and-strip grids of its 20 metrics, with brackets to a reference."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scsweep.analysis.report.content import ReportContent
from scsweep.analysis.stats.paired import paired_tests
from scsweep.methods.groups import GROUPS
from scsweep.tasks.score.suites.paper import COMPACTNESS, INTRINSIC

from .style import BLUE, ORANGE, heading, inner_ticks, name_rows, panel_rows

_KEPT = ("distance_correlation", "q_local", "q_global", "overall")
_ROWS = (
    [*(metric.name for metric in COMPACTNESS), "umap_k_max", "tsne_k_max"],
    [f"umap_{name}" for name in _KEPT],
    [f"tsne_{name}" for name in _KEPT],
    [metric.name for metric in INTRINSIC],
)
_MEMBERS = {group: [method.name for method in methods] for group, methods in GROUPS.items()}
_FIGURES = {
    "components": ("Each component against the plain VAE", _MEMBERS["ablation"][1:], "vae"),
    "ablation": ("The full model against its parts", _MEMBERS["ablation"], "ccvgae"),
    "encoders": ("Graph encoders", _MEMBERS["encoders"], "ccvgae"),
    "graphs": ("Cell graphs", _MEMBERS["graphs"], "ccvgae"),
    "baselines": ("Baselines", _MEMBERS["baselines"], "ccvgae"),
}
CAPTION = (
    "A point is a dataset. Methods are in order of their rank on these metrics. The bracket joins the reference to "
    "each method: Wilcoxon's test over studies, Holm-corrected among the methods shown; * p < 0.05, ** p < 0.01, "
    "*** p < 0.001."
)


def metric_grids(sweep: ReportContent, modality: str) -> Iterator[tuple[str, str, Figure]]:
    """Each figure for which the sweep has two methods, and one of all methods if some are in none."""
    real = [name for name in sweep.order(modality) if not sweep.methods.at[name, "control"]]
    if "asw" not in sweep.scores or not real:
        return
    chosen = {
        name: (title, [m for m in real if m in members], wanted) for name, (title, members, wanted) in _FIGURES.items()
    }
    chosen = {name: parts for name, parts in chosen.items() if len(parts[1]) > 1}
    if set(real) - {method for _, methods, _ in chosen.values() for method in methods}:
        chosen["all-methods"] = ("All methods", real, "ccvgae")
    scores = sweep.scores[sweep.scores.index.get_level_values("dataset").isin(sweep.counted(modality))]
    for name, (title, methods, wanted) in chosen.items():
        values = {m: scores.reindex(columns=[m])[m].unstack().reindex(columns=methods) for row in _ROWS for m in row}
        reference = wanted if wanted in methods else next(m for m in sweep.methods.index if m in methods)
        yield name, title, _grid(sweep, modality, values, reference, f"{modality.upper()}: {title}")


def _grid(sweep: ReportContent, modality: str, values: dict[str, pd.DataFrame], reference: str, title: str) -> Figure:
    places = [
        table.rank(axis=1, ascending=sweep.results.metrics[m] == "lower")
        for m, table in values.items()
        if sweep.results.metrics[m]
    ]
    methods = list(pd.concat(places).mean().sort_values().index)
    figure, rows = panel_rows([len(row) for row in _ROWS], len(methods), 9.5, gap=0.7)
    heading(figure, f"{title}, against {reference}")
    for letter, names, panels in zip("ABCD", _ROWS, rows, strict=True):
        name_rows(panels[0], methods)
        panels[0].annotate(letter, (0, 1), (-16, 4), "axes fraction", "offset points", fontsize=9, fontweight="bold")
        for metric, axes in zip(names, panels, strict=True):
            arrow = {"higher": " ↑", "lower": " ↓", None: ""}[sweep.results.metrics[metric]] + " †" * (
                metric in sweep.fooled(modality)
            )
            axes.set_title(
                (metric.replace("_", "\n", 1) if len(metric) > 16 and len(names) > 5 else metric) + arrow, pad=3
            )
            table, others = values[metric][methods], [method for method in methods if method != reference]
            tests = paired_tests(table, sweep.datasets["unit"], reference, others, sweep.results.metrics[metric])
            _panel(axes, table, reference, {test["method"]: test.get("p_holm") for test in tests})
    return figure


def _panel(axes: Axes, table: pd.DataFrame, reference: str, p_values: dict[str, float | None]) -> None:
    points, y = table.to_numpy(float), np.arange(table.shape[1])
    if np.isnan(points).all():
        axes.set_xticks([])
        return
    q1, median, q3 = table.quantile([0.25, 0.5, 0.75]).to_numpy(float)
    inside = table.where((table >= q1 - 1.5 * (q3 - q1)) & (table <= q3 + 1.5 * (q3 - q1)))
    shades = np.where(table.columns == reference, ORANGE, BLUE)
    jitter = np.random.default_rng(0).uniform(-0.22, 0.22, points.shape) * (len(points) > 1)
    few = len(points) <= 30
    axes.plot(
        points.ravel(),
        (y + jitter).ravel(),
        ".",
        ms=3 if few else 1.2,
        mew=0,
        color="#333",
        alpha=0.8 if few else 0.35,
        rasterized=not few,
    )
    axes.hlines(y, inside.min(), inside.max(), shades, lw=0.6)
    axes.hlines(y, q1, q3, shades, lw=7, alpha=0.35, zorder=3)
    axes.vlines(median, y - 0.36, y + 0.36, shades, lw=1.2, zorder=4)
    low, high = np.nanmin(points), np.nanmax(points)
    span = (high - low) or abs(high) or 1
    axes.set_xlim(low - 0.08 * span, high + 0.42 * span)
    inner_ticks(axes, low - 0.02 * span, high + 0.1 * span)
    tested = {table.columns.get_loc(name): p for name, p in p_values.items() if p is not None}
    if tested:
        spine, rows = high + 0.15 * span, [table.columns.get_loc(reference), *tested]
        axes.vlines(spine, min(rows), max(rows), "#555", lw=0.5)
        axes.hlines(rows, spine - 0.05 * span, spine, "#555", lw=0.5)
        for row, p in tested.items():
            stars = "*" * sum(p < level for level in (0.05, 0.01, 0.001))
            axes.text(spine + 0.03 * span, row + 0.15 * bool(stars), stars or "ns", fontsize=5.5, va="center")
