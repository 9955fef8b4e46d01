"""scIB's table from scsweep and from scib-metrics' `Benchmarker` at its defaults, on the same real embeddings.

python -m benchmarks.scib_agreement FILE.h5ad...

Each file needs the columns ``cell_type`` and ``batch``.
"""

import sys
import tempfile

import anndata
import numpy as np
import pandas as pd
from scib_metrics.benchmark import Benchmarker

import scsweep

METHODS = ["pca", "harmony", "nmf"]


def embedded(path: str) -> anndata.AnnData:
    with tempfile.TemporaryDirectory() as folder:
        results = scsweep.run(path, METHODS, out=folder, suites="score", controls=False, workers=0, tracking=False)
        (name,) = results.datasets().index
        cells = results.annotations(name)
        obsm = {method: results.embedding(name, method).to_numpy() for method in METHODS}
    known = cells.notna().all(axis="columns").to_numpy()
    return anndata.AnnData(np.zeros((len(cells), 1)), cells.astype(object), obsm=obsm)[known].copy()


def compare(path: str) -> None:
    cells = embedded(path)
    keys = {"label_key": "label", "batch_key": "batch"}
    every_label = {"min_label_cells": 1}
    scores = scsweep.score(cells, suites="scib", unintegrated="pca", controls=False, settings=every_label, **keys)
    ours = scsweep.scib_table(scores)
    benchmarker = Benchmarker(
        cells, embedding_obsm_keys=METHODS, pre_integrated_embedding_obsm_key="pca", progress_bar=False, **keys
    )
    benchmarker.benchmark()
    theirs = benchmarker.get_results().drop("Metric Type").astype(float)
    both = pd.concat({"scsweep": ours.T, "Benchmarker": theirs.T[ours.index]}, axis="columns")
    both["largest difference"] = (ours - theirs).abs().max()
    print(both.round(4).to_string(), flush=True)


if __name__ == "__main__":
    for file in sys.argv[1:]:
        print(file)
        compare(file)
