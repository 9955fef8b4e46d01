"""Names that stand for several methods: groups, and presets, which also follow a publication's settings."""

from dataclasses import dataclass, field
from typing import Any

from scsweep.methods.builtin.scvi_models import SCVI_BATCH_OWN_GENES
from scsweep.methods.contract import Method
from scsweep.methods.groups import ATAC_BASELINES, BUILTIN, GROUPS, RNA_BASELINES

DEFAULT_METHODS = ("ablation", "pca", "lsi")
DEFAULT_SEED = 42


@dataclass(frozen=True)
class Preset:
    name: str
    description: str
    methods: tuple[tuple[Method, str | None], ...]
    """Each with the one modality that it is kept to, if any."""
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Other defaults, by method or stage."""
    seed: int = DEFAULT_SEED

    def version_of(self, method: Method) -> Method:
        """A built-in method as this preset runs it."""
        if method is not BUILTIN.get(method.name):
            return method
        return next((own for own, _ in self.methods if own.name == method.name), method)


PRESETS = {
    "paper": Preset(
        "paper",
        "All four groups as the paper runs them: 2,000 ATAC peaks, every dataset independent",
        (
            *((method, None) for group in ("ablation", "encoders", "graphs") for method in GROUPS[group]),
            *((method, "rna") for method in RNA_BASELINES),
            *((method, "atac") for method in ATAC_BASELINES),
        ),
        {"prepare": {"n_features": 2000}},
    ),
    "scfoundry": Preset(
        "scfoundry",
        "pca (50-d), harmony and scvi-batch (30-d) as scFoundry runs them: no filters, every dataset independent",
        tuple((method, "rna") for method in (BUILTIN["pca"], BUILTIN["harmony"], SCVI_BATCH_OWN_GENES)),
        {
            "prepare": {"min_features": 0, "max_mito": 1, "min_cells": 1, "selection": "seurat"},
            "score": {"max_label_cells": 10**9, "min_label_cells": 1},
            "pca": {"n_latent": 50},
            "harmony": {"n_latent": 30},
            "scvi-batch": {"n_latent": 30},
        },
        seed=0,
    ),
}


def members(wanted: Any) -> list[tuple[Any, str | None]]:
    """The methods that a name or function stands for, each with the modality that it is kept to, if any."""
    name = wanted.lower() if isinstance(wanted, str) else ""
    if name in PRESETS:
        return list(PRESETS[name].methods)
    return [(method, None) for method in GROUPS.get(name, [wanted])]
