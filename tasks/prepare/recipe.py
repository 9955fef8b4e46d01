"""Settings of the prepare and score stages."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

_STRICT = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
_BY_MODALITY = {
    "rna": {"min_features": 200, "n_features": 2000},
    "atac": {"min_features": 500, "n_features": 25_000},
}


class Recipe(BaseModel):
    """How counts are prepared."""

    model_config = _STRICT

    min_features: int | None = Field(None, ge=0, description="Detected features a cell needs: 200, or 500 for ATAC")
    max_mito: float = Field(0.2, ge=0, le=1, description="Largest mitochondrial share of a cell's counts (RNA)")
    min_cells: int = Field(3, ge=1, description="Cells that a feature must be detected in")
    n_features: int | None = Field(None, ge=5, description="Features selected: 2,000, or 25,000 for ATAC")
    selection: Literal["seurat_v3", "seurat"] = Field("seurat_v3", description="How variable genes are ranked (RNA)")
    target_sum: float = Field(1e4, gt=0, description="Scale factor before log1p")
    clip: float = Field(10.0, gt=0, description="Largest absolute z-score")
    n_pcs: int = Field(50, ge=2, description="Principal or LSI components")

    def for_modality(self, modality: str) -> "Recipe":
        """With the modality's defaults filled in, and what it ignores reset so that keys ignore it too."""
        update: dict[str, Any] = {k: v for k, v in _BY_MODALITY[modality].items() if getattr(self, k) is None}
        if modality == "atac":
            update |= {"max_mito": 1.0, "selection": "seurat_v3"}
        return self.model_copy(update=update)


class Scoring(BaseModel):
    """How embeddings are scored."""

    model_config = _STRICT

    # The projection metrics hold every pair of sampled cells.
    max_cells: int = Field(3000, ge=50, le=10_000, description="Cells in the scored sample")
    scoring_seed: int = Field(42, ge=0, lt=2**30, description="Seed of the sample, the clusters and the maps")
    clustering: Literal["leiden", "kmeans"] = Field("leiden", description="Clusters behind asw, dav and cal")
    resolution: float = Field(1.0, gt=0, description="Leiden resolution")
    n_clusters: int = Field(10, ge=2, description="Clusters of k-means")
    map_neighbors: int = Field(15, ge=3, description="Neighbours for Leiden and UMAP, the cell itself included")
    min_dist: float = Field(0.5, ge=0, le=1, description="UMAP's min_dist")
    perplexity: float = Field(30.0, ge=1, description="t-SNE's perplexity")
    max_label_cells: int = Field(20_000, ge=50, description="Cells in the stratified sample of the labels suite")
    min_label_cells: int = Field(3, ge=1, description="Cells that a label needs to be scored")
    max_probe_cells: int = Field(20_000, ge=50, description="Cells in the sample of held_out and the geometry suite")
