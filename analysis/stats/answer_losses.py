"""The answer's sentences on what the score leaves out: the types that the leader loses, and the condition to keep."""

from collections.abc import Iterator

from scsweep.analysis.formatting import listed
from scsweep.cohort.columns import KEEP
from scsweep.tasks.score.suites.score import CLUSTER, CONDITION, CONDITION_KEPT, SCORE

from .averaging import mean_over_studies
from .classes import Loss, classes_of, clear_losses
from .ranks import CONFOUNDED_SHARE, Ranking

_LOSSES_SHOWN = 3
_MOSTLY = 0.9
# Two batches, with four fifths of one and a fifth of the other treated, explain 0.28.
_PARTLY_CONFOUNDED = 0.25


def loss_sentences(ranking: Ranking) -> Iterator[str]:
    table = ranking.table
    datasets = set(ranking.field.datasets)
    results = (result for result in table.results if result.run.dataset in datasets)
    losses = clear_losses(classes_of(table.manifest, results), ranking.leader)
    if of_types := [loss for loss in losses if loss.classes.kind != CONDITION]:
        yield f"But {ranking.leader} is clearly worse than another method on {_described(of_types, ranking)}."
        if any(loss.classes.kind == CLUSTER for loss in of_types):
            yield "The clusters come from the held-out features, and are the same for every method."
    if of_conditions := [loss for loss in losses if loss.classes.kind == CONDITION]:
        condition = _condition_name(ranking, [loss.classes.dataset for loss in of_conditions])
        opening = f"It also blurs {condition}" if of_types else f"But {ranking.leader} blurs {condition}"
        yield f"{opening}: it is clearly worse at recognising {_described(of_conditions, ranking)}."
    yield from _condition_kept(ranking)
    yield from _confounding(ranking)


def _described(losses: list[Loss], ranking: Ranking) -> str:
    shown = [_loss(loss, ranking) for loss in losses[:_LOSSES_SHOWN]]
    if n_more := len(losses) - len(shown):
        shown.append(f"{n_more} more (see `scsweep explain`, or by_label)")
    return listed(shown)


def _loss(loss: Loss, ranking: Ranking) -> str:
    classes, index, rival, _ = loss
    name = classes.text(index) or f"a withheld {classes.kind}"
    if markers := classes.text(index, "markers"):
        name = f"{name} [{markers}]"
    if len(ranking.field.datasets) > 1:
        name = f"{name} in {classes.dataset}"
    facts = [
        f"recall {classes.recalls[ranking.leader][index]:.2f} against {rival}'s {classes.recalls[rival][index]:.2f}"
    ]
    if classes.kind != CONDITION:
        other, share = classes.confusion(ranking.leader, index)
        if other:
            facts.append(f"{share:.0%} taken for {other}")
        if (in_one_batch := classes.in_one_batch(index) or 0) >= _MOSTLY:
            facts.append(f"{in_one_batch:.0%} of it is in one batch")
    return f"{name} ({'; '.join(facts)})"


def _condition_kept(ranking: Ranking) -> Iterator[str]:
    """What the leader keeps, beside the methods that keep most and least."""
    table = ranking.table
    if CONDITION_KEPT not in table.metrics:
        return
    values = table.metric(CONDITION_KEPT).loc[ranking.field.datasets, ranking.field.methods]
    named = [dataset for dataset in values.index if KEEP in table.manifest.datasets[dataset].columns]
    if unscored := [dataset for dataset in named if values.loc[dataset].isna().all()]:
        yield f"The condition to keep was not scored in {listed(unscored)}, where under two values have enough cells."
    values = values.dropna(subset=ranking.leader).dropna(axis="columns")
    if values.empty:
        return
    kept = mean_over_studies(values, table.units)
    others = dict.fromkeys(method for method in (kept.idxmax(), kept.idxmin()) if method != ranking.leader)
    shares = [f"{ranking.leader} keeps {kept[ranking.leader]:.2f}", *(f"{name} {kept[name]:.2f}" for name in others)]
    where = f" in {len(values)} dataset(s)" if len(ranking.field.datasets) > 1 else ""
    yield (
        f"Of {_condition_name(ranking, list(values.index))}{where}, {listed(shares)} "
        "(1 is fully apart and 0 is mixed away); the score does not count this."
    )


def _confounding(ranking: Ranking) -> Iterator[str]:
    noted = ranking.table.notes(SCORE.name, "batch_determines_condition")
    shares = {name: noted[name] for name in ranking.field.datasets if noted.get(name, 0) >= _PARTLY_CONFOUNDED}
    if not shares:
        return
    condition = _condition_name(ranking, list(shares))
    least = min(shares.values())
    extent = "determines it" if least >= CONFOUNDED_SHARE else f"explains {least:.0%} of it"
    if len(shares) > 1 and least < CONFOUNDED_SHARE:
        extent += " or more"
    yield (
        f"The batch is confounded with {condition} in {listed(list(shares))} (it {extent}), so the score rewards "
        "mixing the condition away, and what a method keeps may be partly batch effect. If you have a batch "
        "column whose batches each hold every condition, such as the donor, use that."
    )


def _condition_name(ranking: Ranking, datasets: list[str]) -> str:
    """A restricted row's public record names no columns."""
    (first, *others) = {ranking.table.manifest.datasets[dataset].columns.get(KEEP) for dataset in datasets}
    return f"'{first}'" if first and not others else "the condition to keep"
