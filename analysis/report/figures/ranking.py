"""Figures of the verdict: ranks, differences, scores, probes and run time."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from scsweep.analysis.report.redaction import RedactedSweep
from scsweep.tasks.score.suites.geometry import PROBES

from .style import BLUE, GREY, ORANGE, ROW_INCHES, heading, inner_ticks, name_rows, panel_rows, short

HEADLINES = ("knn_accuracy", "ari", "held_out", "asw", "umap_overall", "intrinsic_overall")


def _marked(table: pd.DataFrame) -> list[str]:
    return [
        short(name) + " *" * bool(marked) for name, marked in zip(table["method"], table["uses_batches"], strict=True)
    ]


def ranking(table: pd.DataFrame, title: str) -> Figure:
    table = table.dropna(subset="mean_rank")
    figure, ((axes,),) = panel_rows([1], len(table), 4.5, gap=0.25)
    heading(figure, title)
    y, shades = np.arange(len(table)), np.where(table["role"] == "control", GREY, BLUE)
    axes.hlines(y, table["best"], table["worst"], shades, lw=0.6)
    axes.hlines(y, table["ci_low"], table["ci_high"], shades, lw=4, alpha=0.45)
    axes.scatter(table["mean_rank"], y, 16, shades, zorder=3, label="mean rank")
    if table["paper_rank"].notna().any() and table["basis"].iloc[0] != "paper":
        axes.scatter(
            table["paper_rank"], y, 12, ORANGE, marker="x", linewidths=0.8, zorder=3, label="on the paper's metrics"
        )
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0.2)
    name_rows(axes, _marked(table))
    axes.locator_params(axis="x", nbins=8)
    axes.set_xlabel("Rank (1 is best), with its 95% interval and its range over datasets")
    return figure


def forest(sweep: RedactedSweep, modality: str) -> Figure | None:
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
        reference, own, y = own["reference"].iloc[0], own.reindex(methods), np.arange(len(methods))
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
        axes.set_title(f"{metric}{' †' * (metric in sweep.fooled(modality))}\nminus {short(reference, 16)}", pad=3)
        inner_ticks(axes, *axes.get_xlim())
    return figure


def score_table(sweep: RedactedSweep, modality: str, metrics: list[str], title: str) -> Figure | None:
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
    signed[covered < covered.max()] = np.nan
    shade = ((signed.rank() - 1) / (signed.count() - 1).clip(lower=1)).to_numpy(float)
    axes.imshow(
        np.ma.masked_invalid(shade), colormaps["Blues"], aspect="auto", vmin=0, vmax=1.7, interpolation="nearest"
    )
    for (row, column), value in np.ndenumerate(means.to_numpy(float)):
        if value == value:
            digits = f"{value:.3f}" if abs(value) < 10 else f"{value:.0f}" if abs(value) < 1e5 else f"{value:.0e}"
            axes.text(column, row, digits, ha="center", va="center", fontsize=5.5, in_layout=False)
    name_rows(axes, [name + f" ({n} of {covered.max()})" * bool(n < covered.max()) for name, n in covered.items()])
    labels = [metric + " †" * (metric in sweep.fooled(modality)) for metric in means]
    axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor", fontsize=7)
    if 0 < (n_real := int((~sweep.methods.loc[means.index, "control"].astype(bool)).sum())) < len(means):
        axes.axhline(n_real - 0.5, color="black", lw=0.8)
    return figure


def probes(sweep: RedactedSweep, table: pd.DataFrame) -> Figure | None:
    ranked, modality = table[table["role"].eq("ranked")].set_index("method"), table["modality"].iloc[0]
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
        varies = values.nunique() > 2 and ranked["mean_rank"].nunique() > 1
        rho = f"ρ with rank {values.corr(ranked['mean_rank'], method='spearman'):+.2f}" if varies else ""
        axes.plot(values.to_numpy(), range(len(values)), "o", ms=3, color=BLUE)
        axes.set_title(f"{names[position]}\n{rho}", pad=3, fontsize=7)
        inner_ticks(axes, *axes.get_xlim())
    return figure


def run_time(sweep: RedactedSweep, table: pd.DataFrame) -> Figure | None:
    modality, table = table["modality"].iloc[0], table[table["role"].eq("ranked")]
    cells = sweep.cells[sweep.cells["dataset"].isin(sweep.counted(modality))]
    table = table.assign(
        seconds=table["method"].map(cells["embed_seconds"].astype(float).groupby(cells["method"]).median())
    )
    if (table := table.dropna(subset="seconds")).empty:
        return None
    height = max(2.2, ROW_INCHES * len(table))
    figure = Figure((4.2, height + 0.25))
    axes = figure.add_axes((0, 0, 1, height / (height + 0.25)))
    heading(figure, f"{modality.upper()}: quality against run time")
    seconds = table["seconds"].clip(lower=1e-3)
    axes.scatter(seconds, table["mean_rank"], 16, BLUE, zorder=3)
    low, high = np.floor(np.log10(seconds.min()) - 0.05), np.ceil(np.log10(seconds.max()) + 0.05)
    axes.set(xscale="log", xlim=(10**low, 10**high), xlabel="Median seconds to embed", ylabel="Mean rank (1 is best)")
    decades = 10 ** np.arange(low, high + 1)
    axes.set_xticks(decades, [f"{decade:g}" for decade in decades])
    axes.set_xticks([], minor=True)
    axes.invert_yaxis()
    # Names stand in a column, in order of rank, so that none can cover another.
    line = {"arrowstyle": "-", "color": "#c4c4c4", "lw": 0.4, "relpos": (0, 0.5)}
    for row, (name, x, y) in enumerate(zip(_marked(table), seconds, table["mean_rank"], strict=True)):
        place = (1.06, 1 - (row + 0.5) / len(table))
        axes.annotate(name, (x, y), place, textcoords="axes fraction", va="center", arrowprops=line, zorder=2)
    return figure
