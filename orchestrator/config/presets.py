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


# With the settings in which scFoundry departs from their authors. HGNC's table stays on for the models that it gives
# Ensembl ids, which a file may lack, and for CellFM, whose own code knows previous symbols.
_SCFOUNDRY_PROGRAMS: dict[str, dict[str, Any]] = {
    "seurat-cca": {},
    "seurat-rpca": {},
    "cellama": {"n_genes": 0},
    "cellfm": {"network": "port", "pooling": "mean"},
    "cellplm": {},
    "geneformer": {},
    "genept-w": {"unit_length": False, "hgnc": False},
    "langcell": {},
    "scbert": {"hgnc": False},
    "sccello": {},
    "scfoundation": {"hgnc": False},
    "scgpt": {"n_genes": 0, "hgnc": False},
    "scgpt-integrated": {"hgnc": False},
    "scimilarity": {"hgnc": False},
    "scprint": {},
    "scvi-census": {},
    "uce": {"species": "human", "hgnc": False},
}

PRESETS = {
    "paper": Preset(
        "paper",
        "All four groups as the paper runs them: 2,000 ATAC peaks, every dataset independent",
        (
            *((method, None) for group in ("ablation", "encoders", "graphs") for method in GROUPS[group]),
            *((method, "rna") for method in RNA_BASELINES),
            *((method, "atac") for method in ATAC_BASELINES),
        ),
        {
            "prepare": {"n_features": 2000},
            "scgpt": {"n_genes": 0, "hgnc": False},
            "scfoundation": {"tgthighres": "f1", "hgnc": False},
        },
    ),
    "scfoundry": Preset(
        "scfoundry",
        "Those of scFoundry's 20 methods that are at hand, as it runs them: no filters, every dataset independent",
        (
            *((method, "rna") for method in (BUILTIN["pca"], BUILTIN["harmony"], SCVI_BATCH_OWN_GENES)),
            *((BUILTIN[name], "rna") for name in _SCFOUNDRY_PROGRAMS),
        ),
        {
            "prepare": {"min_features": 0, "max_mito": 1, "min_cells": 1, "selection": "seurat"},
            "score": {"max_label_cells": 10**9, "min_label_cells": 1},
            "pca": {"n_latent": 50},
            "harmony": {"n_latent": 30},
            "scvi-batch": {"n_latent": 30},
            **_SCFOUNDRY_PROGRAMS,
        },
        seed=0,
    ),
}


def is_preset(wanted: Any) -> bool:
    return isinstance(wanted, str) and wanted.lower() in PRESETS


def members(wanted: Any) -> list[tuple[Any, str | None]]:
    """The methods that a name or function stands for, each with the modality that it is kept to, if any."""
    name = wanted.lower() if isinstance(wanted, str) else ""
    if name in PRESETS:
        return list(PRESETS[name].methods)
    return [(method, None) for method in GROUPS.get(name, [wanted])]
