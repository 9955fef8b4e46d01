"""Every figure that a sweep allows, with its caption."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from scsweep.analysis.report.content import ReportContent, slug
from scsweep.analysis.stats.fields import BASES, EVERYWHERE, describe_scale
from scsweep.methods.contract import MODALITIES
from scsweep.tasks.score.suites.held_out import HELD_OUT
from scsweep.tasks.score.suites.labels import LABELS
from scsweep.tasks.score.suites.paper import PAPER
from scsweep.tasks.score.suites.score import SCORE

from . import grids, overview, ranking
from .style import save, styled

_DAGGER = " † A control beats the median real method on this metric."
_Drawn = tuple[str, str, str, Figure | None]


class Saved(NamedTuple):
    name: str
    title: str
    caption: str


def write_figures(sweep: ReportContent, folder: Path, mapped: Sequence[str]) -> list[Saved]:
    saved = []
    with styled():
        for name, title, caption, figure in _figures(sweep, mapped):
            if figure is not None:
                save(figure, folder / name)
                saved.append(Saved(name, title, caption))
    return saved


def _figures(sweep: ReportContent, mapped: Sequence[str]) -> Iterator[_Drawn]:
    yield (
        "cohort",
        "The cohort",
        "Modalities (inner ring), species, sizes before filtering, and dates.",
        overview.cohort(sweep),
    )
    for modality in filter(sweep.order, MODALITIES):
        for name, title, caption, figure in _of_modality(sweep, modality):
            yield f"{modality}-{name}", f"{modality.upper()}: {title}", caption, figure
    for dataset in mapped or _largest_with_maps(sweep):
        yield (
            f"maps-{slug(dataset)}",
            f"Maps of {dataset}",
            "The maps that the paper's metrics scored.",
            overview.maps(sweep, dataset),
        )


def _of_modality(sweep: ReportContent, modality: str) -> Iterator[_Drawn]:
    groups = sweep.ranks[sweep.ranks["modality"].eq(modality)].groupby(["basis", "scope"], sort=False)
    tables = [table for _, table in groups if table["mean_rank"].notna().any()]
    for table in tables:
        basis, scope = table["basis"].iloc[0], table["scope"].iloc[0]
        title = f"ranked by {BASES[basis].description}" + ("" if scope == EVERYWHERE else f", {scope}")
        name = f"rank-{basis}" + ("" if scope == EVERYWHERE else f"-{slug(scope)}")
        scale = describe_scale(sweep.results.manifest, BASES[basis])
        caption = f"On {table['n_datasets'].iloc[0]} dataset(s). {scale} Controls are grey. * Reads the batches."
        yield name, title, caption, ranking.ranking(table, f"{modality.upper()}: {title}")
    caption = "Mean differences with 95% intervals. A filled point has Holm p < 0.05." + _DAGGER
    yield "differences", "paired differences", caption, ranking.forest(sweep, modality)
    for name, title, suites in (
        ("biology", "label and held-out scores", (SCORE, LABELS, HELD_OUT)),
        ("shape", "the paper's metrics", (PAPER,)),
    ):
        metrics = [
            name
            for suite in suites
            for name, better in sweep.results.manifest.suites.get(suite.name, {}).items()
            if better
        ]
        caption = (
            "Means over studies; darker is better, among methods that have every dataset. Controls are below the line."
            + _DAGGER
        )
        yield f"scores-{name}", title, caption, ranking.score_table(sweep, modality, metrics, title)
    if tables:
        yield "probes", "geometry probes", "Means over studies, with Spearman's ρ.", ranking.probes(sweep, tables[0])
        yield (
            "run-time",
            "quality against run time",
            "A worker's first run includes its imports.",
            ranking.run_time(sweep, tables[0]),
        )
    for name, title, figure in grids.metric_grids(sweep, modality):
        yield name, title[0].lower() + title[1:], grids.CAPTION + _DAGGER, figure


def _largest_with_maps(sweep: ReportContent) -> list[str]:
    """One of each modality, with labels if any has them."""
    if "asw" not in sweep.scores:
        return []
    shown = sweep.datasets.loc[sweep.scores["asw"].dropna().index.unique("dataset")]
    shown = shown[~shown["restricted"].astype(bool)].assign(labelled=lambda table: table["label_key"].notna())
    return list(shown.sort_values(["labelled", "n_cells"]).groupby("modality").tail(1).index)
