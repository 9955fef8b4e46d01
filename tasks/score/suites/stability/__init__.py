"""How much an embedding's clusters depend on Leiden's seed. These are diagnostics, and never ranked."""

from scsweep.tasks.score.declaration import Metric, Suite
from scsweep.tasks.score.suites.paper import LEIDEN_SETTINGS, PAPER_MODEL

STABILITY = Suite(
    "stability",
    version=1,
    metrics=(
        Metric(
            "leiden_ari_median",
            None,
            "Median adjusted Rand index between the clusters of five Leiden seeds",
            reference=PAPER_MODEL,
        ),
        Metric("leiden_ari_min", None, "Lowest of those ten indices", reference=PAPER_MODEL),
    ),
    compute=f"{__name__}.metrics:stability_metrics",
    rows="scsweep.tasks.score.sampling:rows_scored",
    settings=LEIDEN_SETTINGS,
    stores_cells=True,
    libraries=("igraph", "leidenalg"),
)
