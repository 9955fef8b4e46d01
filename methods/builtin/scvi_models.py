"""scvi-tools' models, at their defaults."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from scsweep.methods.arguments import Device
from scsweep.methods.contract import Data, Method, method

from .scvi_compat import forget_datasets

_CELLS_PER_BLOCK = 4096


def _scvi_tools(
    data: Data,
    *,
    seed: int,
    model: str,
    n_latent: PositiveInt = 10,
    epochs: PositiveInt | None = None,
    device: Device = "auto",
    corrects_batches: bool,
    n_own_genes: int | None,
) -> Any:
    batches = data.batches if corrects_batches else None
    layers = {"n_layers": 2} if corrects_batches else {}
    architecture = {"n_latent": n_latent, **layers}
    return _latent_means(model, data.X, batches, architecture, {"max_epochs": epochs}, seed, device, n_own_genes)


def _sysvi(
    data: Data,
    *,
    seed: int,
    n_latent: PositiveInt = 15,
    cycle_weight: NonNegativeFloat = 2.0,
    epochs: PositiveInt | None = None,
    device: Device = "auto",
) -> Any:
    """sysVI, with a VampPrior and cycle consistency between batches"""
    training = {"max_epochs": epochs, "plan_kwargs": {"z_distance_cycle_weight": cycle_weight}}
    return _latent_means("SysVI", data.X, data.batches, {"n_latent": n_latent}, training, seed, device)


def _drvi(
    data: Data, *, seed: int, n_latent: PositiveInt = 32, epochs: PositiveInt | None = None, device: Device = "auto"
) -> Any:
    """DRVI, which decodes each dimension apart, with the batch as a covariate"""
    return _latent_means("DRVI", data.X, data.batches, {"n_latent": n_latent}, {"max_epochs": epochs}, seed, device)


def _latent_means(
    model: str,
    matrix: Any,
    batches: np.ndarray | None,
    architecture: dict[str, Any],
    training: dict[str, Any],
    seed: int,
    device: Device,
    n_own_genes: int | None = None,
) -> np.ndarray:
    """Train the scvi-tools model of that name. An option of `training` that is None keeps the library's default."""
    import anndata
    import scvi

    from .torch_state import chosen_device, reproducible

    model_class = getattr(scvi.model, model, None) or getattr(scvi.external, model)
    accelerator = chosen_device(device)
    cells = anndata.AnnData(matrix)
    batch_key = None
    if batches is not None:
        batch_key = "batch"
        cells.obs[batch_key] = batches
    stated = {name: value for name, value in training.items() if value is not None}
    with reproducible(seed, accelerator):
        scvi.settings.seed = seed
        if n_own_genes is not None and n_own_genes < cells.n_vars:
            scvi.data.poisson_gene_selection(
                cells, n_top_genes=n_own_genes, batch_key=batch_key, subset=True, accelerator=accelerator, silent=True
            )
        model_class.setup_anndata(cells, batch_key=batch_key)
        try:
            fitted = model_class(cells, **architecture)
            fitted.train(accelerator=accelerator, devices=1, enable_progress_bar=False, **stated)
            # In blocks: over all cells at once, its many small outputs keep gigabytes of freed heap from being reused.
            blocks = np.split(np.arange(cells.n_obs), range(_CELLS_PER_BLOCK, cells.n_obs, _CELLS_PER_BLOCK))
            return np.vstack([fitted.get_latent_representation(indices=block) for block in blocks])
        finally:
            forget_datasets(model_class)


def _count_model(model: str, modality: str, description: str, citation: str) -> Method:
    seconds = 480 if modality == "rna" else 2400  # 400 epochs, on 2,000 genes or 25,000 peaks.
    declared = method(_scvi_tools, input="counts", modalities=modality, uses_batches=False, gpu=True, seconds=seconds)
    return replace(
        declared,
        name=model.lower(),
        family="count model",
        description=description,
        citation=citation,
        fixed={"model": model, "corrects_batches": False, "n_own_genes": None},
    )


SCVI = _count_model("SCVI", "rna", "scVI, without batch correction", "Lopez et al. 2018")
PEAKVI = _count_model("PEAKVI", "atac", "PeakVI, on open or closed peaks", "Ashuach et al. 2022")
POISSONVI = _count_model("POISSONVI", "atac", "PoissonVI, on the counts before binarising", "Martens et al. 2024")
SCVI_BATCH = replace(
    SCVI,
    name="scvi-batch",
    family="integration",
    description="scVI with two layers, and the batch as a covariate",
    uses_batches=True,
    fixed={**SCVI.fixed, "corrects_batches": True},
)
SCVI_BATCH_OWN_GENES = replace(SCVI_BATCH, input="all_counts", fixed={**SCVI_BATCH.fixed, "n_own_genes": 2000})

_INTEGRATION: dict[str, Any] = {"modalities": "rna", "family": "integration", "gpu": True}
SYSVI = replace(
    method(_sysvi, name="sysvi", input="lognorm", citation="Hrovatin et al. 2023", seconds=500, **_INTEGRATION),
    needs_batches=True,
)
DRVI = method(_drvi, name="drvi", input="counts", citation="Moinfar and Theis 2024", seconds=2500, **_INTEGRATION)
