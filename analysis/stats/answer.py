"""A modality's ranking in a few sentences."""

from collections.abc import Iterator
from typing import Any

from scsweep.analysis.formatting import listed
from scsweep.tasks.score.suites.score import HELD_OUT_GAIN, HELD_OUT_GAIN_AT_MOST

from .answer_losses import loss_sentences
from .fields import HELD_OUT, LABELS, SHARED
from .paired import PairedRow
from .ranks import Ranking, Rankings, main_ranking
from .scores import UNMEASURED, ScoreTable

ANSWER_COLUMNS = ["modality", "leader", "tied", "text", "score", "basis", "scope", "about", "holds_for"]


def answer(rankings: Rankings, basis: str | None = None) -> dict[str, Any]:
    table = rankings.table
    found = rankings.by(basis)
    main = main_ranking(found)
    if main is None:
        return {"modality": table.modality, "leader": None, "tied": [], "text": _why_no_ranking(table)}
    tests = {test["method"]: test for test in main.tests(main.leader)}
    others = [method for method in main.order if method in tests]
    tied = [method for method in others if tests[method].get("winner") != main.leader]
    sentences = [_lead(main, [tests[method] for method in others], tied), _grounds(main, tests)]
    sentences += loss_sentences(main)
    if caveats := list(_caveats(main, found)):
        sentences.append(f"Note that {'; '.join(caveats)}.")
    return {
        "modality": table.modality,
        "leader": main.leader,
        "tied": tied,
        "text": " ".join(sentences),
        "score": main.scores.at[main.leader, "score"],
        "basis": main.field.basis.name,
        "scope": main.field.scope,
        **main.claim._asdict(),
    }


def _why_no_ranking(table: ScoreTable) -> str:
    if table.count("pending")[table.real].gt(0).any(axis=None):
        return "Nothing can be ranked yet: a dataset counts once all its methods have ended."
    if table.count("ok")[table.real].eq(0).all(axis=None):
        return "Nothing can be ranked, since no method gave a result. `scsweep status` has the causes."
    reasons = [
        row["reason"]
        for result in table.results
        for rows in result.scores.values()
        for row in rows
        if row["metric"] in (LABELS.metric(), HELD_OUT.metric()) and row["reason"]
    ]
    return f"Nothing can be ranked: {listed(list(dict.fromkeys(reasons))) or 'no metric has a direction'}."


def _lead(ranking: Ranking, tests: list[PairedRow], tied: list[str]) -> str:
    """`tests` are of the other methods against the leader, best first."""
    leader = ranking.leader
    if ranking.is_by_score:
        score = ranking.scores.at[leader, "score"]
        if not _shows_biology(ranking):
            return f"No method finds more biology than the controls do: the best, {leader}, scores {score:.3f}."
        standing = f"a score of {score:.3f} (0 is no biology)"
    else:
        standing = f"a mean rank of {ranking.mean_ranks[leader]:.2f} among {len(ranking.field.methods)}"
    if not tests:
        return f"{leader} is the only method ranked, with {standing}."
    opening = f"{leader} leads with {standing}, {_margin(ranking, tests[0])}"
    if not any("p_holm" in test for test in tests):
        return f"{opening}, but nothing here shows how sure that is."
    if not tied:
        return f"{opening}, and is clearly better than every other method."
    beaten = [test["method"] for test in tests if test["method"] not in tied]
    if not beaten:
        return f"{opening}, but cannot be told from {listed(tied, 'or') if len(tied) < 3 else 'any other method'}."
    return f"{opening}; it cannot be told from {listed(tied, 'or')}, and is clearly better than {listed(beaten)}."


def _shows_biology(ranking: Ranking) -> bool:
    scores = ranking.scores
    without_biology = max([0, *scores["score"][ranking.table.controls].dropna()])
    # The interval over a few studies is wide because datasets differ, which says nothing against the leader.
    column = "score_low" if ranking.n_studies == 1 and scores["score_low"].notna().any() else "score"
    return bool(scores.at[ranking.leader, column] > without_biology)


def _margin(ranking: Ranking, test: PairedRow) -> str:
    if not ranking.is_by_score:
        return f"{test['difference']:.2f} places ahead of {test['method']}"
    margin = f"{abs(test['difference']):.3f} ahead of {test['method']}"
    if "p_holm" not in test:
        return margin
    return f"{margin} (95% interval {-test['ci_high']:+.3f} to {-test['ci_low']:+.3f})"


def _grounds(ranking: Ranking, tests: dict[str, PairedRow]) -> str:
    datasets = ranking.field.datasets
    start = f"This rests on {ranking.field.basis.description}"
    if ranking.n_studies > 1:
        few = " (few, so only a large and steady lead can show)" if ranking.n_studies < 6 else ""
        where = f"in {len(datasets)} datasets from {ranking.n_studies} studies{few}"
        return f"{start}, {where}, and is a claim about the methods on data like these."
    where = f"in {datasets[0]}" if len(datasets) == 1 else f"in {len(datasets)} datasets of one study"
    if not any("p_holm" in test for test in tests.values()):
        remedy = "; running the sweep again adds intervals" if ranking.is_by_score and tests else ""
        return f"{start}, {where}, and describes only these embeddings of these cells{remedy}."
    claim = ranking.claim
    reach = "on donors like these" if claim.holds_for == "similar donors" else "on this data alone"
    if claim.about == "methods":
        return f"{start}, {where}, and is a claim about the methods, over their seeds, {reach}."
    advice = "for one about the methods, run with --seeds 0,1,2"
    return f"{start}, {where}, and is a claim about these embeddings {reach}; {advice}."


def _caveats(main: Ranking, rankings: list[Ranking]) -> Iterator[str]:
    table = main.table
    yield from _other_rankings(main, rankings)
    if main.field.basis == HELD_OUT and (saw := [m for m in main.field.methods if m in table.saw_held_out]):
        gain = f"by about {HELD_OUT_GAIN} (at most {HELD_OUT_GAIN_AT_MOST})"
        yield f"{listed(saw)} may have seen the held-out features, which can raise a score {gain}"
    if main.confounded:
        readers = [method for method in main.field.methods if method in table.used_batches]
        effect = f"{listed(readers)} in effect read the labels" if readers else "batch effects can pass for biology"
        yield f"the batch determines the label in {listed(main.confounded)}, so {effect}"
    runs = table.runs[table.runs["method"].isin(table.real)]
    failed = runs[runs["state"].eq("failed") & runs["dataset"].isin(main.field.datasets)]
    if len(failed):
        penalty = "a score of 0" if main.is_by_score else "last place"
        yield f"{len(failed)} failed run(s) of {listed(failed['method'].unique())} count as {penalty}"
    ranked_datasets = {dataset for ranking in rankings for dataset in ranking.field.datasets}
    unmeasured = runs[runs["state"].eq(UNMEASURED) & runs["dataset"].isin(ranked_datasets)]
    if len(unmeasured):
        names = listed(unmeasured["method"].unique())
        yield f"{len(unmeasured)} run(s) of {names} could not be measured and do not count"
    if main.field.n_left_out:
        yield f"{main.field.n_left_out} dataset(s) are left out, as unfinished, unusable or without a score"


def _other_rankings(main: Ranking, rankings: list[Ranking]) -> Iterator[str]:
    """The methods and datasets that the main ranking does not cover."""
    same_basis = [ranking for ranking in rankings if ranking.field.basis == main.field.basis and ranking is not main]
    partial = [
        method
        for method in main.table.real
        if method not in main.field.methods and any(method in ranking.field.methods for ranking in same_basis)
    ]
    leading = {r.leader: r for r in reversed(same_basis) if r.leader in partial and r.field.scope != SHARED}
    for method, ranking in leading.items():
        yield f"{method} ran on {len(ranking.field.datasets)} of the datasets, and has the highest score there"
    if rest := [method for method in partial if method not in leading]:
        yield f"{listed(rest)} ran on only some of the datasets, and did not lead there"
    other = main_ranking([ranking for ranking in rankings if ranking.field.basis != main.field.basis])
    if other:
        kind = "without" if other.field.basis == HELD_OUT else "with"
        yield f"{len(other.field.datasets)} dataset(s) {kind} labels are ranked apart, with {other.leader} first"
