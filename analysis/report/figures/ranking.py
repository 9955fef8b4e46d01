"""Figures of the verdict: ranks, differences, scores, probes and run time."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from scsweep.analysis.report.content import ReportContent
from scsweep.analysis.stats.fields import BASES
from scsweep.tasks.score.suites.geometry import PROBES

from .style import BLUE, GREY, ROW_INCHES, heading, inner_ticks, name_rows, panel_rows, short

HEADLINES = ("score", "knn_accuracy", "ari", "held_out", "asw", "intrinsic_overall")


def _marked(table: pd.DataFrame) -> list[str]:
    return [f"{short(row.method)} *" if row.uses_batches else short(row.method) for row in table.itertuples()]


def _with_dagger(sweep: ReportContent, modality: str, metric: str) -> str:
    return f"{metric} †" if metric in sweep.fooled(modality) else metric


def _ranked_by(table: pd.DataFrame) -> tuple[list[str], str]:
    """The columns of what a ranking is ordered by and of its interval, and that quantity's name."""
    if BASES[table["basis"].iloc[0]].prefix:
        return ["score", "score_low", "score_high"], "Score (0 is no biology)"
    return ["mean_rank", "ci_low", "ci_high"], "Mean rank (1 is best)"


def ranking(table: pd.DataFrame, title: str) -> Figure:
    (value, low, high), name = _ranked_by(table)
    table = table.dropna(subset=value)
    figure, ((axes,),) = panel_rows([1], len(table), 4.5, gap=0.25)
    heading(figure, title)
    y = np.arange(len(table))
    shades = np.where(table["role"] == "control", GREY, BLUE)
    axes.hlines(y, table[low], table[high], shades, lw=4, alpha=0.45)
    axes.scatter(table[value], y, 16, shades, zorder=3)
    name_rows(axes, _marked(table))
    axes.locator_params(axis="x", nbins=8)
    axes.set_xlabel(f"{name}, with its 95% interval" if table[low].notna().any() else name)
    return figure


def forest(sweep: ReportContent, modality: str) -> Figure | None:
    tests = sweep.paired[sweep.paired["modality"].eq(modality) & sweep.paired["n_datasets"].gt(0)]
    metrics = [metric for metric in HEADLINES if metric in set(tests["metric"])]
    if not metrics:
        return None
    methods = [name for name in sweep.order(modality) if not sweep.methods.at[name, "control"]]
    figure, (panels,) = panel_rows([len(metrics)], len(methods), max(4.0, 1.55 * len(metrics)))
    heading(figure, f"{modality.upper()}: paired differences")
    name_rows(panels[0], methods)
    for metric, axes in zip(metrics, panels, strict=True):
        own = tests[tests["metric"].eq(metric)].set_index("method")
        reference = own["reference"].iloc[0]
        own = own.reindex(methods)
        y = np.arange(len(methods))
        axes.axvline(0, color=GREY, lw=0.6)
        axes.hlines(y, own["ci_low"], own["ci_high"], BLUE, lw=1)
        axes.scatter(
            own["difference"],
            y,
            12,
            np.where(own["winner"].notna(), BLUE, "white"),
            edgecolors=BLUE,
            linewidths=0.8,
            zorder=3,
        )
        axes.set_title(f"{_with_dagger(sweep, modality, metric)}\nminus {short(reference, 16)}", pad=3)
        inner_ticks(axes, *axes.get_xlim())
    return figure


def score_table(sweep: ReportContent, modality: str, metrics: list[str], title: str) -> Figure | None:
    means = (
        sweep.means(modality, sweep.scores).reindex(sweep.order(modality), columns=metrics).dropna(axis=1, how="all")
    )
    if means.empty:
        return None
    figure, ((axes,),) = panel_rows([1], len(means), 0.42 * means.shape[1] + 0.14, gap=0.25)
    heading(figure, f"{modality.upper()}: {title}")
    signed = means * [-1 if sweep.results.metrics[metric] == "lower" else 1 for metric in means]
    # A mean over fewer datasets cannot be compared with the others.
    scored = sweep.scores.loc[sweep.scores.index.isin(sweep.counted(modality), "dataset"), means.columns].dropna(
        how="all"
    )
    covered = scored.groupby("method").size().reindex(means.index, fill_value=0)
    most = covered.max()
    signed[covered < most] = np.nan
    shade = ((signed.rank() - 1) / (signed.count() - 1).clip(lower=1)).to_numpy(float)
    axes.imshow(
        np.ma.masked_invalid(shade), colormaps["Blues"], aspect="auto", vmin=0, vmax=1.7, interpolation="nearest"
    )
    for (row, column), value in np.ndenumerate(means.to_numpy(float)):
        if value == value:
            digits = f"{value:.3f}" if abs(value) < 10 else f"{value:.0f}" if abs(value) < 1e5 else f"{value:.0e}"
            axes.text(column, row, digits, ha="center", va="center", fontsize=5.5, in_layout=False)
    name_rows(axes, [name if n == most else f"{name} ({n} of {most})" for name, n in covered.items()])
    labels = [_with_dagger(sweep, modality, metric) for metric in means]
    axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor", fontsize=7)
    if 0 < (n_real := int((~sweep.methods.loc[means.index, "control"].astype(bool)).sum())) < len(means):
        axes.axhline(n_real - 0.5, color="black", lw=0.8)
    return figure


def probes(sweep: ReportContent, table: pd.DataFrame) -> Figure | None:
    modality = table["modality"].iloc[0]
    ranked = table[table["role"].eq("ranked")].set_index("method")
    places = pd.Series(range(len(ranked)), ranked.index)
    means = sweep.means(modality, sweep.scores).reindex(ranked.index, columns=[probe.name for probe in PROBES])
    if not (names := list(means.dropna(axis=1, how="all"))):
        return None
    figure, rows = panel_rows([6] * -(-len(names) // 6), len(ranked), 9.5, gap=0.75)
    heading(figure, f"{modality.upper()}: geometry against the ranking (best at the top)")
    for row in rows:
        name_rows(row[0], list(ranked.index))
    for position, axes in enumerate(axes for row in rows for axes in row):
        if position >= len(names):
            axes.remove()
            continue
        values = means[names[position]]
        varies = values.nunique() > 2
        rho = f"ρ with rank {values.corr(places, method='spearman'):+.2f}" if varies else ""
        axes.plot(values.to_numpy(), range(len(values)), "o", ms=3, color=BLUE)
        axes.set_title(f"{names[position]}\n{rho}", pad=3, fontsize=7)
        inner_ticks(axes, *axes.get_xlim())
    return figure


def run_time(sweep: ReportContent, table: pd.DataFrame) -> Figure | None:
    modality = table["modality"].iloc[0]
    (value, *_), value_name = _ranked_by(table)
    table = table[table["role"].eq("ranked")]
    runs = sweep.cells[sweep.cells["dataset"].isin(sweep.counted(modality))]
    table = table.assign(
        seconds=table["method"].map(runs["embed_seconds"].astype(float).groupby(runs["method"]).median())
    )
    if (table := table.dropna(subset="seconds")).empty:
        return None
    height = max(2.2, ROW_INCHES * len(table))
    figure = Figure((4.2, height + 0.25))
    axes = figure.add_axes((0, 0, 1, height / (height + 0.25)))
    heading(figure, f"{modality.upper()}: quality against run time")
    seconds = table["seconds"].clip(lower=1e-3)
    axes.scatter(seconds, table[value], 16, BLUE, zorder=3)
    low, high = np.floor(np.log10(seconds.min()) - 0.05), np.ceil(np.log10(seconds.max()) + 0.05)
    axes.set(xscale="log", xlim=(10**low, 10**high), xlabel="Median seconds to embed", ylabel=value_name)
    decades = 10 ** np.arange(low, high + 1)
    axes.set_xticks(decades, [f"{decade:g}" for decade in decades])
    axes.set_xticks([], minor=True)
    axes.yaxis.set_inverted(value == "mean_rank")
    # Names stand in a column, in order of rank, so that none can cover another.
    line = {"arrowstyle": "-", "color": "#c4c4c4", "lw": 0.4, "relpos": (0, 0.5)}
    for row, (name, x, y) in enumerate(zip(_marked(table), seconds, table[value], strict=True)):
        place = (1.06, 1 - (row + 0.5) / len(table))
        axes.annotate(name, (x, y), place, textcoords="axes fraction", va="center", arrowprops=line, zorder=2)
    return figure
