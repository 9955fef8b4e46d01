"""The metrics of scIB (Luecken et al. 2022) that the labels suite lacks, as scib-metrics defines them."""

from scsweep.cohort.columns import BATCH, LABEL
from scsweep.tasks.score.declaration import FromCounts, Metric, Suite
from scsweep.tasks.score.suites.labels import LABELS

SCIB = Suite(
    "scib",
    version=1,
    metrics=(
        Metric("isolated_labels", "higher", "Silhouette, from 0 to 1, of the labels that are in the fewest batches"),
        Metric("kmeans_nmi", "higher", "Normalised mutual information of the labels and as many k-means clusters"),
        Metric("kmeans_ari", "higher", "Their adjusted Rand index"),
        Metric("pcr_comparison", "higher", "How much of the batches' share of variance is gone, from 0 to 1"),
    ),
    compute=f"{__name__}.metrics:scib_metrics",
    rows=LABELS.rows,
    settings=LABELS.settings,
    roles=(LABEL, BATCH),
    from_counts=FromCounts("batch_variance", f"{__name__}.batch_variance:of_components", roles=(LABEL, BATCH)),
    libraries=LABELS.libraries,
    brings=(LABELS.name, *LABELS.brings),
)
