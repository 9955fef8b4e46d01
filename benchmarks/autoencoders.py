"""The autoencoders and simulated arrays for them, for a machine that has torch but not the rest of scsweep's needs."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
from scipy import sparse

from scsweep.methods.builtin.vgae import training
from scsweep.methods.builtin.vgae.features import Features
from scsweep.methods.builtin.vgae.model import Architecture, LossWeights
from scsweep.methods.builtin.vgae.subgraphs import SubgraphSampler
from scsweep.methods.contract import Data, Method

_TYPES, _PROGRAMS, _COMPONENTS = 12, 15, 50


def _declarations() -> ModuleType:
    name = "scsweep.methods.builtin.autoencoders"
    if find_spec("pydantic"):
        return import_module(name)
    # pydantic only annotates the settings, and calling a method directly never reads the annotations.
    sys.modules["pydantic"] = mock.MagicMock()
    try:
        return import_module(name)
    finally:
        del sys.modules["pydantic"]


def _by_name(module: ModuleType) -> dict[str, Method]:
    groups = [value if isinstance(value, tuple) else (value,) for key, value in vars(module).items() if key[0] != "_"]
    return {member.name: member for group in groups for member in group if isinstance(member, Method)}


AUTOENCODERS = _by_name(_declarations())


def simulated(name: str, n_cells: int, n_genes: int = 2000) -> tuple[Data, np.ndarray]:
    """The input that the method takes, and each cell's type. Types overlap in a few programs, under noise."""
    rng = np.random.default_rng(0)
    centres = 0.8 * rng.normal(size=(_TYPES, _PROGRAMS))
    loadings = rng.normal(size=(_PROGRAMS, n_genes)).astype(np.float32) / 4
    types = rng.integers(_TYPES, size=n_cells)
    programs = rng.normal(centres[types]).astype(np.float32)
    x = pcs = np.hstack([2 * programs, rng.standard_normal((n_cells, _COMPONENTS - _PROGRAMS), np.float32)])
    if AUTOENCODERS[name].input == "lognorm":
        counts = sparse.csr_matrix(rng.poisson(np.exp(programs @ loadings - 3)), dtype=np.float32)
        x = counts.log1p()
    return Data(x, pcs, "rna", np.array([])), types


class Parts(NamedTuple):
    x: Features
    sampler: SubgraphSampler
    architecture: Architecture
    weights: LossWeights


def parts_of(name: str, data: Data, **settings: Any) -> Parts:
    """What the method would train, without training it."""
    with mock.patch.object(training, "fit_transform") as fit_transform:
        AUTOENCODERS[name](data, seed=0, **settings)
    x, *others = fit_transform.call_args.args
    return Parts(x if sparse.issparse(x) else torch.as_tensor(x), *others)
