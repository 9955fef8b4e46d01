"""Probes of an embedding's shape, none of which has a better direction."""

from scsweep.cohort.columns import BATCH, LABEL
from scsweep.tasks.score.declaration import FromCounts, Metric, Suite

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
RNX_SIZES = (15, 30, 50)

GEOMETRY = Suite(
    "geometry",
    version=1,
    metrics=PROBES,
    compute=f"{__name__}.metrics:probe_metrics",
    rows="scsweep.tasks.score.sampling:rows_probed",
    settings=("scoring_seed", "max_probe_cells"),
    roles=(LABEL, BATCH),
    from_counts=FromCounts("expression_neighbours", f"{__name__}.expression:expression_neighbours", roles=(BATCH,)),
    by_default=True,
)
