"""Time the 13 label and batch metrics beside scib-metrics with scanpy's Leiden scan, on one thread.

python -m benchmarks.labels COUNTS.h5ad

Scores 50 components against the file's `cell_type` and `batch`. Each side runs in a new process, twice: the first
time counts from the start of that process, and the second is warm. Both sides keep compiled code on disk, so
discard the first run on a new installation.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

_ONE_THREAD = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")},
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
}


def peer(z: np.ndarray, labels: np.ndarray, batches: np.ndarray) -> dict[str, float]:
    import anndata
    import scanpy as sc
    import scib_metrics as scib
    from scib_metrics.nearest_neighbors import NeighborsResults, pynndescent
    from sklearn import metrics
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from sklearn.neighbors import KNeighborsClassifier

    data, runs, n_labels = anndata.AnnData(z), [], len(set(labels))
    # scanpy's approximate search fails with the pinned pynndescent, and its exact one is the quicker at this size.
    sc.pp.neighbors(data, use_rep="X", transformer="sklearn")
    for step in range(1, 31):
        sc.tl.leiden(data, resolution=step / 10, flavor="igraph", n_iterations=2, random_state=0)
        runs.append(data.obs["leiden"].to_numpy(int))
    best = max(
        runs, key=lambda run: (-abs(run.max() + 1 - n_labels), metrics.normalized_mutual_info_score(labels, run))
    )
    graph, within = pynndescent(z, 90), []
    for label in set(labels):
        own = batches[labels == label]
        if len(own) >= 10 and len(set(own)) > 1:
            perplexity = min(30, len(own) - 1)
            local = pynndescent(z[labels == label], min(3 * perplexity, len(own) - 1))
            within += list((scib.lisi_knn(local, own, perplexity) - 1) / (len(set(own)) - 1))
    folds = StratifiedKFold(5, shuffle=True, random_state=42)
    return {
        "ari": metrics.adjusted_rand_score(labels, best),
        "nmi": metrics.normalized_mutual_info_score(labels, best),
        "hom": metrics.homogeneity_score(labels, best),
        "com": metrics.completeness_score(labels, best),
        "fmi": metrics.fowlkes_mallows_score(labels, best),
        "label_asw": scib.silhouette_label(z, labels, rescale=False),
        "knn_accuracy": cross_val_score(KNeighborsClassifier(5), z, labels, cv=folds).mean(),
        "clisi": scib.clisi_knn(graph, labels),
        "graph_connectivity": scib.graph_connectivity(
            NeighborsResults(graph.indices[:, :15], graph.distances[:, :15]), labels
        ),
        "kbet": scib.kbet_per_label(NeighborsResults(graph.indices[:, :50], graph.distances[:, :50]), batches, labels),
        "bras": scib.bras(z, labels, batches),
        "cilisi": np.clip(within, 0, 1).mean(),
        "ilisi": scib.ilisi_knn(graph, batches),
    }


def ours(z: np.ndarray, labels: np.ndarray, batches: np.ndarray) -> dict[str, float]:
    import scsweep

    return scsweep.score(z, labels, batches, "labels").to_dict()


def measure(side: str, source: str, started: str) -> None:
    arrays, ends = np.load(source), [float(started)]
    for _ in range(2):
        values = {"peer": peer, "scsweep": ours}[side](arrays["z"], arrays["labels"], arrays["batches"])
        ends.append(time.time())
    print(f"{side}: new process {ends[1] - ends[0]:.1f} s, warm {ends[2] - ends[1]:.1f} s")
    print("  " + ", ".join(f"{name} {value:.4f}" for name, value in values.items()))


def main(path: Path) -> None:
    from scsweep.cohort.readers.h5ad import read_cells, read_counts
    from scsweep.tasks.prepare.recipe import Recipe
    from scsweep.tasks.prepare.stage import prepare

    prepared = prepare(read_counts(path, "rna"), "rna", Recipe().for_modality("rna"))
    cells = read_cells(path, label="cell_type", batch="batch").iloc[prepared.cells]
    labels, batches = (cells[name].to_numpy(str) for name in ("label", "batch"))
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # JAX has no switch for all of its threads.
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, z=prepared.pcs, labels=labels, batches=batches)
        for side in ("peer", "scsweep"):
            command = [sys.executable, "-m", "benchmarks.labels", side, file.name, str(time.time())]
            subprocess.run(command, env=os.environ | _ONE_THREAD, check=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else measure(*sys.argv[1:])
