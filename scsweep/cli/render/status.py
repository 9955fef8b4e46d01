"""A sweep's runs by status, with the causes of failure and the attempts."""

from typing import Any

import pandas as pd

from scsweep.analysis.stored import StoredSweep
from scsweep.util.console import plain_console

from .tables import print_table

_SHOWN_RUNS = 3
_SHOWN_ATTEMPTS = 12


def show_status(sweep: StoredSweep, *, tracebacks: bool = False, every_attempt: bool = False) -> None:
    console = plain_console()
    console.print(", ".join(f"{count} {status}" for status, count in sweep.status().items()))
    runs = sweep.cells()
    for (status, reason), group in runs.groupby(["status", "reason"]):
        console.print(f"{len(group)} {status}: {reason}", style="red" if status == "failed" else None)
        if status == "failed":
            names = ", ".join(map(_run_name, group.head(_SHOWN_RUNS).itertuples()))
            more = f" and {len(group) - _SHOWN_RUNS} more" if len(group) > _SHOWN_RUNS else ""
            console.print(f"    {names}{more}")
        if tracebacks and group["traceback"].notna().any():
            console.print(group["traceback"].dropna().iloc[0])
    if not tracebacks and runs["traceback"].notna().any():
        console.print(f"For tracebacks: scsweep status {sweep.path} --tracebacks")
    for dataset, notes in sweep.selection_notes().items():
        for note in notes:
            console.print(f"{dataset}: {note}.", style="yellow")
    _show_warnings(runs)
    _show_attempts(sweep, every=every_attempt)


def _show_warnings(runs: pd.DataFrame) -> None:
    """The first of each method. `results.cells()` has them all."""
    for method, warned in runs.dropna(subset="warnings").groupby("method"):
        first = warned["warnings"].iloc[0].partition("\n")[0]
        plain_console().print(f"{method} warned in {len(warned)} run(s): {first}", style="yellow")


def _show_attempts(sweep: StoredSweep, *, every: bool) -> None:
    attempts = sweep.attempts()
    if not every:  # A run that failed at its first attempt has been shown among the causes.
        most_attempts = attempts.groupby(["dataset", "method", "seed"])["attempt"].transform("max")
        attempts = attempts[most_attempts > 1]
    shown = attempts if every else attempts.head(_SHOWN_ATTEMPTS)
    if len(shown):
        header = ["run", "attempt", "ended by", "GB", "GPU", "seconds", "node/process"]
        print_table("Attempts", header, map(_attempt_row, shown.itertuples()), text=(0, 1, 2))
    if n_hidden := len(attempts) - len(shown):
        plain_console().print(f"For {n_hidden} more: scsweep status {sweep.path} --attempts")


def _attempt_row(attempt: Any) -> list[str]:
    amounts = (attempt.memory_gb, attempt.gpu_share, attempt.seconds)
    return [
        _run_name(attempt),
        f"{attempt.stage} {attempt.attempt}",
        attempt.cause,
        *("-" if pd.isna(amount) else f"{amount:.4g}" for amount in amounts),
        "-" if pd.isna(attempt.pid) else f"{attempt.node[:8]}/{attempt.pid:.0f}",
    ]


def _run_name(row: Any) -> str:
    return f"{row.dataset} / {row.method} / seed {row.seed}"
