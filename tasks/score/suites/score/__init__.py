"""The scores that methods are ranked by, with labels and without, and their jackknife replicates."""

from scsweep.cohort.columns import BATCH, DONOR, KEEP, LABEL
from scsweep.tasks.score.declaration import FromCounts, Metric, Suite

# What `free_score` gains, typically and at most, in an embedding of 50 dimensions that has seen the held-out features.
# Measured by benchmarks/label_free.py.
HELD_OUT_GAIN = 0.11
HELD_OUT_GAIN_AT_MOST = 0.79

BREAKDOWN = "breakdown"
"""The entry of the suite's details that describes each class of cells, under one of these kinds."""
TYPE = "type"
CLUSTER = "cluster"
CONDITION = "condition"
CONDITION_KEPT = "condition_kept"

SCORE = Suite(
    "score",
    version=3,
    metrics=(
        Metric("label_score", "higher", "label_biology × (3 + label_mixing) / 4"),
        Metric("label_biology", "higher", "How far cells of one label lie together; 0 is chance and 1 is perfect"),
        Metric("label_mixing", "higher", "How far batches mix within each label; 1 is as well as at random"),
        Metric("free_score", "higher", "free_biology × (2 + free_mixing) / 3", uses_held_out=True),
        Metric(
            "free_biology",
            "higher",
            "Agreement of neighbours on held-out features; 0 is chance and 1 is that of the leading components",
            uses_held_out=True,
        ),
        Metric("free_mixing", "higher", "How far batches mix with cells that agree", uses_held_out=True),
        Metric(CONDITION_KEPT, "higher", "How far the conditions of --keep-key stay apart; 0 is chance and 1 is fully"),
    ),
    compute=f"{__name__}.metrics:score_metrics",
    rows=f"{__name__}.metrics:rows_read",
    settings=("scoring_seed", "max_probe_cells", "min_label_cells"),
    roles=(LABEL, BATCH, DONOR, KEEP),
    from_counts=FromCounts("held_out_signal", f"{__name__}.label_free:held_out_signal", roles=(LABEL, BATCH, DONOR)),
    by_default=True,
    libraries=("igraph",),
)
