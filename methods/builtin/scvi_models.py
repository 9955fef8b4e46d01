"""scvi-tools' models, on raw counts and otherwise at their defaults."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import PositiveInt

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
    import anndata
    import scvi

    from .torch_state import chosen_device, reproducible

    model_class = getattr(scvi.external if model == "POISSONVI" else scvi.model, model)
    accelerator = chosen_device(device)
    counts = anndata.AnnData(data.X)
    batch_key = None
    if corrects_batches and data.batches is not None:
        batch_key = "batch"
        counts.obs[batch_key] = data.batches
    layers = {"n_layers": 2} if corrects_batches else {}
    schedule = {} if epochs is None else {"max_epochs": epochs}
    with reproducible(seed, accelerator):
        scvi.settings.seed = seed
        if n_own_genes is not None and n_own_genes < counts.n_vars:
            scvi.data.poisson_gene_selection(
                counts, n_top_genes=n_own_genes, batch_key=batch_key, subset=True, accelerator=accelerator, silent=True
            )
        model_class.setup_anndata(counts, batch_key=batch_key)
        try:
            fitted = model_class(counts, n_latent=n_latent, **layers)
            fitted.train(accelerator=accelerator, devices=1, enable_progress_bar=False, **schedule)
            # In blocks: over all cells at once, its many small outputs keep gigabytes of freed heap from being reused.
            blocks = np.split(np.arange(counts.n_obs), range(_CELLS_PER_BLOCK, counts.n_obs, _CELLS_PER_BLOCK))
            return np.vstack([fitted.get_latent_representation(indices=block) for block in blocks])
        finally:
            forget_datasets(model_class)


def _count_model(model: str, modality: str, description: str, citation: str) -> Method:
    declared = method(_scvi_tools, input="counts", modalities=modality, uses_batches=False, gpu=True, seconds=250)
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
