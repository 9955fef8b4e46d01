"""Batch correction of the principal components, or of the genes before them."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from scsweep.errors import NotApplicable
from scsweep.methods.contract import Data, method

from .classical import leading_components

_LARGEST_Z_SCORE = 10


def _harmony(data: Data, *, seed: int, n_latent: PositiveInt = 10, theta: PositiveFloat = 2.0) -> Any:
    """Harmony on the leading components"""
    import harmonypy

    # The iterations and tolerance are those of Seurat's wrapper, not harmonypy's shorter defaults.
    return harmonypy.run_harmony(
        leading_components(data, n_latent).T,
        {"batch": data.batches},
        "batch",
        theta=theta,
        max_iter_kmeans=20,
        epsilon_cluster=1e-5,
        random_state=seed % 2**31,
        ncores=1,
        verbose=False,
    ).Z_corr


harmony = replace(
    method(_harmony, name="harmony", family="integration", citation="Korsunsky et al. 2019", seconds=2),
    needs_batches=True,
)


def _combat(data: Data, *, n_latent: PositiveInt = 10) -> Any:
    """ComBat on the genes, then the leading components of their z-scores"""
    import anndata
    import scanpy as sc

    assert data.batches is not None
    if n_alone := int((np.bincount(data.batches) == 1).sum()):
        raise NotApplicable(f"combat needs two cells in every batch, and {n_alone} batch(es) have one")
    genes = anndata.AnnData(data.X, {"batch": data.batches.astype(str)})
    # Its result is read-only, and scaling works in place.
    genes.X = sc.pp.combat(genes, out=True).copy()
    sc.pp.scale(genes, max_value=_LARGEST_Z_SCORE)
    sc.pp.pca(genes, n_comps=n_latent)
    return genes.obsm["X_pca"]


combat = replace(
    method(
        _combat,
        name="combat",
        input="lognorm",
        modalities="rna",
        family="integration",
        citation="Johnson et al. 2006",
        seconds=5,
        resources=lambda cells, features: {"memory_gb": round(1.5 + cells / 8000)},
    ),
    needs_batches=True,
)
