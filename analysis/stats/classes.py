"""Each method's recall of each cell type, shared cluster and condition, and where one clearly trails another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scsweep.tasks.score.suites.score import BREAKDOWN, CLUSTER, SCORE
from scsweep.tasks.store.manifest import Manifest
from scsweep.tasks.store.status import RunResult

from .headline import SeedScore, dataset_scores
from .significance import ALPHA, Estimate

LEAST_LOSS = 0.05
"""Of recall. A smaller loss is not named, however sure it is."""
COLUMNS = [
    *("kind", "label", "method", "n_cells", "recall", "worse_than", "confused_with", "confused_share"),
    *("mixing", "condition_kept", "in_one_batch", "markers"),
]
CLUSTERS_NOTE = (
    "There are no labels, so these are clusters of the held-out features, the same for every method. They are coarser "
    "and noisier than cell types, and favour a method that may have seen those features."
)


@dataclass(frozen=True)
class Classes:
    """The types, the clusters or the conditions of one dataset."""

    dataset: str
    kind: str
    seeds: dict[str, list[dict[str, Any]]]
    """By method, what the score suite stored for each seed."""
    favoured: frozenset[str]
    """The methods that may have seen the features which define these classes."""

    @cached_property
    def _shared(self) -> dict[str, Any]:
        return next(iter(self.seeds.values()))[0]

    @cached_property
    def recalls(self) -> dict[str, np.ndarray]:
        return {method: self.mean(method, "recall") for method in self.seeds}

    @property
    def sizes(self) -> list[int]:
        return self._shared["n_cells"]

    def in_one_batch(self, index: int) -> float | None:
        return self._shared["in_one_batch"][index]

    def text(self, index: int, part: str = "classes") -> str | None:
        """A class's name or its ``markers``. None where there are none, or they are withheld."""
        names = self._shared["names"]
        return names[part][index] if part in names else None

    def mean(self, method: str, part: str) -> np.ndarray:
        """By class, over the seeds that have a value."""
        values = np.array([seed.get(part, [None] * len(self.sizes)) for seed in self.seeds[method]], float)
        return np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)

    def confusion(self, method: str, index: int) -> tuple[str | None, float]:
        """The class that this one's cells are most often taken for, and the share of them."""
        counts: Counter[int] = Counter()
        for seed in self.seeds[method]:
            counts.update(dict(seed["confusions"][index]))
        if not counts:
            return None, 0.0
        ((other, count),) = counts.most_common(1)
        return self.text(other), count / len(self.seeds[method]) / self.sizes[index]

    def rivals(self, method: str) -> list[str]:
        fair = self.seeds.keys() if method in self.favoured else self.seeds.keys() - self.favoured
        return [other for other in self.seeds if other in fair and other != method]

    def lead(self, rival: str, method: str, index: int) -> Estimate:
        """The rival's recall of a class minus the method's."""
        seeds = [
            [SeedScore(seed["recall"][index], {"cells": seed["replicates"][index]}) for seed in self.seeds[name]]
            for name in (rival, method)
        ]
        estimate = dataset_scores(seeds).estimate(0, 1)
        # The jackknife sees no noise where all of a few cells agree. This is the least that McNemar's test allows.
        least_error = np.sqrt(abs(estimate.value) / self.sizes[index])
        return estimate._replace(standard_error=max(estimate.standard_error, least_error))


class Loss(NamedTuple):
    classes: Classes
    position: int
    rival: str
    """Of the methods that are clearly better on this class, the best."""
    size: float


def classes_of(manifest: Manifest, results: Iterable[RunResult]) -> list[Classes]:
    """Of the real methods' runs that have been scored."""
    found: dict[tuple[str, str], dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        if not manifest.methods[result.run.method].control:
            for kind, stored in result.stages.get(SCORE.name, {}).get("details", {}).get(BREAKDOWN, {}).items():
                found[result.run.dataset, kind][result.run.method].append(stored)
    saw_held_out = frozenset(name for name, method in manifest.methods.items() if method.sees_held_out)
    return [
        Classes(dataset, kind, dict(seeds), saw_held_out if kind == CLUSTER else frozenset())
        for (dataset, kind), seeds in found.items()
    ]


def clear_losses(all_classes: Sequence[Classes], method: str) -> list[Loss]:
    """Largest first. Every class and rival is in one Bonferroni family of two-sided tests."""
    scored = [classes for classes in all_classes if method in classes.seeds]
    n_tests = sum(len(classes.sizes) * len(classes.rivals(method)) for classes in scored)
    losses = (loss for classes in scored for loss in _losses(classes, method, ALPHA / max(n_tests, 1)))
    return sorted(losses, key=lambda loss: -loss.size)


def _losses(classes: Classes, method: str, level: float) -> Iterator[Loss]:
    rivals = classes.rivals(method)
    for index, own in enumerate(classes.recalls[method]):
        leads = {rival: classes.recalls[rival][index] - own for rival in rivals}
        for rival, lead in sorted(leads.items(), key=lambda item: -item[1]):
            if lead >= LEAST_LOSS and classes.lead(rival, method, index).p_value() < level:
                yield Loss(classes, index, rival, lead)
                break


def by_label_table(all_classes: Sequence[Classes]) -> pd.DataFrame:
    """A row for each class and method of one dataset, with the largest classes first."""
    methods = dict.fromkeys(method for classes in all_classes for method in classes.seeds)
    worse_than = {
        (loss.classes.kind, loss.position, method): loss.rival
        for method in methods
        for loss in clear_losses(all_classes, method)
    }
    rows = []
    for classes in all_classes:
        mixing = {method: classes.mean(method, "mixing") for method in classes.seeds}
        kept = {method: classes.mean(method, "condition_kept") for method in classes.seeds}
        for index in np.argsort(-np.array(classes.sizes), kind="stable"):
            for method in classes.seeds:
                confused_with, confused_share = classes.confusion(method, index)
                rows.append(
                    {
                        "kind": classes.kind,
                        "label": classes.text(index),
                        "method": method,
                        "n_cells": classes.sizes[index],
                        "recall": classes.recalls[method][index],
                        "worse_than": worse_than.get((classes.kind, index, method)),
                        "confused_with": confused_with,
                        "confused_share": confused_share,
                        "mixing": mixing[method][index],
                        "condition_kept": kept[method][index],
                        "in_one_batch": classes.in_one_batch(index),
                        "markers": classes.text(index, "markers"),
                    }
                )
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"in_one_batch": float})
    if any(classes.kind == CLUSTER for classes in all_classes):
        table.attrs["note"] = CLUSTERS_NOTE
    return table
