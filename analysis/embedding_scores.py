"""The scores of one dataset's existing embeddings, as `scsweep.score` gives them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from scsweep.tasks.store.manifest import Manifest
from scsweep.tasks.store.status import RunResult

from .stats.scores import ScoreTable, score_table

_COLUMNS = ["embedding", "metric", "value", "status", "reason", "control"]


class EmbeddingScores:
    def __init__(self, manifest: Manifest, results: Sequence[RunResult]) -> None:
        self._manifest = manifest
        self._results = results

    @cached_property
    def scores(self) -> ScoreTable:
        (dataset,) = self._manifest.datasets.values()
        return score_table(dataset.modality or "", self._manifest, self._results)

    def failures(self) -> dict[str, str]:
        """Why each embedding that could not be scored was not."""
        return {result.run.method: str(result.reason) for result in self._results if result.status == "failed"}

    def metrics(self) -> pd.DataFrame:
        """A row for each embedding and metric."""
        return pd.DataFrame([row for result in self._results for row in self._rows(result)], columns=_COLUMNS)

    def table(self) -> pd.DataFrame:
        """`metrics`, after the ranks."""
        return pd.concat([self._ranks(), self.metrics()], ignore_index=True).astype({"value": float, "control": bool})

    def side_by_side(self) -> pd.DataFrame:
        """Metrics × embeddings."""
        from .stats.comparison import control_table

        table = self.table()
        wide = table.pivot(index="metric", columns="embedding", values="value")
        wide = wide.loc[table["metric"].unique(), list(self._manifest.methods)]
        explained = table.dropna(subset="reason").groupby("embedding")
        wide.attrs = {
            "reasons": {name: dict(zip(rows["metric"], rows["reason"], strict=True)) for name, rows in explained},
            "controls": [name for name, method in self._manifest.methods.items() if method.control],
            "beaten_by_control": list(control_table(self.scores).query("beats_median")["metric"].unique()),
        }
        return wide

    def _rows(self, result: RunResult) -> Iterator[dict[str, Any]]:
        name = result.run.method
        rows = [row for rows in result.scores.values() for row in rows]
        unscored = [{"metric": m, "status": result.status, "reason": result.reason} for m in self._manifest.metrics]
        for row in rows or unscored:
            yield {"embedding": name, "control": self._manifest.methods[name].control, **row}

    def _ranks(self) -> pd.DataFrame:
        from .stats.ranks import rank_tables

        ranks = next(rank_tables(self.scores, None, "labels"), None)
        if ranks is None:
            return self.metrics()[:0]
        ranks = ranks.rename(columns={"method": "embedding", "mean_rank": "rank"})
        ranks["control"] = ranks["role"].eq("control")
        rows = ranks.melt(["embedding", "control"], ["rank", "paper_rank"], "metric").dropna(subset="value")
        return rows.assign(status="ok", reason=None)[_COLUMNS]
