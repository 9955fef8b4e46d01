"""scFoundry's 13 label and batch metrics."""

from scsweep.cohort.columns import BATCH, LABEL
from scsweep.tasks.score.declaration import Metric, Suite

SCFOUNDRY_RANK = "scfoundry"
_FAMILY_WEIGHTS = {"clustering": 0.325, "silhouette": 0.10, "neighbourhood": 0.325, "batch": 0.25}


def _ranked(name: str, family: str, description: str) -> Metric:
    weight = _FAMILY_WEIGHTS[family]
    return Metric(name, "higher", description, mean_rank=SCFOUNDRY_RANK, family=family, family_weight=weight)


BIOLOGY = (
    _ranked("ari", "clustering", "Adjusted Rand index of the labels and Leiden clusters"),
    _ranked("nmi", "clustering", "Their normalised mutual information"),
    _ranked("hom", "clustering", "Homogeneity: each cluster holds one label"),
    _ranked("com", "clustering", "Completeness: each label lies in one cluster"),
    _ranked("fmi", "clustering", "Fowlkes-Mallows index of the labels and clusters"),
    _ranked("label_asw", "silhouette", "Mean silhouette of the labels, from -1 to 1"),
    _ranked("knn_accuracy", "neighbourhood", "Cross-validated accuracy of five neighbours' vote"),
    _ranked("clisi", "neighbourhood", "Purity of labels in the median neighbourhood"),
    _ranked("graph_connectivity", "neighbourhood", "Share of each label in its largest connected piece"),
)


MIXING = (
    _ranked("kbet", "batch", "Share of neighbourhoods with their label's mix of batches"),
    _ranked("bras", "batch", "One minus the absolute cosine silhouette of batches within labels"),
    _ranked("cilisi", "batch", "Mixing of batches in neighbourhoods within labels"),
    Metric("ilisi", "higher", "Mixing of batches in the median neighbourhood, whatever the labels"),
)

LABELS = Suite(
    "labels",
    version=1,
    metrics=(*BIOLOGY, *MIXING),
    compute=f"{__name__}.metrics:label_metrics",
    rows=f"{__name__}.metrics:rows_read",
    settings=("scoring_seed", "max_label_cells", "min_label_cells"),
    roles=(LABEL, BATCH),
    stores_cells=True,
    by_default=True,
    libraries=("igraph",),
    brings=("score",),
)
