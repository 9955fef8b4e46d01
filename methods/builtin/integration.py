"""Batch correction of the principal components."""

from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from scsweep.errors import NotApplicable
from scsweep.methods.contract import Data, method

from .classical import leading_components


@method(name="harmony", family="integration", citation="Korsunsky et al. 2019", seconds=2)
def harmony(data: Data, *, seed: int, n_latent: PositiveInt = 10, theta: PositiveFloat = 2.0) -> Any:
    """Harmony on the leading components"""
    if data.batches is None or len(np.unique(data.batches)) < 2:
        raise NotApplicable("harmony needs two batches")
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
