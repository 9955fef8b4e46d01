"""The 20 metrics of the scCCVGBen paper."""

from functools import partial

from scsweep.tasks.score.declaration import Metric, Suite

PAPER_RANK = "paper"
PAPER_MODEL = "ccvgae"
LEIDEN_SETTINGS = ("scoring_seed", "max_cells", "resolution", "map_neighbors")
_metric = partial(Metric, mean_rank=PAPER_RANK, reference=PAPER_MODEL)


def _projection(prefix: str, name: str) -> tuple[Metric, ...]:
    return (
        _metric(
            f"{prefix}_distance_correlation",
            "higher",
            f"Spearman correlation of distances with the {name} map",
        ),
        _metric(f"{prefix}_q_local", "higher", f"Neighbours kept by the {name} map, up to k_max"),
        _metric(f"{prefix}_q_global", "higher", f"Neighbours kept by the {name} map, above k_max"),
        _metric(f"{prefix}_k_max", None, f"Neighbourhood size that the {name} map keeps best"),
        _metric(f"{prefix}_overall", "higher", "Mean of the distance correlation, q_local and q_global"),
    )


COMPACTNESS = (
    _metric("asw", "higher", "Mean silhouette of the embedding's own clusters"),
    _metric("dav", "lower", "Davies-Bouldin index of those clusters"),
    _metric("cal", "higher", "Calinski-Harabasz index of those clusters"),
)
PROJECTION = (*_projection("umap", "UMAP"), *_projection("tsne", "t-SNE"))
INTRINSIC = (
    _metric("manifold_dimensionality", "higher", "How few dimensions hold the variance"),
    _metric("spectral_decay", "higher", "How fast the covariance's eigenvalues fall"),
    _metric("participation_ratio", "higher", "One minus the effective share of dimensions"),
    _metric("anisotropy", "higher", "How unequal the eigenvalues are"),
    _metric("trajectory_directionality", "higher", "Share of variance on the first axis"),
    _metric("noise_resilience", "higher", "Variance on the first two axes against the rest"),
    _metric("intrinsic_overall", "higher", "Weighted mean of the six spectrum metrics"),
)

PAPER = Suite(
    "paper",
    version=1,
    metrics=(*COMPACTNESS, *PROJECTION, *INTRINSIC),
    compute=f"{__name__}.metrics:paper_metrics",
    rows="scsweep.tasks.score.sampling:rows_scored",
    settings=(*LEIDEN_SETTINGS, "clustering", "n_clusters", "min_dist", "perplexity"),
    stores_cells=True,
    by_default=True,
    libraries=("igraph", "leidenalg", "openTSNE"),
)
