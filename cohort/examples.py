"""Small datasets that need no download: scanpy's bundled PBMCs, and simulated ones."""

import importlib.util
import warnings
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import zarr
from scipy import sparse


def bundled_pbmc() -> anndata.AnnData:
    """700 real blood cells × 765 genes (Zheng et al. 2017), with their counts recovered."""
    scanpy = importlib.util.find_spec("scanpy")
    assert scanpy is not None and scanpy.origin is not None
    folder = Path(scanpy.origin).parent / "datasets"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Both files have old layouts.
        if (zipped := folder / "10x_pbmc68k_reduced.zarr.zip").exists():  # Newer releases of scanpy.
            with zarr.storage.ZipStore(zipped, mode="r") as store:
                source = anndata.read_zarr(zarr.open_group(store, mode="r"))
            counts = source.layers["counts"].toarray()
        else:
            source = anndata.read_h5ad(folder / "10x_pbmc68k_reduced.h5ad")
            # This file keeps log1p(counts per 10,000) and each cell's total.
            counts = np.rint(np.expm1(source.raw.X.toarray()) * source.obs["n_counts"].to_numpy()[:, None] / 1e4)
    return _annotated(counts, source.obs_names, source.var_names, source.obs["bulk_labels"].astype(str))


def simulate(modality: str, n_cells: int, seed: int, n_types: int = 5) -> anndata.AnnData:
    """Simulated gamma-Poisson counts: cell types on a gradient, with uneven depth."""
    rng = np.random.default_rng(seed)
    n_features = 1000 if modality == "rna" else 4000
    depth = 2000
    types = rng.choice(n_types, n_cells, p=rng.dirichlet(np.full(n_types, 8.0)))
    markers = rng.normal(0, 1.2, (n_types, n_features)) * (rng.random((n_types, n_features)) < 0.15)
    gradient = np.outer(rng.normal(size=n_cells), rng.normal(0, 0.15, n_features))
    rates = np.exp(rng.normal(0, 1, n_features) + markers[types] + gradient)
    rates *= depth * rng.lognormal(0, 0.25, (n_cells, 1)) / rates.sum(axis=1, keepdims=True)
    counts = rng.poisson(rng.gamma(4, rates / 4))
    features = [
        f"gene{i}" if modality == "rna" else f"chr1:{1000 * (i + 1)}-{1000 * (i + 1) + 500}" for i in range(n_features)
    ]
    return _annotated(counts, [f"cell{i}" for i in range(n_cells)], features, [f"type{t}" for t in types])


def _annotated(counts: np.ndarray, cells: object, features: object, labels: object) -> anndata.AnnData:
    return anndata.AnnData(
        sparse.csr_matrix(counts.astype(np.int32)),
        obs=pd.DataFrame({"cell_type": pd.Categorical(np.asarray(labels))}, index=np.asarray(cells)),
        var=pd.DataFrame(index=np.asarray(features)),
    )
