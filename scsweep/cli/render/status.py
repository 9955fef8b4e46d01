"""Tables for the terminal. Users' names are never read as markup."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table

from scsweep.analysis.formatting import number
from scsweep.util.console import plain_console

if TYPE_CHECKING:
    import pandas as pd

    from scsweep.analysis.results import Results
    from scsweep.orchestrator.planning.plan import Plan

PAPER_HEADLINES = ("asw", "umap_overall", "tsne_overall", "intrinsic_overall")
_SHOWN_ATTEMPTS = 12


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]], text: Sequence[int] = (0,)) -> None:
    """Columns are right-aligned, except those whose positions are in `text`."""
    console = plain_console()
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for position, name in enumerate(header):
        table.add_column(name, justify="left" if position in text else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    if not console.is_terminal:
        console.width = 250
    console.print(f"\n{title}", style="bold")
    console.print(table, soft_wrap=False)


def show_status(results: Results, *, tracebacks: bool = False, every_attempt: bool = False) -> None:
    console = plain_console()
    console.print(", ".join(f"{count} {status}" for status, count in results.status().items()))
    cells = results.cells()
    for (status, reason), group in cells.groupby(["status", "reason"]):
        names = [f"{cell.dataset} / {cell.method} / seed {cell.seed}" for cell in group.itertuples()]
        console.print(f"{len(group)} {status}: {reason}", style="red" if status == "failed" else None)
        if status == "failed":
            console.print("    " + ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else ""))
        if tracebacks and group["traceback"].notna().any():
            console.print(group["traceback"].dropna().iloc[0])
    if not tracebacks and cells["traceback"].notna().any():
        console.print(f"For tracebacks: scsweep status {results.path} --tracebacks")
    _show_attempts(results, every_attempt)


def _show_attempts(results: Results, every: bool) -> None:
    attempts = results.attempts()
    if not every:  # An ordinary exception has been shown as a cause already.
        cells = [attempts[name] for name in ("dataset", "method", "seed")]
        attempts = attempts[attempts["attempt"].gt(1).groupby(cells).transform("any").astype(bool)]
    rows = [
        [
            f"{a.dataset} / {a.method} / seed {a.seed}",
            f"{a.stage} {a.attempt}",
            a.cause,
            *(
                "-" if value is None or value != value else f"{value:.4g}"
                for value in (a.memory_gb, a.gpu_share, a.seconds)
            ),
            "-" if a.pid is None or a.pid != a.pid else f"{a.node[:8]}/{a.pid:.0f}",
        ]
        for a in attempts.itertuples()
    ]
    if rows:
        header = ["cell", "attempt", "ended by", "GB", "GPU", "seconds", "node/process"]
        print_table("Attempts", header, rows if every else rows[:_SHOWN_ATTEMPTS], text=(0, 1, 2))
    if not every and (more := len(rows) - _SHOWN_ATTEMPTS) > 0:
        plain_console().print(f"For {more} more: scsweep status {results.path} --attempts")


def show_stability(table: pd.DataFrame) -> None:
    console = plain_console()
    for modality, rows in table.groupby("modality", sort=False):
        spread = rows.groupby(["method", "metric"])["sd"].mean().unstack().reindex(columns=PAPER_HEADLINES)
        agreement = rows[rows["metric"].eq("leiden_ari_median")].groupby("method")["mean"].median()
        seeds = rows.groupby("method")["n_seeds"].max()
        print_table(
            f"{modality.upper()}: SD across seeds (mean over datasets), and ARI across Leiden seeds (median)",
            ["method", "seeds", *PAPER_HEADLINES, "Leiden ARI"],
            ([m, seeds[m], *map(number, [*spread.loc[m], agreement.get(m, float("nan"))])] for m in seeds.index),
        )
    if table["sd"].isna().all():
        console.print("For the spread across seeds, run with several: --seeds 0,1,2")
    if not table["metric"].eq("leiden_ari_median").any():
        console.print("For the Leiden ARI, run again with stability added to --suites. Nothing is trained again.")


def show_plan(plan: Plan) -> None:
    from scsweep.cohort.load import NOT_FETCHED
    from scsweep.orchestrator.planning.plan import Task, missing_tasks

    waiting = {index for task in missing_tasks(plan) for index in task.waiting}
    by_dataset: Counter[tuple[str, str]] = Counter()
    by_method: Counter[tuple[str, str]] = Counter()
    requests: dict[str, list[Any]] = {}
    for index, cell in enumerate(plan.manifest.cells):
        if plan.manifest.datasets[cell.dataset].problem == NOT_FETCHED:
            continue
        state = (
            "to run" if index in waiting else "cached" if cell.embed_key else "skipped" if cell.skipped else "failed"
        )
        if cell.embed_key:
            requests.setdefault(cell.method, []).append(plan.request(Task("embed", cell.embed_key, cell)))
        by_dataset[cell.dataset, state] += 1
        by_method[cell.method, state] += 1
    states, datasets = ["to run", "cached", "skipped", "failed"], plan.manifest.datasets.items()
    print_table(
        "Datasets",
        ["dataset", "modality", "labels", "batches", *states],
        (
            [name, *(v or "-" for v in (d.modality, d.label_key, d.batch_key)), *(by_dataset[name, s] for s in states)]
            for name, d in datasets
        ),
        text=range(4),
    )
    print_table(
        f"Methods, with seeds {', '.join(map(str, plan.manifest.seeds))}",
        ["method", "asks for at most", *states],
        (
            [name, max(requests.get(name, ["-"])), *(by_method[name, s] for s in states)]
            for name in plan.configuration.methods
        ),
        text=range(2),
    )
    console = plain_console()
    console.print(
        f"\n{len(waiting)} of {len(plan.manifest.cells)} grid cells would run. Without a GPU, all run on CPUs."
    )
    for name, dataset in datasets:
        if dataset.problem == NOT_FETCHED:
            console.print(f"{name} would be fetched first, and is not counted.")
        elif dataset.problem:
            console.print(f"failed {name}: {dataset.problem}", style="red")
