"""What `scsweep score` shows."""

from scsweep.analysis.embedding_scores import EmbeddingScores
from scsweep.analysis.formatting import number
from scsweep.util.console import plain_console

from .by_label import show_by_label
from .tables import print_paragraph, print_table


def show_scores(scores: EmbeddingScores) -> None:
    console = plain_console()
    table = scores.side_by_side()
    controls = table.attrs["controls"]
    marked = table.attrs["beaten_by_control"]
    shown = table.dropna(how="all")
    print_table(
        "Scores",
        ["metric", *(name.removeprefix("control-") if name in controls else name for name in table)],
        ([f"{metric} †" if metric in marked else metric, *map(number, row)] for metric, row in shown.iterrows()),
    )
    if controls:
        console.print(f"The last {len(controls)} columns are controls. † One of them beats the median embedding.")
    real = scores.metrics().query("not control")
    n_embeddings = real["embedding"].nunique()
    for (status, reason), rows in real.groupby(["status", "reason"]):
        concerned = rows["embedding"].unique()
        names = "" if len(concerned) == n_embeddings > 1 else f"{', '.join(concerned)}: "
        console.print(f"{names}{rows['metric'].nunique()} {status}: {reason}")
    if len(by_label := scores.by_label()):
        show_by_label(by_label)
    print_paragraph("The answer", table.attrs["answer"])
