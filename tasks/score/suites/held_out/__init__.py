"""Agreement of an embedding's neighbours on features that no method was given."""

from scsweep.cohort.columns import BATCH
from scsweep.tasks.score.declaration import FromCounts, Metric, Suite

HELD_OUT_FEATURES = FromCounts("held_out_features", f"{__name__}.features:held_out_features", roles=(BATCH,))
HELD_OUT = Suite(
    "held_out",
    version=1,
    metrics=(
        Metric(
            "held_out",
            "higher",
            "Agreement of neighbours on features that the method never saw",
            uses_held_out=True,
        ),
    ),
    compute=f"{__name__}.metrics:held_out_metrics",
    rows="scsweep.tasks.score.sampling:rows_probed",
    settings=("scoring_seed", "max_probe_cells"),
    roles=(BATCH,),
    from_counts=HELD_OUT_FEATURES,
    by_default=True,
    brings=("score",),
)
