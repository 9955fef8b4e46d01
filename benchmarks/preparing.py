"""Time and peak memory of the prepare stage beside the usual calls, from the file to the components.

python -m benchmarks.preparing DIR [FILE.h5ad ...]

By default on 100,000 simulated RNA cells and 25,000 × 150,000 simulated ATAC. Each side has one thread and a new
process, and is warmed on a small file first.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.simulated import simulated_file
from benchmarks.timing import in_new_process, peak_gb, pin_this_process, timed


def with_scanpy(path: Path, solver: str | None = None) -> np.ndarray:
    import scanpy as sc

    data = sc.read_h5ad(path)
    data.var["mt"] = data.var_names.str.startswith("MT-")
    sc.pp.calculate_qc_metrics(data, qc_vars=["mt"], percent_top=None, log1p=False, inplace=True)
    data = data[(data.obs["n_genes_by_counts"] >= 200) & (data.obs["pct_counts_mt"] <= 20)].copy()
    sc.pp.filter_genes(data, min_cells=3)
    sc.pp.highly_variable_genes(data, flavor="seurat_v3", n_top_genes=2000)
    sc.pp.normalize_total(data, target_sum=1e4)
    sc.pp.log1p(data)
    data = data[:, data.var["highly_variable"]].copy()
    sc.pp.scale(data, max_value=10)
    sc.pp.pca(data, 50, svd_solver=solver)
    return data.obsm["X_pca"]


def with_scikit_learn(path: Path, solver: str = "randomized") -> np.ndarray:
    import anndata
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.utils.sparsefuncs import mean_variance_axis

    peaks = anndata.read_h5ad(path).X.sign()
    peaks = peaks[peaks.getnnz(axis=1) >= 500]
    peaks = peaks[:, peaks.getnnz(axis=0) >= 3]
    peaks = TfidfTransformer(norm="l1").fit_transform(peaks)
    peaks.data = np.log1p(peaks.data * 1e4)
    peaks = peaks[:, np.sort(np.argsort(-mean_variance_axis(peaks, 0)[1])[:25_000])]
    return TruncatedSVD(51, algorithm=solver, random_state=0).fit_transform(peaks)[:, 1:]


def with_scsweep(path: Path, modality: str) -> np.ndarray:
    from scsweep.cohort.readers.h5ad import read_counts
    from scsweep.tasks.prepare.recipe import Recipe
    from scsweep.tasks.prepare.stage import prepare

    return prepare(read_counts(path, modality), modality, Recipe().for_modality(modality)).pcs


WAYS = {
    "rna": {"scanpy": with_scanpy, "scanpy, covariance_eigh": partial(with_scanpy, solver="covariance_eigh")},
    "atac": {"scikit-learn, arpack": partial(with_scikit_learn, solver="arpack"), "scikit-learn": with_scikit_learn},
}


def measure(way: Any, small: Path, path: Path) -> tuple[float, float]:
    way(small)
    return timed(partial(way, path)), peak_gb()


if __name__ == "__main__":
    pin_this_process()
    from scsweep.cohort.readers.h5ad import read_outline

    folder = Path(sys.argv[1])
    files = [*map(Path, sys.argv[2:])] or [
        simulated_file(folder, "rna", 100_000),
        simulated_file(folder, "atac", 25_000),
    ]
    for file in files:
        (modality,) = read_outline(file)["modalities"]
        small = simulated_file(folder, modality, 2000)
        seconds, gb = in_new_process(measure, partial(with_scsweep, modality=modality), small, file)
        print(f"{file.stem}: scsweep {seconds:.1f} s, {gb:.2f} GB", flush=True)
        for name, way in WAYS[modality].items():
            theirs, their_gb = in_new_process(measure, way, small, file)
            print(
                f"  {name}: {theirs:.1f} s ({theirs / seconds:.1f}×), {their_gb:.2f} GB ({their_gb / gb:.1f}×)",
                flush=True,
            )
