"""Settings of the prepare stage."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from .gene_list import read_gene_list

_BY_MODALITY = {
    "rna": {"min_features": 200, "n_features": 2000},
    "atac": {"min_features": 500, "n_features": 25_000},
}


class Recipe(BaseModel):
    """How counts are prepared."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    min_features: int | None = Field(None, ge=0, description="Detected features a cell needs: 200, or 500 for ATAC")
    max_mito: float = Field(0.2, ge=0, le=1, description="Largest mitochondrial share of a cell's counts (RNA)")
    min_cells: int = Field(3, ge=1, description="Cells that a feature must be detected in")
    n_features: int | None = Field(None, ge=5, description="Features selected: 2,000, or 25,000 for ATAC")
    selection: Literal["seurat_v3", "seurat"] = Field("seurat_v3", description="How variable genes are ranked (RNA)")
    features_by_batch: bool = Field(False, description="Rank variable genes within each batch (RNA)")
    selected_genes: list[str] | None = Field(
        None, min_length=1, description="Genes to use in place of variable ones: a list, or a file of names (RNA)"
    )
    target_sum: float = Field(1e4, gt=0, description="Scale factor before log1p")
    clip: float = Field(10.0, gt=0, description="Largest absolute z-score")
    n_pcs: int = Field(50, ge=2, description="Principal or LSI components")

    @field_validator("selected_genes", mode="before")
    @classmethod
    def _sorted_names(cls, given: Any) -> Any:
        """The names stand for their file, so that neither its path nor their order enters a key."""
        if isinstance(given, str | Path):
            given = read_gene_list(Path(given).expanduser())
        if not isinstance(given, Iterable) or isinstance(given, Mapping):
            return given
        return sorted({str(name).strip() for name in given} - {""})

    def for_modality(self, modality: str) -> Recipe:
        """With the modality's defaults filled in. Settings that it ignores are reset, so that they change no key."""
        defaults = _BY_MODALITY[modality]
        update: dict[str, Any] = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        if modality == "atac":
            update |= {"max_mito": 1.0, "selection": "seurat_v3", "features_by_batch": False, "selected_genes": None}
        elif self.selected_genes is not None:
            update |= {"n_features": max(len(self.selected_genes), 5), "selection": "seurat_v3"}
            update |= {"features_by_batch": False}
        return self.model_copy(update=update)
