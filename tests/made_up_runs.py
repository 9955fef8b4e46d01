"""Sweeps made of given scores, for testing the statistics without running anything."""

import numpy as np
import pandas as pd

from scsweep.analysis.stats.answer import answer
from scsweep.analysis.stats.ranks import Rankings
from scsweep.analysis.stats.scores import ScoreTable
from scsweep.tasks.score.registry import find_suites
from scsweep.tasks.store.manifest import DatasetRecord, Manifest, MethodRecord, Run
from scsweep.tasks.store.status import RunResult

SUITES = find_suites(None)
SUITE_OF = {metric.name: suite.name for suite in SUITES for metric in suite.metrics}
GROUPS = 20


def replicates(value, error=0.0, rng=None, groups=GROUPS):
    """Jackknife replicates whose standard error is `error`: exactly, or in expectation if drawn from `rng`."""
    steps = np.resize([1.0, -1.0], groups) if rng is None else rng.standard_normal(groups)
    return list(value + steps * error / np.sqrt(groups - 1))


def ok(dataset, method, seed=0, cells=None, donors=None, used_batches=False, notes=None, **values):
    """A finished run with these metrics. Its headline scores get the given replicates, or ones without spread."""
    result = RunResult(Run(dataset=dataset, method=method, seed=seed), "ok")
    result.stages["embed"] = {"used_batches": used_batches}
    result.stages["score"] = {"details": {}, "notes": notes or {}}
    for metric, value in values.items():
        row = {"metric": metric, "value": value, "status": "ok", "reason": None}
        result.scores.setdefault(SUITE_OF[metric], []).append(row)
        if metric.endswith("_score"):
            by_donors = {"donors": donors} if donors else {}
            result.stages["score"]["details"][metric] = {"cells": cells or replicates(value), **by_donors}
    return result


def ended(dataset, method, status, seed=0, **failure):
    """A run without scores. A failure is the method's own unless `failure` says otherwise."""
    failure = {"stage": "embed", "cause": "error", "unmeasured": False} | failure if status == "failed" else {}
    return RunResult(Run(dataset=dataset, method=method, seed=seed), status, "a reason", failure=failure)


def rankings(results, studies=None, saw_held_out=(), suites=SUITES, **fields):
    """Methods whose names start with "control" are controls. Each dataset is a study, unless `studies` says so."""
    runs = [result.run for result in results]
    studies = studies or {}
    manifest = Manifest(
        sweep_id="",
        launch_id="",
        datasets={
            name: DatasetRecord(path="", modality="rna", study=studies.get(name, name))
            for name in dict.fromkeys(run.dataset for run in runs)
        },
        methods={
            name: MethodRecord(
                identity="",
                input="pcs",
                modalities=["rna"],
                settings={},
                control=name.startswith("control"),
                sees_held_out=name in saw_held_out,
            )
            for name in dict.fromkeys(run.method for run in runs)
        },
        seeds=sorted({run.seed for run in runs}),
        **Manifest.describe_suites(suites),
        scoring={},
        runs=runs,
        **fields,
    )
    return Rankings(ScoreTable("rna", manifest, results))


def ranked(results, by=None, reference=None, **options):
    tables = rankings(results, **options).tables(reference, by)
    return pd.DataFrame([row for table in tables for row in table.to_dict("records")]).set_index("method")


def answered(results, **options):
    return answer(rankings(results, **options))


def of_scores(by_method, metric="label_score", error=0.0):
    """`by_method` has a value for each of the datasets d0, d1 and so on."""
    return [
        ok(f"d{index}", method, cells=replicates(value, error), **{metric: value})
        for method, values in by_method.items()
        for index, value in enumerate(values)
    ]
