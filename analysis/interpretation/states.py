"""Naming clusters by their markers, where a dataset has no labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

MIXED = "mixed"
UNASSIGNED = "unassigned"
_DETECTED = 0.1
_MARKERS_PRESENT = 0.4
_CONVINCING = 1 / 3
_CLEAR_LEAD = 0.1


def infer_states(
    expression: sparse.csr_matrix, genes: Sequence[str], clusters: np.ndarray, markers: pd.DataFrame
) -> pd.DataFrame:
    """A row per cluster: its state, and its two best candidates.

    A marker's level runs from 0 at its average over clusters to 1 in its highest cluster, and is 0 where under a
    tenth of the cells show it. A type scores the weighted mean of its markers' levels.
    """
    levels = _marker_levels(expression, genes, clusters, markers)
    scores = {
        cell_type: _type_scores(levels, own)
        for cell_type, own in markers.groupby("cell_type")
        if _enough_measured(own, levels.columns)
    }
    rows = []
    for cluster, by_type in pd.DataFrame(scores, levels.index).iterrows():
        candidates = list(by_type.nlargest(2).items())
        best, score = candidates[0] if candidates else (None, 0.0)
        second, second_score = candidates[1] if len(candidates) > 1 else (None, 0.0)
        if score < _CONVINCING:
            state = UNASSIGNED
        elif score - second_score < _CLEAR_LEAD:
            state = MIXED
        else:
            state = str(best)
        rows.append((cluster, int((clusters == cluster).sum()), state, best, score, second, second_score))
    return pd.DataFrame(
        rows, columns=["cluster", "n_cells", "inferred_state", "best", "score", "second", "second_score"]
    )


def _marker_levels(
    expression: sparse.csr_matrix, genes: Sequence[str], clusters: np.ndarray, markers: pd.DataFrame
) -> pd.DataFrame:
    """Clusters × the markers that the dataset measures."""
    names = pd.Index(genes).str.upper()
    columns = np.flatnonzero(names.isin(markers["gene"]) & ~names.duplicated())
    values = pd.DataFrame(expression[:, columns].toarray(), columns=names[columns])
    means = values.groupby(clusters).mean()
    detected = values.gt(0).groupby(clusters).mean()
    excess = (means - means.mean()).clip(lower=0)
    return (excess / excess.max()).where(detected >= _DETECTED).fillna(0)


def _enough_measured(markers: pd.DataFrame, measured: pd.Index) -> bool:
    """A type is scored if enough of its positive markers are measured, and at least two where it has two."""
    positive = markers.loc[markers["direction"].eq("+"), "gene"]
    needed = max(_MARKERS_PRESENT * len(positive), min(2, len(positive)))
    return len(positive) > 0 and positive.isin(measured).sum() >= needed


def _type_scores(levels: pd.DataFrame, markers: pd.DataFrame) -> np.ndarray:
    """One type's score in each cluster. A marker that should be absent can only count against it."""
    measured = markers[markers["gene"].isin(levels.columns)]
    positive = measured["direction"].eq("+")
    signed_weights = measured["weight"].where(positive, -measured["weight"]).to_numpy()
    return levels[measured["gene"]].to_numpy() @ signed_weights / measured.loc[positive, "weight"].sum()
