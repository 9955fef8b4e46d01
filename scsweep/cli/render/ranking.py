"""What `scsweep compare` shows: for each modality, one screen with the ranking and the answer."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from scsweep.analysis.formatting import interval, number, p_value, rank, width
from scsweep.analysis.stats.fields import BASES, EVERYWHERE, describe_scale
from scsweep.analysis.summary import SweepSummary
from scsweep.util.console import plain_console

from .tables import print_paragraph, print_table

_ROWS_ON_A_SCREEN = 12
_PAPER_PRESET_METRICS = ("asw", "umap_overall", "tsne_overall", "intrinsic_overall")


def show_answers(answers: pd.DataFrame) -> None:
    """`answers` are rows of `Results.answer`."""
    for row in answers.itertuples():
        print_paragraph(f"{row.modality.upper()}: the answer", row.text)


def show_comparison(
    sweep: SweepSummary,
    reference: str | None = None,
    metrics: Sequence[str] | None = None,
    by: str | None = None,
    *,
    everything: bool = False,
) -> None:
    """Without `everything`, only the leading rows of the ranking that the answer rests on are shown."""
    if metrics is None and sweep.manifest.preset == "paper":
        metrics = [name for name in _PAPER_PRESET_METRICS if name in sweep.metrics]
    ranks = sweep.rank(reference, by)
    answers = sweep.answer(by)
    paired = sweep.compare(reference, metrics) if metrics else None
    console = plain_console()
    for name, reason in sweep.datasets()["exclude"].dropna().items():
        console.print(f"{name} is in no test or rank: {reason}.")
    for index, answer in answers.iterrows():
        modality = answer["modality"]
        if paired is not None:
            _show_tests(modality, paired[paired["modality"].eq(modality)])
        tables = ranks[ranks["modality"].eq(modality)].groupby(["basis", "scope"], sort=False)
        n_hidden = 0
        for (basis, scope), table in tables:
            if everything or (basis, scope) == (answer["basis"], answer["scope"]):
                _show_ranking(table, describe_scale(sweep.manifest, BASES[basis]), everything=everything)
            else:
                n_hidden += 1
        if n_hidden:
            console.print(f"--all shows {n_hidden} more ranking(s), of other datasets or with other methods.")
        _show_gaps(sweep.coverage().query("modality == @modality"))
        show_answers(answers.loc[[index]])
    if answers.empty:
        console.print("Nothing can be ranked: no method applies to a usable dataset. `scsweep status` has the causes.")


def _show_tests(modality: str, paired: pd.DataFrame) -> None:
    console = plain_console()
    for reference, tests in paired.groupby("reference", sort=False):
        rows = []
        for test, is_repeat in zip(tests.itertuples(), tests["metric"].duplicated(), strict=True):
            metric = f"{test.metric} †" if pd.notna(test.beaten_by_control) else test.metric
            rows.append(
                [
                    "" if is_repeat else metric,
                    test.method,
                    number(test.difference, "+"),
                    interval(test.ci_low, test.ci_high, "+"),
                    p_value(test.p_holm),
                    f"{test.n_studies}/{test.n_datasets}",
                    test.winner if pd.notna(test.winner) else "",
                ]
            )
        header = ["metric", "method", "diff.", "95% CI", "Holm p", "n", "winner"]
        print_table(f"{modality.upper()}: each method minus {reference}", header, rows, text=(0, 1, 6))
        console.print("n is studies/datasets. A winner is named where Holm p < 0.05.")
        if tests["beaten_by_control"].notna().any():
            console.print("† A control with no biology in it beats the median real method on this metric.")
        _show_notes(tests)


def _show_ranking(table: pd.DataFrame, scale: str, *, everything: bool) -> None:
    first = table.iloc[0]
    basis = BASES[first["basis"]]
    methods = table[table["role"].eq("ranked")]
    is_shown = methods["method"].isin([*methods["method"][:_ROWS_ON_A_SCREEN], first["reference"]])
    shown = table[table["role"].ne("unranked")] if everything else methods[is_shown]

    columns = {"method": [_marked_name(row, on_held_out=basis.name == "held_out") for row in shown.itertuples()]}
    columns["width"] = list(map(width, shown["min_width"], shown["width"], strict=True))
    if basis.prefix:
        columns["score"] = list(map(number, shown["score"]))
        columns["95% CI"] = list(map(interval, shown["score_low"], shown["score_high"], strict=True))
        columns["biology"] = list(map(number, shown["biology"]))
        columns["mixing"] = list(map(number, shown["mixing"]))
    else:
        columns["mean rank"] = list(map(rank, shown["mean_rank"]))
        columns["95% CI"] = [interval(*ends, digits=1) for ends in zip(shown["ci_low"], shown["ci_high"], strict=True)]
        columns["score"] = list(map(number, shown["score"]))
    columns[f"minus {first['reference']}"] = [number(value, "+") for value in shown["difference"]]
    columns["Holm p"] = list(map(_test_result, shown.itertuples()))
    # A column with nothing in it, such as a test that was not possible, is left out.
    columns = {name: cells for name, cells in columns.items() if set(cells) != {"-"}}
    scope = "" if first["scope"] == EVERYWHERE else f" ({first['scope']})"
    title = f"{first['modality'].upper()}: ranked by {basis.description}, on {first['n_datasets']} dataset(s){scope}"
    print_table(title, list(columns), zip(*columns.values(), strict=True))

    console = plain_console()
    if not everything:
        _show_rest(methods[~is_shown], table[table["role"].eq("control")], "score" if basis.prefix else "mean_rank")
    if scale:
        console.print(scale)
    if shown["uses_batches"].any():
        console.print("* Reads the batches.")
    _show_notes(table)


def _show_rest(hidden: pd.DataFrame, controls: pd.DataFrame, column: str) -> None:
    console = plain_console()
    if len(hidden):
        console.print(f"{len(hidden)} more, from {number(hidden[column].iloc[0])} on; --all shows them.")
    if len(controls):
        best = controls.iloc[0]
        console.print(f"The best of {len(controls)} controls, {best['method']}, has {number(best[column])}.")


def _marked_name(row: Any, *, on_held_out: bool) -> str:
    name = f"{row.method} *" if row.uses_batches else row.method
    if row.role == "control" and "control" not in name:
        return f"{name} (control)"
    return f"{name} (may have seen them)" if on_held_out and row.saw_held_out else name


def _test_result(row: Any) -> str:
    if pd.isna(row.winner):
        return p_value(row.p_holm)
    return f"{p_value(row.p_holm)} {'better' if row.winner == row.method else 'worse'}"


def _show_notes(table: pd.DataFrame) -> None:
    for note in table["note"].dropna().unique():
        plain_console().print(f"Note: {note}.", style="yellow")


def _show_gaps(coverage: pd.DataFrame) -> None:
    gaps = [f"{count} {status}" for status in ("failed", "pending") if (count := coverage[status].sum())]
    if gaps:
        plain_console().print(f"Runs: {coverage['ok'].sum()} ok, {', '.join(gaps)}. `scsweep status` has the causes.")
