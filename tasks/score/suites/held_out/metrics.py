"""Whether an embedding's neighbours agree on features that the method never saw."""

import numpy as np
from scipy import sparse

from scsweep.tasks.score.declaration import Undefined
from scsweep.tasks.score.inputs import MISSING, ScoreInput, SuiteResult
from scsweep.tasks.score.sampling import probe_rows, searched
from scsweep.tasks.score.settings import Scoring

_NEIGHBOURS = 15


def held_out_metrics(inputs: ScoreInput, settings: Scoring) -> SuiteResult:
    features = inputs.from_counts
    if isinstance(features, Undefined):
        return SuiteResult({"held_out": features})
    rows = probe_rows(len(inputs.embedding), settings)
    sample = searched(inputs, rows)
    if isinstance(sample, Undefined):
        return SuiteResult({"held_out": sample})
    indices = sample.neighbours.first(_NEIGHBOURS).indices
    starts = np.arange(len(rows) + 1) * indices.shape[1]
    graph = sparse.csr_array((np.ones(indices.size, np.float32), indices.ravel(), starts), shape=(len(rows),) * 2)
    # Moran's I, averaged over the features, which are standardised already.
    products = np.einsum("ij,ij->i", features, graph @ features)
    moran = products.mean(dtype=np.float64) / features.shape[1] / indices.shape[1]
    n_batches = 1 if inputs.batches is None else len(np.unique(inputs.batches[inputs.batches != MISSING]))
    notes: dict[str, float] = {"n_scored": len(rows), "n_features": features.shape[1], "n_batches": n_batches}
    return SuiteResult({"held_out": moran}, notes=notes)
