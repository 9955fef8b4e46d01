"""Writing the report: figures, tables, and the pages around them."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from scsweep.analysis.formatting import interval, number, p_value, rank, width
from scsweep.analysis.report.content import ReportContent, slug
from scsweep.analysis.report.figures.gallery import write_figures
from scsweep.analysis.report.figures.overview import submission_years
from scsweep.analysis.report.figures.ranking import HEADLINES
from scsweep.analysis.report.files import CATALOGUE, install_report
from scsweep.analysis.stats.fields import BASES, EVERYWHERE, describe_scale
from scsweep.analysis.summary import SweepSummary
from scsweep.errors import require_known
from scsweep.util.spreadsheets import to_csv
from scsweep.version import __version__

from .json_data import (
    DOWNLOADS,
    catalogue,
    dataset_markup,
    explorer_script,
    links,
    ranks_and_scores,
    records,
    sweep_markup,
)
from .thumbnails import SIDE, write_thumbnail

_HERE = Path(__file__).parent
_SIZE_BINS = [0, 1_000, 3_000, 10_000, 30_000, 100_000, 300_000]


def write_report(results: SweepSummary, folder: Path, maps: Sequence[str]) -> Path:
    """Built aside, so that a failure leaves the last report whole."""
    sweep = ReportContent(results)
    public_names = sweep.results.redaction.dataset_names
    require_known("dataset", maps, public_names)
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch)
        shutil.copytree(_HERE / "static", built / "static", copy_function=shutil.copyfile)
        (built / "static").chmod(0o700)  # The package's folder may be read-only.
        _Site(sweep, built).write([public_names[name] for name in maps])
        install_report(built, folder, results.local_folder)
    return folder / "index.html"


class _Site:
    def __init__(self, sweep: ReportContent, folder: Path) -> None:
        self._sweep, self._folder = sweep, folder
        self._content = catalogue(sweep, sweep.results.redaction.text(sweep.results.local_folder.name))
        self._values = ranks_and_scores(sweep)
        self._jinja = Environment(
            loader=FileSystemLoader(_HERE / "templates"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._jinja.filters |= {
            "slug": slug,
            "number": number,
            "p": p_value,
            "rank": rank,
            "interval": interval,
            "width": width,
        }
        self._jinja.globals |= {
            "sweep": self._content,
            "version": __version__,
            "bases": BASES,
            "scales": {name: describe_scale(sweep.results.manifest, basis) for name, basis in BASES.items()},
            "everywhere": EVERYWHERE,
        }

    def write(self, mapped: list[str]) -> None:
        sweep, datasets = self._sweep, self._sweep.datasets
        figures = write_figures(sweep, self._folder / "figures", mapped)
        self._put(CATALOGUE, json.dumps(self._content, indent=1))
        self._put("static/sweep.js", explorer_script(sweep, self._values))
        tables = (
            sweep.ranks,
            sweep.paired,
            sweep.controls,
            sweep.scores.reset_index(),
            datasets.drop(columns="unit").reset_index(),
        )
        for name, table in zip(DOWNLOADS, tables, strict=True):
            self._put(f"tables/{name}", to_csv(table))

        failed = sweep.cells[sweep.cells["status"].eq("failed")]
        self._page(
            "index.html",
            answers=records(sweep.answers),
            tables=[records(table) for _, table in sweep.ranks.groupby(["modality", "basis", "scope"], sort=False)],
            failures=[(reason, records(cells)) for reason, cells in failed.groupby("reason")],
            fooled={modality: sorted(sweep.fooled(modality)) for modality in sweep.ranks["modality"].unique()},
            markup=sweep_markup(self._content),
        )
        self._page("figures.html", figures=figures)
        self._page(
            "charts.html",
            "composition.html",
            title="Composition",
            charts=self._charts({"Tissue": datasets["tissue"], "Species": datasets["species"]}),
        )
        self._page("charts.html", "cohort.html", title="Cohort", charts=self._cohort_charts())
        self._page("datasets.html", failed=failed["dataset"].value_counts().to_dict())
        self._page("methods.html")
        described = sweep.results.manifest.metrics
        self._page(
            "metrics.html",
            suites={
                suite: [described[name] for name in names] for suite, names in sweep.results.manifest.suites.items()
            },
            weights={metric.family: metric.family_weight for metric in described.values() if metric.family},
            controls=records(sweep.controls.query("beats_median")),
        )
        self._page("explorer.html")
        for dataset in self._content["datasets"]:
            self._dataset_page(dataset)
        for method in self._content["methods"]:
            self._method_page(method)

    def _put(self, name: str, text: str) -> None:
        (self._folder / name).parent.mkdir(exist_ok=True)
        (self._folder / name).write_text(text, encoding="utf-8")

    def _page(self, template: str, name: str | None = None, **context: Any) -> None:
        name = name or template
        self._put(name, self._jinja.get_template(template).render(root="../" * name.count("/"), here=name, **context))

    def _charts(
        self, groupings: dict[str, pd.Series], *, by_size: bool = True
    ) -> dict[str, list[tuple[Any, dict[str, int]]]]:
        """Datasets in each group, by modality."""
        charts = {}
        for title, groups in groupings.items():
            counts = pd.crosstab(groups, self._sweep.datasets["modality"][groups.index])
            counts = counts.iloc[counts.sum(axis=1).mul(-1).argsort(kind="stable")] if by_size else counts
            charts[title] = [(name, row[row > 0].to_dict()) for name, row in counts.iterrows() if row.any()]
        return charts

    def _cohort_charts(self) -> dict[str, list[tuple[Any, dict[str, int]]]]:
        datasets = self._sweep.datasets
        cells = datasets["n_cells"].dropna().astype(int)
        names = [*(f"{low:,}–{high - 1:,}" for low, high in pairwise(_SIZE_BINS)), f"{_SIZE_BINS[-1]:,} and up"]
        sizes = pd.cut(cells, [*_SIZE_BINS, float("inf")], right=False, labels=names)
        charts = self._charts(
            {"Datasets by number of cells": sizes, "Datasets by year": submission_years(datasets)}, by_size=False
        )
        charts |= self._charts({"Datasets by tissue": datasets["tissue"]})
        studies = datasets["study"].where(datasets["study"].notna(), datasets.index.to_series())[cells.index]
        totals = cells.groupby([studies, datasets["modality"][cells.index]]).sum()
        largest = totals.groupby(level=0).sum().nlargest(15).index
        return charts | {"The largest studies, in cells": [(study, totals[study].to_dict()) for study in largest]}

    def _rows(self, level: str, name: str) -> pd.DataFrame:
        own = self._values[self._values.index.get_level_values(level) == name]
        return own.droplevel(level).dropna(axis=1, how="all")

    def _gaps(self, column: str, name: str) -> list[dict[str, Any]]:
        cells = self._sweep.cells
        return records(cells[cells[column].eq(name) & cells["status"].isin(["failed", "pending"])])

    def _dataset_page(self, dataset: dict[str, Any]) -> None:
        name = dataset["dataset"]
        (maps, grouping), folder, legend = self._sweep.maps(name), self._folder / "maps" / slug(name), {}
        for method, points in maps.items():
            folder.mkdir(parents=True, exist_ok=True)
            legend = write_thumbnail(points, folder / f"{slug(method)}.png")
        self._page(
            "dataset.html",
            dataset["page"],
            **{
                "dataset": dataset,
                "links": links(dataset),
                "markup": dataset_markup(dataset),
                "gaps": self._gaps("dataset", name),
            },
            **{
                "values": self._rows("dataset", name),
                "mapped": list(maps),
                "grouping": grouping,
                "legend": legend,
                "side": SIDE,
            },
        )

    def _method_page(self, method: dict[str, Any]) -> None:
        name, sweep = method["method"], self._sweep
        values = self._rows("method", name)
        self._page(
            "method.html",
            method["page"],
            method=method,
            ranks=records(sweep.ranks[sweep.ranks["method"].eq(name)]),
            tests=records(sweep.paired[sweep.paired["method"].eq(name) & sweep.paired["n_datasets"].gt(0)]),
            values=values[
                [column for column in values if column.startswith(("score_by_", "rank_by_")) or column in HEADLINES]
            ],
            gaps=self._gaps("method", name),
        )
