"""Whether an embedding's neighbours agree on features that the method never saw."""

import numpy as np
from scipy import sparse

from scsweep.tasks.prepare.recipe import Scoring
from scsweep.tasks.score.inputs import MISSING, Scored, Subject
from scsweep.tasks.score.registry import Undefined
from scsweep.tasks.score.sampling import probe_rows, searched

_NEIGHBOURS = 15


def held_out_metrics(subject: Subject, settings: Scoring) -> Scored:
    rows, features = probe_rows(len(subject.embedding), settings), subject.evidence.held_out
    if isinstance(features, Undefined):
        return Scored({"held_out": features})
    if isinstance(sample := searched(subject, rows), Undefined):
        return Scored({"held_out": sample})
    indices = sample.neighbours.first(_NEIGHBOURS).indices
    starts = np.arange(len(rows) + 1) * indices.shape[1]
    graph = sparse.csr_array((np.ones(indices.size, np.float32), indices.ravel(), starts), shape=(len(rows),) * 2)
    moran = np.einsum("ij,ij->i", features, graph @ features).mean(dtype=np.float64) / features.shape[1]
    n_batches = 1 if subject.batches is None else len(np.unique(subject.batches[subject.batches != MISSING]))
    notes: dict[str, float] = {"n_scored": len(rows), "n_features": features.shape[1], "n_batches": n_batches}
    return Scored({"held_out": moran / indices.shape[1]}, notes=notes)
