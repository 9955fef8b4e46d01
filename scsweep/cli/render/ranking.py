"""Rankings, paired tests and scores on the terminal."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from scsweep.analysis.formatting import number, p_value, rank
from scsweep.analysis.results import Results
from scsweep.analysis.stats.ranks import EVERYWHERE, NOT_RANKED
from scsweep.util.console import plain_console

from .tables import print_table

_HEADLINES = ("knn_accuracy", "held_out", "asw", "umap_overall", "tsne_overall", "intrinsic_overall")
_BASES = {
    "labels": "ranked by agreement with labels",
    "held_out": "ranked by held-out features, without labels",
    "paper": "ranked by the paper's metrics, which describe shape and not biology",
}
_ROLES = {"ranked": "", "control": " (control)", "apart": " (may have seen them)", "unranked": ""}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def show_comparison(
    results: Results, reference: str | None = None, metrics: Sequence[str] | None = None, by: str | None = None
) -> None:
    """Paired tests first, so that the ranking is what stays on the screen."""
    console, ranks, controls = plain_console(), results.rank(reference, by), results.controls()
    paired = results.compare(reference, metrics or [name for name in _HEADLINES if name in results.metrics])
    if not metrics:
        paired = paired[paired["n_datasets"].gt(0).groupby([paired["modality"], paired["metric"]]).transform("any")]
    for modality, coverage in results.coverage().groupby("modality", sort=False):
        for name, tests in paired[paired["modality"].eq(modality)].groupby("reference", sort=False):
            _show_tests(f"{modality.upper()}: each method minus {name}", tests)
        fooled = controls[controls["modality"].eq(modality) & controls["beats_median"]]
        if names := [name for name in results.metrics if name in set(fooled["metric"])]:
            console.print(f"\n† A control beats the median real method on: {', '.join(names)}.", style="yellow")
        for _, table in ranks[ranks["modality"].eq(modality)].groupby(["basis", "scope"], sort=False):
            _show_ranks(table)
        _show_coverage(modality, coverage, ranks[ranks["modality"].eq(modality)])
    for name, reason in results.datasets()["exclude"].dropna().items():
        console.print(f"{name} is in no test or rank: {reason}.")


def _show_tests(title: str, tests: pd.DataFrame) -> None:
    rows = (
        [
            "" if repeated else test.metric + (" †" if _text(test.beaten_by_control) else ""),
            test.method,
            number(test.difference, "+"),
            f"{number(test.ci_low, '+')}, {number(test.ci_high, '+')}",
            p_value(test.p_holm),
            f"{test.n_studies}/{test.n_datasets}",
            _text(test.winner),
        ]
        for test, repeated in zip(tests.itertuples(), tests["metric"].duplicated(), strict=True)
    )
    print_table(title, ["metric", "method", "diff.", "95% CI", "Holm p", "n", "winner"], rows, text=(0, 1, 6))
    plain_console().print("n is studies/datasets. A winner is named where Holm p < 0.05.")
    _show_notes(tests)


def _show_ranks(table: pd.DataFrame) -> None:
    console, first = plain_console(), table.iloc[0]
    scope = "" if first["scope"] == EVERYWHERE else f", {first['scope']}"
    title = "no labels, and not ranked" if first["scope"] == NOT_RANKED else _BASES[first["basis"]] + scope
    rows = (
        [
            row.method + (" *" if row.uses_batches else "") + ("" if "control" in row.method else _ROLES[row.role]),
            rank(row.mean_rank),
            "-" if row.ci_low != row.ci_low else f"{row.ci_low:.1f}–{row.ci_high:.1f}",
            "-" if row.best != row.best else f"{row.best:.1f}–{row.worst:.1f}",
            "-" if row.p_first != row.p_first else f"{row.p_first:.0%}",
            p_value(row.p_holm) + {row.method: " better", row.reference: " worse"}.get(row.winner, ""),
            number(row.held_out),
            rank(row.paper_rank),
        ]
        for row in table.itertuples()
    )
    print_table(
        f"{first['modality'].upper()}: {title}",
        [
            "method",
            "mean rank",
            "95% CI",
            "range",
            "first",
            f"p vs {_text(first['reference'])}",
            "held_out",
            "paper rank",
        ],
        rows,
    )
    names = first["datasets"] if first["n_datasets"] <= 20 else "see statistics/ranks.csv"
    console.print(f"On {first['n_datasets']} dataset(s) of {first['n_studies']} independent studies: {names}.")
    if table["uses_batches"].any():
        console.print("* Uses the batch labels.")
    _show_notes(table)


def _show_notes(table: pd.DataFrame) -> None:
    for note in table["note"].dropna().unique():
        plain_console().print(f"Note: {note}.", style="yellow")


def _show_coverage(modality: str, coverage: pd.DataFrame, ranks: pd.DataFrame) -> None:
    console, states = plain_console(), ["ok", "failed", "skipped", "pending"]
    console.print(f"\n{modality.upper()} runs: " + ", ".join(f"{coverage[state].sum()} {state}" for state in states))
    if ranks.empty or ranks["n_left_out"].iloc[0]:
        count = "All" if ranks.empty else ranks["n_left_out"].iloc[0]
        console.print(f"{count} dataset(s) are left out of the ranking: unfinished, or with no score to rank by.")
    if len(gaps := coverage[coverage["failed"].gt(0) | coverage["pending"].gt(0)]):
        print_table("Methods with missing runs", ["method", *states], gaps[["method", *states]].to_numpy().tolist())
