"""Both scores of one embedding, with their replicates and what they rest on."""

from typing import Any

import numpy as np

from scsweep.cohort.columns import BATCH, DONOR, LABEL
from scsweep.tasks.score.declaration import Undefined, Values
from scsweep.tasks.score.inputs import Columns, ScoreInput, SuiteResult, codes_of
from scsweep.tasks.score.sampling import probe_rows
from scsweep.tasks.score.settings import Scoring

from . import BREAKDOWN, CONDITION_KEPT
from .breakdown import breakdown
from .by_labels import entropy_explained, label_parts, labelled_rows
from .jackknife import Replicated
from .label_free import free_parts
from .parts import Parts, batches_of, count_levels, replicate_scores

# Even the right neighbours from another batch agree less on held-out features, which a higher weight offsets.
_MIXING_WEIGHTS = {"label": 1 / 4, "free": 1 / 3}


def score_metrics(inputs: ScoreInput, settings: Scoring) -> SuiteResult:
    labelled = labelled_rows(inputs.labels, settings)
    signal = inputs.from_counts
    scores: dict[str, Replicated[Parts] | Undefined] = {
        "label": labelled if isinstance(labelled, Undefined) else label_parts(inputs, labelled, settings),
        "free": signal if isinstance(signal, Undefined) else free_parts(inputs, signal, settings),
    }
    values: Values = {}
    details: dict[str, Any] = {}
    for basis, parts in scores.items():
        if isinstance(parts, Undefined):
            values |= {f"{basis}_{name}": parts for name in ("score", "biology", "mixing")}
            continue
        values[f"{basis}_score"] = parts.whole.score(_MIXING_WEIGHTS[basis])
        values[f"{basis}_biology"] = parts.whole.biology
        values[f"{basis}_mixing"] = parts.whole.mixing
        details[f"{basis}_score"] = replicate_scores(parts, _MIXING_WEIGHTS[basis])
    by_class = breakdown(inputs, labelled, None if isinstance(signal, Undefined) else signal.clusters, settings)
    values[CONDITION_KEPT] = by_class.condition_kept
    details[BREAKDOWN] = by_class.classes
    return SuiteResult(values, notes=_notes(inputs, labelled, settings) | by_class.notes, details=details)


def _notes(inputs: ScoreInput, labelled: np.ndarray | Undefined, settings: Scoring) -> dict[str, float]:
    """They describe the cells of `label_score` where there is one, and else those of `free_score`."""
    probes = probe_rows(len(inputs.embedding), settings)
    rows = probes if isinstance(labelled, Undefined) else labelled

    def count(role: str) -> int:
        codes = codes_of(inputs.columns, role)
        return 0 if codes is None else count_levels(codes[rows])

    explained = 0.0
    if inputs.labels is not None and not isinstance(labelled, Undefined):
        explained = entropy_explained(inputs.labels[rows], batches_of(inputs.columns, rows))
    return {
        "n_scored": len(rows),
        "n_scored_free": len(probes),
        "n_batches": max(count(BATCH), 1),
        "n_donors": count(DONOR),
        "batch_determines_label": explained,
    }


def rows_read(n_cells: int, columns: Columns, settings: Scoring) -> np.ndarray:
    probes = probe_rows(n_cells, settings)
    labelled = labelled_rows(codes_of(columns, LABEL), settings)
    return probes if isinstance(labelled, Undefined) else np.union1d(probes, labelled)
