"""scIB's table of biology, batch and total, with the names and weights of scib-metrics' `Benchmarker`."""

import pandas as pd

from scsweep.errors import UsageError

from .summary import SweepSummary

BIOLOGY = "Bio conservation"
BATCH = "Batch correction"
TOTAL = "Total"
PARTS = {
    BIOLOGY: {
        "Isolated labels": "isolated_labels",
        "KMeans NMI": "kmeans_nmi",
        "KMeans ARI": "kmeans_ari",
        "Silhouette label": "label_asw",
        "cLISI": "clisi",
    },
    BATCH: {
        "BRAS": "bras",
        "iLISI": "ilisi",
        "KBET": "kbet",
        "Graph connectivity": "graph_connectivity",
        "PCR comparison": "pcr_comparison",
    },
}
"""Each part's columns, with scsweep's metric behind each."""
_BIOLOGY_WEIGHT = 0.6


def scib_table(
    scores: pd.DataFrame | SweepSummary, dataset: str | None = None, *, controls: bool = False
) -> pd.DataFrame:
    """scIB's ten metrics and three aggregates, under scib-metrics' names: a row for each embedding, best first.

    `scores` is what `score` gives for several embeddings, or a sweep's results, with the ``scib`` suite. A sweep's
    seeds are averaged, and one of several datasets must be named. An aggregate is NaN where any of its metrics is.

    Examples
    --------
    >>> scsweep.scib_table(scsweep.score(adata, suites=["scib"]))["Total"]
    """
    values, control_names = _values(scores, dataset)
    metrics = PARTS[BIOLOGY] | PARTS[BATCH]
    if not set(metrics.values()) <= set(values.index):
        raise UsageError("These scores lack scIB's metrics. Compute them with suites=['scib'], or --suites scib.")
    table = values.loc[list(metrics.values())].set_axis(list(metrics)).T.astype(float)
    table = table if controls else table.drop(index=control_names, errors="ignore")
    table["Silhouette label"] = (table["Silhouette label"] + 1) / 2
    for part in (BATCH, BIOLOGY):
        table[part] = table[list(PARTS[part])].mean(axis="columns", skipna=False)
    table[TOTAL] = _BIOLOGY_WEIGHT * table[BIOLOGY] + (1 - _BIOLOGY_WEIGHT) * table[BATCH]
    table.attrs = {}
    return table.sort_values([TOTAL, BIOLOGY], ascending=False).rename_axis("Embedding")


def _values(scores: pd.DataFrame | SweepSummary, dataset: str | None) -> tuple[pd.DataFrame, list[str]]:
    """Metrics × embeddings, and the names of the controls."""
    if isinstance(scores, pd.DataFrame):
        return scores, scores.attrs.get("controls", [])
    if not isinstance(scores, SweepSummary):
        raise UsageError("Give a sweep's results, or the scores of an AnnData, a file or a dict of arrays.")
    rows = scores.table()
    rows = rows[rows["dataset"].eq(scores._dataset_or_only(dataset))]
    values = rows.groupby(["metric", "method"])["value"].mean().unstack()
    return values, [name for name, method in scores.manifest.methods.items() if method.control]
