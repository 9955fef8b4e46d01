"""Whether an embedding's neighbours agree on features that the method never saw."""

import numpy as np
from scipy import sparse

from scsweep.tasks.prepare.recipe import Scoring
from scsweep.tasks.score.inputs import MISSING, Scored, ScoreInput
from scsweep.tasks.score.registry import Undefined
from scsweep.tasks.score.sampling import probe_rows, searched

_NEIGHBOURS = 15


def held_out_metrics(inputs: ScoreInput, settings: Scoring) -> Scored:
    rows, features = probe_rows(len(inputs.embedding), settings), inputs.evidence.held_out
    if isinstance(features, Undefined):
        return Scored({"held_out": features})
    if isinstance(sample := searched(inputs, rows), Undefined):
        return Scored({"held_out": sample})
    indices = sample.neighbours.first(_NEIGHBOURS).indices
    starts = np.arange(len(rows) + 1) * indices.shape[1]
    graph = sparse.csr_array((np.ones(indices.size, np.float32), indices.ravel(), starts), shape=(len(rows),) * 2)
    moran = np.einsum("ij,ij->i", features, graph @ features).mean(dtype=np.float64) / features.shape[1]
    n_batches = 1 if inputs.batches is None else len(np.unique(inputs.batches[inputs.batches != MISSING]))
    notes: dict[str, float] = {"n_scored": len(rows), "n_features": features.shape[1], "n_batches": n_batches}
    return Scored({"held_out": moran / indices.shape[1]}, notes=notes)
