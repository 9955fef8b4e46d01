"""Settings of the score stage."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Scoring(BaseModel):
    """How embeddings are scored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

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
