"""The spread of scores across seeds."""

import pandas as pd

from scsweep.analysis.formatting import number
from scsweep.util.console import plain_console

from .tables import print_table

_SHOWN = ("label_score", "free_score", "knn_accuracy", "asw", "umap_overall", "tsne_overall", "intrinsic_overall")
_LEIDEN = "leiden_ari_median"


def show_stability(table: pd.DataFrame) -> None:
    for modality, rows in table.groupby("modality", sort=False):
        metrics = [name for name in _SHOWN if rows["metric"].eq(name).any()]
        shown = rows.groupby(["method", "metric"])["sd"].mean().unstack().reindex(columns=metrics)
        shown["Leiden ARI"] = rows[rows["metric"].eq(_LEIDEN)].groupby("method")["mean"].median()
        n_seeds = rows.groupby("method")["n_seeds"].max()
        print_table(
            f"{modality.upper()}: SD across seeds (mean over datasets), and ARI across Leiden seeds (median)",
            ["method", "seeds", *shown.columns],
            ([method, n_seeds[method], *map(number, values)] for method, values in shown.iterrows()),
        )
    console = plain_console()
    if table["sd"].isna().all():
        console.print("For the spread across seeds, run with several: --seeds 0,1,2")
    if not table["metric"].eq(_LEIDEN).any():
        console.print("For the Leiden ARI, run again with stability added to --suites. Nothing is trained again.")
