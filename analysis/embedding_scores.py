"""The scores of one dataset's existing embeddings, as `scsweep.score` gives them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from scsweep.tasks.store.manifest import Manifest
from scsweep.tasks.store.status import RunResult

from .stats.answer import answer
from .stats.classes import by_label_table, classes_of
from .stats.comparison import control_table
from .stats.ranks import Rankings, main_ranking
from .stats.scores import ScoreTable

_COLUMNS = ["embedding", "metric", "value", "status", "reason", "control"]
_RANKING_ROWS = ["rank", "paper_rank", "score", "score_low", "score_high"]


class EmbeddingScores:
    def __init__(self, manifest: Manifest, results: Sequence[RunResult]) -> None:
        self._manifest = manifest
        self._results = results

    @cached_property
    def _rankings(self) -> Rankings:
        (dataset,) = self._manifest.datasets.values()
        return Rankings(ScoreTable(dataset.modality or "", self._manifest, self._results))

    def answer(self) -> str:
        return answer(self._rankings)["text"]

    def by_label(self) -> pd.DataFrame:
        return by_label_table(classes_of(self._manifest, self._results))

    def failures(self) -> dict[str, str]:
        """Why each embedding that could not be scored was not."""
        return {result.run.method: str(result.reason) for result in self._results if result.status == "failed"}

    def metrics(self) -> pd.DataFrame:
        """A row for each embedding and metric."""
        return pd.DataFrame([row for result in self._results for row in self._rows(result)], columns=_COLUMNS)

    def table(self) -> pd.DataFrame:
        """`metrics`, after the ranks and the headline score."""
        return pd.concat([self._ranks(), self.metrics()], ignore_index=True).astype({"value": float, "control": bool})

    def side_by_side(self) -> pd.DataFrame:
        """Metrics × embeddings."""
        table = self.table()
        wide = table.pivot(index="metric", columns="embedding", values="value")
        wide = wide.loc[table["metric"].unique(), list(self._manifest.methods)]
        explained = table.dropna(subset="reason").groupby("embedding")
        wide.attrs = {
            "reasons": {name: dict(zip(rows["metric"], rows["reason"], strict=True)) for name, rows in explained},
            "answer": self.answer(),
            "by_label": self.by_label().to_dict("list"),
            "controls": [name for name, method in self._manifest.methods.items() if method.control],
            "beaten_by_control": list(control_table(self._rankings.table).query("beats_median")["metric"].unique()),
        }
        return wide

    def of_only_embedding(self) -> pd.Series:
        """By metric, after the headline score where there is one."""
        table = self.table().set_index("metric").drop(["rank", "paper_rank"], errors="ignore")
        values = table["value"]
        values.attrs["reasons"] = table["reason"].dropna().to_dict()
        values.attrs["by_label"] = self.by_label().to_dict("list")
        return values

    def _rows(self, result: RunResult) -> Iterator[dict[str, Any]]:
        name = result.run.method
        rows = [row for rows in result.scores.values() for row in rows]
        unscored = [{"metric": m, "status": result.status, "reason": result.reason} for m in self._manifest.metrics]
        for row in rows or unscored:
            yield {"embedding": name, "control": self._manifest.methods[name].control, **row}

    def _ranks(self) -> pd.DataFrame:
        """The ranking, as rows like those of the metrics."""
        ranking = main_ranking(self._rankings.by(None))
        if ranking is None or not ranking.is_by_score:
            return self.metrics()[:0]
        ranks = ranking.frame(None).rename(columns={"method": "embedding", "mean_rank": "rank"})
        ranks["control"] = ranks["role"].eq("control")
        rows = ranks.melt(["embedding", "control"], _RANKING_ROWS, "metric").dropna(subset="value")
        return rows.assign(status="ok", reason=None)[_COLUMNS]
