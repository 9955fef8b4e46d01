"""Every metric and suite, declared once. Nothing heavy is imported until a suite runs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from scsweep.errors import UsageError, unknown

if TYPE_CHECKING:
    from scsweep.tasks.prepare.recipe import Scoring

    from .inputs import Scored, ScoreInput

FAMILY_WEIGHTS = {"clustering": 0.325, "silhouette": 0.10, "neighbourhood": 0.325, "batch": 0.25}


@dataclass(frozen=True)
class Metric:
    name: str
    better: Literal["higher", "lower"] | None
    """None where neither is better; such a metric is never ranked."""
    description: str
    family: str | None = None
    """Its family in the rank by labels; None keeps it out of that rank."""


@dataclass(frozen=True)
class Undefined:
    """Stands where a metric has no value, and says why."""

    reason: str


Values = dict[str, float | Undefined]


@dataclass(frozen=True)
class Suite:
    name: str
    version: int
    """Part of each score's key: raise it whenever a value could change."""
    metrics: tuple[Metric, ...]
    function: str
    """As module.name, in this package."""
    settings: tuple[str, ...]
    """The score settings that it reads. These and the columns in `reads` enter its key."""
    reads: tuple[Literal["labels", "batches", "counts"], ...] = ()
    keeps_columns: bool = False
    """Whether it stores clusters or maps."""
    by_default: bool = True

    def compute(self, inputs: ScoreInput, settings: Scoring) -> Scored:
        module, _, name = self.function.partition(".")
        return getattr(import_module(f".suites.{module}.metrics", __package__), name)(inputs, settings)


def _projection(prefix: str, name: str) -> tuple[Metric, ...]:
    return (
        Metric(
            f"{prefix}_distance_correlation",
            "higher",
            f"Spearman correlation of distances with the {name} map",
        ),
        Metric(f"{prefix}_q_local", "higher", f"Neighbours kept by the {name} map, up to k_max"),
        Metric(f"{prefix}_q_global", "higher", f"Neighbours kept by the {name} map, above k_max"),
        Metric(f"{prefix}_k_max", None, f"Neighbourhood size that the {name} map keeps best"),
        Metric(f"{prefix}_overall", "higher", "Mean of the distance correlation, q_local and q_global"),
    )


COMPACTNESS = (
    Metric("asw", "higher", "Mean silhouette of the embedding's own clusters"),
    Metric("dav", "lower", "Davies-Bouldin index of those clusters"),
    Metric("cal", "higher", "Calinski-Harabasz index of those clusters"),
)
PROJECTION = (*_projection("umap", "UMAP"), *_projection("tsne", "t-SNE"))
INTRINSIC = (
    Metric("manifold_dimensionality", "higher", "How few dimensions hold the variance"),
    Metric("spectral_decay", "higher", "How fast the covariance's eigenvalues fall"),
    Metric("participation_ratio", "higher", "One minus the effective share of dimensions"),
    Metric("anisotropy", "higher", "How unequal the eigenvalues are"),
    Metric("trajectory_directionality", "higher", "Share of variance on the first axis"),
    Metric("noise_resilience", "higher", "Variance on the first two axes against the rest"),
    Metric("intrinsic_overall", "higher", "Weighted mean of the six spectrum metrics"),
)
# Diagnostics of the clustering, so never ranked.
STABILITY = (
    Metric("leiden_ari_median", None, "Median adjusted Rand index between the clusters of five Leiden seeds"),
    Metric("leiden_ari_min", None, "Lowest of those ten indices"),
)

BIOLOGY = (
    Metric("ari", "higher", "Adjusted Rand index of the labels and Leiden clusters", "clustering"),
    Metric("nmi", "higher", "Their normalised mutual information", "clustering"),
    Metric("hom", "higher", "Homogeneity: each cluster holds one label", "clustering"),
    Metric("com", "higher", "Completeness: each label lies in one cluster", "clustering"),
    Metric("fmi", "higher", "Fowlkes-Mallows index of the labels and clusters", "clustering"),
    Metric("label_asw", "higher", "Mean silhouette of the labels, from -1 to 1", "silhouette"),
    Metric("knn_accuracy", "higher", "Cross-validated accuracy of five neighbours' vote", "neighbourhood"),
    Metric("clisi", "higher", "Purity of labels in the median neighbourhood", "neighbourhood"),
    Metric("graph_connectivity", "higher", "Share of each label in its largest connected piece", "neighbourhood"),
)
BATCH = (
    Metric("kbet", "higher", "Share of neighbourhoods with their label's mix of batches", "batch"),
    Metric("bras", "higher", "One minus the absolute cosine silhouette of batches within labels", "batch"),
    Metric("cilisi", "higher", "Mixing of batches in neighbourhoods within labels", "batch"),
    Metric("ilisi", "higher", "Mixing of batches in the median neighbourhood, whatever the labels"),
)
HELD_OUT = (Metric("held_out", "higher", "Agreement of neighbours on features that the method never saw"),)
PROBES = (
    Metric("effective_dimension", None, "Participation ratio of the z-scored embedding"),
    Metric("effective_dimension_share", None, "The same over the number of dimensions"),
    Metric("twonn_dimension", None, "Intrinsic dimension from the two nearest neighbours"),
    Metric("twonn_dimension_scaled", None, "The same after z-scoring"),
    Metric("spectral_anisotropy", None, "Share of the uncentred sum of squares on the first axis"),
    Metric("cosine_anisotropy", None, "Mean cosine of two cells"),
    Metric("cosine_within", None, "Mean cosine of two cells of one label"),
    Metric("cosine_between", None, "Mean cosine of two cells of different labels"),
    Metric("cosine_gap", None, "Within minus between"),
    Metric("rnx", None, "Neighbours shared with expression space inside each batch, above chance"),
    Metric("eta2_label", None, "Variance explained by the label, given the batch"),
    Metric("eta2_batch", None, "Variance explained by the batch, given the label"),
)

_LEIDEN = ("scoring_seed", "max_cells", "resolution", "map_neighbors")
_PAPER = (*_LEIDEN, "clustering", "n_clusters", "min_dist", "perplexity")
_LABELS = ("scoring_seed", "max_label_cells", "min_label_cells")
_PROBES = ("scoring_seed", "max_probe_cells")
SUITES = {
    suite.name: suite
    for suite in (
        Suite("labels", 1, (*BIOLOGY, *BATCH), "labels.label_metrics", _LABELS, ("labels", "batches"), True),
        Suite("held_out", 1, HELD_OUT, "held_out.held_out_metrics", _PROBES, ("batches", "counts")),
        Suite("paper", 1, (*COMPACTNESS, *PROJECTION, *INTRINSIC), "paper.paper_metrics", _PAPER, (), True),
        Suite("geometry", 1, PROBES, "geometry.probe_metrics", _PROBES, ("labels", "batches", "counts")),
        Suite("stability", 1, STABILITY, "stability.stability_metrics", _LEIDEN, (), True, by_default=False),
    )
}
METRICS = {metric.name: metric for suite in SUITES.values() for metric in suite.metrics}


def undefined(metrics: tuple[Metric, ...], reason: str) -> Values:
    return {metric.name: Undefined(reason) for metric in metrics}


def find_suites(names: str | Iterable[str] | None) -> list[Suite]:
    """The named suites, or the default ones."""
    wanted = [names] if isinstance(names, str) else list(names or (s.name for s in SUITES.values() if s.by_default))
    for name in wanted:
        if name not in SUITES:
            raise UsageError(unknown("suite", name, SUITES))
    return [suite for suite in SUITES.values() if suite.name in wanted]
