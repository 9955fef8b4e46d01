"""The tables that the report's pages and figures are drawn from. All come from the sweep's public view."""

import re
from functools import cached_property

import pandas as pd

from scsweep.analysis.public import PublicSweep
from scsweep.analysis.stats.averaging import mean_over_seeds, mean_over_studies
from scsweep.analysis.summary import SweepSummary
from scsweep.util.hashing import sha256

_ALIASES = {"organism": "species", "organ": "tissue", "year": "submitted"}
UNSTATED = "not stated"


def slug(name: str) -> str:
    """A file name that is safe everywhere, and differs for names that differ only in case or punctuation."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return f"{plain or 'x'}-{sha256(name)[:6]}"


class ReportContent:
    def __init__(self, private: SweepSummary) -> None:
        self.results = PublicSweep(private, cut_folders=True)

    @cached_property
    def datasets(self) -> pd.DataFrame:
        """With `species` and `tissue` always present, and `unit` numbering the independent studies."""
        table = self.results.datasets()
        table = table.rename(columns={old: new for old, new in _ALIASES.items() if new not in table})
        table = table.reindex(columns=table.columns.union(["species", "tissue"], sort=False)).astype(object)
        is_accession_or_url = table["source"].astype(str).str.fullmatch(r"\w+://.+|[\w:-]+")
        table["source"] = table["source"].where(is_accession_or_url)
        # Numbered again, since the sweep's own numbers are in the order of real names.
        table["unit"] = pd.factorize(self.results.units)[0]
        for column in ("n_cells", "n_features"):
            table[column] = table[column].where(table[column] > 0)
        for column in ("modality", "species", "tissue"):
            table[column] = table[column].map(lambda value: UNSTATED if pd.isna(value) else str(value).lower())
        return table

    @cached_property
    def methods(self) -> pd.DataFrame:
        return self.results.methods()

    @cached_property
    def cells(self) -> pd.DataFrame:
        columns = ["dataset", "method", "seed", "modality", "status", "reason", "embed_seconds"]
        return self.results.cells().reindex(columns=columns).astype({"reason": object})

    @cached_property
    def scores(self) -> pd.DataFrame:
        """(dataset, method) × metrics, with seeds averaged."""
        values = mean_over_seeds(self.results.table()).unstack("metric")
        return values[[metric for metric in self.results.metrics if metric in values]]

    def counted(self, modality: str) -> list[str]:
        """The datasets that enter the statistics."""
        return list(self.datasets.index[self.datasets["modality"].eq(modality) & self.datasets["exclude"].isna()])

    def means(self, modality: str, values: pd.DataFrame) -> pd.DataFrame:
        """By method, over a study's datasets and then over studies. `values` is indexed like `scores`."""
        values = values[values.index.get_level_values("dataset").isin(self.counted(modality))]
        units = self.datasets["unit"]
        means = {method: mean_over_studies(own.droplevel("method"), units) for method, own in values.groupby("method")}
        return pd.DataFrame.from_dict(means, orient="index")

    @cached_property
    def answers(self) -> pd.DataFrame:
        return self.results.answer()

    @cached_property
    def ranks(self) -> pd.DataFrame:
        return self.results.rank()

    @cached_property
    def dataset_ranks(self) -> pd.DataFrame:
        return self.results.dataset_ranks()

    @cached_property
    def paired(self) -> pd.DataFrame:
        return self.results.compare()

    @cached_property
    def controls(self) -> pd.DataFrame:
        return self.results.controls()

    def fooled(self, modality: str) -> set[str]:
        """The metrics on which a control beats the median real method."""
        return set(self.controls.loc[self.controls["modality"].eq(modality) & self.controls["beats_median"], "metric"])

    def order(self, modality: str) -> list[str]:
        """That modality's methods that have scores, best first and controls last."""
        scored = self.scores.index[self.scores.index.get_level_values("dataset").isin(self.counted(modality))]
        present = set(scored.get_level_values("method"))
        ranked = self.ranks.loc[self.ranks["modality"].eq(modality), "method"]
        names = [name for name in dict.fromkeys([*ranked, *self.methods.index]) if name in present]
        return sorted(names, key=lambda name: bool(self.methods.at[name, "control"]))

    def maps(self, dataset: str) -> tuple[dict[str, pd.DataFrame], str]:
        """Each method's UMAP of the first seed, with a `group` column; and what the groups are. None if restricted."""
        maps = self.results.all_maps(dataset)
        if not maps:
            return {}, ""
        annotations = self.results.annotations(dataset)
        column = next((name for name in ("label", "batch") if annotations[name].notna().any()), None)
        names = annotations[column].fillna("none").to_numpy() if column else None
        return {
            method: own.assign(group=own["cluster"].astype(str) if names is None else names[own["row"]])
            for method, own in maps.items()
        }, column or "each embedding's own cluster"
