"""A sweep's results as they may be shown to anyone: no restricted record, and no local path."""

import re
from functools import cached_property
from typing import Any

import pandas as pd

from scsweep.analysis.stats.averaging import mean_over_seeds, mean_over_studies
from scsweep.analysis.summary import SweepSummary
from scsweep.util.hashing import sha256

# The folders of an absolute path. One may hold spaces, but nothing that ends a file's name or a phrase.
_LOCAL_PATH = re.compile(
    r"""(?:file://|(?<![^\s'"=(\[,])(?:~|[A-Za-z]:)?)[/\\](?:(?:(?![,;:]\s|\.\w+\s)[^/\\\n'"])+[/\\])+(?=[^/\\\s])"""
)
_KEPT_WHEN_RESTRICTED = ["modality", "species", "restricted", "n_cells", "n_features"]
_ALIASES = {"organism": "species", "organ": "tissue", "year": "submitted"}
UNSTATED = "not stated"


def slug(name: str) -> str:
    """A file name that is safe everywhere, and differs for names that differ only in case or punctuation."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return f"{plain or 'x'}-{sha256(name)[:6]}"


class RedactedSweep:
    """Statistics are computed on the real names and renamed afterwards, so that they equal `compare`'s."""

    def __init__(self, results: SweepSummary) -> None:
        self.results, self._private = results, results.datasets()
        hidden = self._private[self._private["restricted"]]
        free = (
            name
            for number in range(1, len(self._private) + 2)
            if (name := f"restricted_{number}") not in self._private.index.difference(hidden.index)
        )
        self.names = {
            name: next(free) if name in hidden.index else self.text(name, redact=False) for name in self._private.index
        }
        """Real to public."""
        self._secrets = {name: self.names[name] for name in hidden.index}
        longest_first = "|".join(map(re.escape, sorted(self._secrets, key=len, reverse=True)))
        self._secret = re.compile(rf"(?<![\w])(?:{longest_first or '(?!)'})(?![\w])")

    def text(self, value: Any, *, redact: bool = True) -> Any:
        if isinstance(value, dict):
            return {key: self.text(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.text, value))
        if not isinstance(value, str):
            return value
        value = _LOCAL_PATH.sub("…/", value)
        return self._secret.sub(lambda found: self._secrets[found[0]], value) if redact else value

    def _shown(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.copy()
        if "reason" in table:  # It may quote the file or its cells.
            table.loc[table["dataset"].isin(self._secrets) & table["reason"].notna(), "reason"] = "withheld"
        for column in table.select_dtypes(object):
            public = self.names if column == "dataset" else {v: self.text(v) for v in table[column].dropna().unique()}
            table[column] = table[column].map(public)
        return table

    @cached_property
    def datasets(self) -> pd.DataFrame:
        """With `species` and `tissue` always present, and `unit` numbering the independent studies."""
        table = self._private.rename(columns={old: new for old, new in _ALIASES.items() if new not in self._private})
        table = table.reindex(columns=table.columns.union(["species", "tissue"], sort=False)).astype(object)
        table.loc[table["restricted"].astype(bool), table.columns.difference(_KEPT_WHEN_RESTRICTED)] = None
        table["source"] = table["source"].where(
            table["source"].astype(str).str.fullmatch(r"\w+://.+|[\w:-]+") & table["source"].notna()
        )
        table["exclude"] = table["exclude"].mask(
            self._private["restricted"] & self._private["exclude"].notna(), "withheld"
        )
        table = table.map(self.text).assign(unit=self.results.units).rename(index=self.names)
        table[["n_cells", "n_features"]] = table[["n_cells", "n_features"]].where(table[["n_cells", "n_features"]] > 0)
        for column in ("modality", "species", "tissue"):
            table[column] = table[column].map(lambda value: UNSTATED if pd.isna(value) else str(value).lower())
        return table

    @cached_property
    def methods(self) -> pd.DataFrame:
        return self.results.methods().map(self.text).rename(index=self.text)

    @cached_property
    def cells(self) -> pd.DataFrame:
        columns = ["dataset", "method", "seed", "modality", "status", "reason", "embed_seconds"]
        return self._shown(self.results.cells().reindex(columns=columns).astype({"reason": object}))

    @cached_property
    def scores(self) -> pd.DataFrame:
        """(dataset, method) × metrics, with seeds averaged."""
        values = mean_over_seeds(self.results.table()).unstack("metric")
        values = values[[metric for metric in self.results.metrics if metric in values]]
        return values.rename(index=self.names, level="dataset").rename(index=self.text, level="method")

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
        return self.results.answer().map(self.text)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        return self._shown(self.results.rank())

    @cached_property
    def dataset_ranks(self) -> pd.DataFrame:
        return self._shown(self.results.dataset_ranks())

    @cached_property
    def paired(self) -> pd.DataFrame:
        return self._shown(self.results.compare())

    @cached_property
    def controls(self) -> pd.DataFrame:
        return self._shown(self.results.controls())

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
        real = next(name for name, public in self.names.items() if public == dataset)
        maps = {} if real in self._secrets else self.results.all_maps(real)
        if not maps:
            return {}, ""
        annotations = self.results.annotations(real)
        column = next((name for name in ("label", "batch") if annotations[name].notna().any()), None)
        names = annotations[column].fillna("none").to_numpy() if column else None
        return {
            self.text(method): own.assign(group=own["cluster"].astype(str) if names is None else names[own["row"]])
            for method, own in maps.items()
        }, column or "each embedding's own cluster"
