"""The methods that `choose` compares. None that it runs unasked needs a download."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from scsweep.methods.groups import BUILTIN
from scsweep.methods.program import Program
from scsweep.tasks.store.manifest import DatasetRecord

from .sweep_file import MethodEntry

SEEDS = (0, 1, 2)
SUITES_LEFT_OUT = ("paper", "geometry")
"""They take most of the time, and enter no answer."""
WIDTHS = {method: {"n_latent": 30} for method in ("pca", "lsi", "nmf", "harmony", "combat", "scvi-batch")}
"""Customary in analyses, where the methods' own default of 10 follows a paper. Other methods keep their defaults."""
_FEWEST_CELLS_TO_TRAIN = 1000
_ANY = ("rna", "atac")


@dataclass(frozen=True)
class Candidate:
    method: str
    modalities: tuple[str, ...] = ("rna",)
    batches: bool | None = None
    """Whether it is for data with several batches, or with one. None is for both."""
    name: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    is_neural: bool = False
    most_cells: int | None = None

    def suits(self, dataset: DatasetRecord) -> bool:
        return dataset.modality in self.modalities and self.batches in (None, dataset.n_batches > 1)

    def why_left_out(self, datasets: list[DatasetRecord], *, quick: bool) -> str | None:
        """`datasets` are those that it suits."""
        n_cells = max(dataset.n_cells for dataset in datasets)
        if isinstance(BUILTIN[self.method].function, Program):
            return "it downloads an environment of its own"
        if self.is_neural and quick:
            return "a quick choice trains no neural network"
        if self.is_neural and n_cells < _FEWEST_CELLS_TO_TRAIN:
            return f"under {_FEWEST_CELLS_TO_TRAIN:,} cells are few to train it on"
        if self.most_cells and n_cells > self.most_cells:
            return f"it takes much time and memory above {self.most_cells:,} cells"
        return None


CANDIDATES = (
    Candidate("pca"),
    Candidate("pca", batches=False, name="pca-10", settings={"n_latent": 10}),
    Candidate("lsi", ("atac",)),
    Candidate("lsi", ("atac",), batches=False, name="lsi-10", settings={"n_latent": 10}),
    Candidate("nmf", batches=False, most_cells=100_000),
    Candidate("snapatac2", ("atac",)),
    Candidate("harmony", _ANY, batches=True),
    Candidate("harmony", _ANY, batches=True, name="harmony-theta4", settings={"theta": 4}),
    Candidate("combat", batches=True, most_cells=100_000),
    Candidate("scanorama", batches=True),
    Candidate("scvi", batches=False, is_neural=True),
    Candidate("scvi-batch", batches=True, is_neural=True),
)


def pick_candidates(datasets: Iterable[DatasetRecord], *, quick: bool) -> tuple[list[MethodEntry], dict[str, str]]:
    """Those that suit any of the datasets, and why each other one of those is left out."""
    datasets = list(datasets)
    entries = []
    left_out = {}
    for candidate in CANDIDATES:
        suited = list(filter(candidate.suits, datasets))
        if not suited:
            continue
        if reason := candidate.why_left_out(suited, quick=quick):
            left_out[candidate.method] = reason
        else:
            entries.append(MethodEntry(method=candidate.method, name=candidate.name, settings=dict(candidate.settings)))
    return entries, left_out
