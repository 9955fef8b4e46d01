"""A sweep as a notebook shows it: the answer, and the ranking that it rests on."""

from html import escape

import pandas as pd

from .formatting import interval, number
from .summary import SweepSummary

_ROWS_SHOWN = 12


def as_html(sweep: SweepSummary) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in sweep.status().items() if count)
    parts = [f"<p><b>scsweep results</b> in <code>{escape(str(sweep.path))}</code>. Runs: {counts}.</p>"]
    ranks = sweep.rank()
    for answer in sweep.answer().itertuples():
        parts.append(f"<p><b>{answer.modality.upper()}.</b> {escape(answer.text)}</p>")
        is_main = ranks["modality"].eq(answer.modality) & ranks["basis"].eq(answer.basis)
        ranking = ranks[is_main & ranks["scope"].eq(answer.scope) & ranks["role"].ne("unranked")]
        if len(ranking):
            parts.append(_table(ranking.head(_ROWS_SHOWN)))
        if len(ranking) > _ROWS_SHOWN:
            parts.append(f"<p>{len(ranking) - _ROWS_SHOWN} more are in <code>rank()</code>.</p>")
    # The classes keep MathJax from reading a "$" in a user's name.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(ranking: pd.DataFrame) -> str:
    columns = {
        "method": list(ranking["method"]),
        "score": list(map(number, ranking["score"])),
        "95% interval": list(map(interval, ranking["score_low"], ranking["score_high"], strict=True)),
        "biology": list(map(number, ranking["biology"])),
        "mixing": list(map(number, ranking["mixing"])),
        "mean rank": [number(value, digits=1) for value in ranking["mean_rank"]],
    }
    filled = {name: cells for name, cells in columns.items() if set(cells) != {"-"}}
    return pd.DataFrame(filled).to_html(index=False, border=0, escape=True)
