"""Batch correction of the principal components."""

from dataclasses import replace
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from scsweep.methods.contract import Data, method

from .classical import leading_components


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
