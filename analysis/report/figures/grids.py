"""The paper's figures 3 to 8: box-and-strip grids of its 20 metrics, with brackets to a reference."""

from collections.abc import Iterator
from typing import NamedTuple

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


class _Comparison(NamedTuple):
    title: str
    methods: list[str]
    reference: str


_FIGURES = {
    "components": _Comparison("Each component against the plain VAE", _MEMBERS["ablation"][1:], "vae"),
    "ablation": _Comparison("The full model against its parts", _MEMBERS["ablation"], "ccvgae"),
    "encoders": _Comparison("Graph encoders", _MEMBERS["encoders"], "ccvgae"),
    "graphs": _Comparison("Cell graphs", _MEMBERS["graphs"], "ccvgae"),
    "baselines": _Comparison("Baselines", _MEMBERS["baselines"], "ccvgae"),
}
_ARROWS = {"higher": " ↑", "lower": " ↓", None: ""}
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
    scores = sweep.scores[sweep.scores.index.get_level_values("dataset").isin(sweep.counted(modality))]
    metrics = [metric for row in _ROWS for metric in row]
    scores = scores.reindex(columns=metrics)
    for name, (title, methods, reference) in _comparisons(real).items():
        values = {metric: scores[metric].unstack().reindex(columns=methods) for metric in metrics}
        if reference not in methods:
            reference = next(method for method in sweep.methods.index if method in methods)
        yield name, title, _grid(sweep, modality, values, reference, f"{modality.upper()}: {title}")


def _comparisons(methods: list[str]) -> dict[str, _Comparison]:
    chosen = {}
    for name, comparison in _FIGURES.items():
        present = [method for method in methods if method in comparison.methods]
        if len(present) > 1:
            chosen[name] = comparison._replace(methods=present)
    covered = {method for comparison in chosen.values() for method in comparison.methods}
    if set(methods) - covered:
        chosen["all-methods"] = _Comparison("All methods", methods, "ccvgae")
    return chosen


def _grid(sweep: ReportContent, modality: str, values: dict[str, pd.DataFrame], reference: str, title: str) -> Figure:
    better = sweep.results.metrics
    places = [
        table.rank(axis=1, ascending=better[metric] == "lower") for metric, table in values.items() if better[metric]
    ]
    methods = list(pd.concat(places).mean().sort_values().index)
    others = [method for method in methods if method != reference]
    figure, rows = panel_rows([len(row) for row in _ROWS], len(methods), width=9.5, gap=0.7)
    heading(figure, f"{title}, against {reference}")
    for letter, metrics, panels in zip("ABCD", _ROWS, rows, strict=True):
        name_rows(panels[0], methods)
        panels[0].annotate(letter, (0, 1), (-16, 4), "axes fraction", "offset points", fontsize=9, fontweight="bold")
        for metric, axes in zip(metrics, panels, strict=True):
            too_wide = len(metric) > 16 and len(metrics) > 5
            label = metric.replace("_", "\n", 1) if too_wide else metric
            dagger = " †" if metric in sweep.fooled(modality) else ""
            axes.set_title(label + _ARROWS[better[metric]] + dagger, pad=3)
            table = values[metric][methods]
            tests = paired_tests(table, sweep.datasets["unit"], reference, others, better[metric])
            _panel(axes, table, reference, {test["method"]: test.get("p_holm") for test in tests})
    return figure


def _panel(axes: Axes, table: pd.DataFrame, reference: str, p_values: dict[str, float | None]) -> None:
    points = table.to_numpy(float)
    if np.isnan(points).all():
        axes.set_xticks([])
        return
    _draw_points(axes, points)
    _draw_boxes(axes, table, reference)
    low, high = np.nanmin(points), np.nanmax(points)
    span = (high - low) or abs(high) or 1
    axes.set_xlim(low - 0.08 * span, high + 0.42 * span)
    inner_ticks(axes, low - 0.02 * span, high + 0.1 * span)
    tested = {table.columns.get_loc(name): p for name, p in p_values.items() if p is not None}
    if tested:
        _draw_bracket(axes, table.columns.get_loc(reference), tested, x=high + 0.15 * span, span=span)


def _draw_points(axes: Axes, points: np.ndarray) -> None:
    """`points` are datasets × methods."""
    jitter = np.random.default_rng(0).uniform(-0.22, 0.22, points.shape) if len(points) > 1 else 0.0
    y = np.arange(points.shape[1]) + jitter
    few = len(points) <= 30
    axes.plot(
        points.ravel(),
        y.ravel(),
        ".",
        ms=3 if few else 1.2,
        mew=0,
        color="#333",
        alpha=0.8 if few else 0.35,
        rasterized=not few,
    )


def _draw_boxes(axes: Axes, table: pd.DataFrame, reference: str) -> None:
    y = np.arange(table.shape[1])
    q1, median, q3 = table.quantile([0.25, 0.5, 0.75]).to_numpy(float)
    reach = 1.5 * (q3 - q1)
    within_whiskers = table.where((table >= q1 - reach) & (table <= q3 + reach))
    shades = np.where(table.columns == reference, ORANGE, BLUE)
    axes.hlines(y, within_whiskers.min(), within_whiskers.max(), shades, lw=0.6)
    axes.hlines(y, q1, q3, shades, lw=7, alpha=0.35, zorder=3)
    axes.vlines(median, y - 0.36, y + 0.36, shades, lw=1.2, zorder=4)


def _draw_bracket(axes: Axes, reference_row: int, p_by_row: dict[int, float], x: float, span: float) -> None:
    rows = [reference_row, *p_by_row]
    axes.vlines(x, min(rows), max(rows), "#555", lw=0.5)
    axes.hlines(rows, x - 0.05 * span, x, "#555", lw=0.5)
    for row, p in p_by_row.items():
        stars = "*" * sum(p < level for level in (0.05, 0.01, 0.001))
        y = row + 0.15 if stars else row  # An asterisk sits high in its line.
        axes.text(x + 0.03 * span, y, stars or "ns", fontsize=5.5, va="center")
