"""Embeddings with no biology in them. A metric that one of these does well on cannot tell methods apart."""

from collections.abc import Callable

import numpy as np

from scsweep.errors import NotApplicable
from scsweep.methods.contract import CONTROL, Data, Method, method

_DIMENSIONS = 10
_BLOBS = 10
_BLOB_SD = 0.02
"""In units of the distance between neighbouring blobs."""


def _control(name: str) -> Callable[..., Method]:
    return method(name=f"control-{name}", family=CONTROL, citation="scsweep", uses_batches=False, seconds=0)


@_control("noise")
def noise(data: Data, *, seed: int) -> np.ndarray:
    """Gaussian noise"""
    return np.random.default_rng(seed).standard_normal((len(data.X), _DIMENSIONS), np.float32)


@_control("blobs")
def blobs(data: Data, *, seed: int) -> np.ndarray:
    """Ten tight blobs on a line, with cells dealt to them at random"""
    rng = np.random.default_rng(seed)
    z = _BLOB_SD * rng.standard_normal((len(data.X), _DIMENSIONS), np.float32)
    z[:, 0] += rng.integers(_BLOBS, size=len(z))
    return z


@_control("shuffled")
def shuffled(data: Data, *, seed: int) -> np.ndarray:
    """The leading components, with their rows permuted"""
    if not data.pcs.size:
        raise NotApplicable("there are no counts to take components of")
    return np.random.default_rng(seed).permutation(data.pcs[:, :_DIMENSIONS])


@_control("depth")
def depth(data: Data) -> np.ndarray:
    """Log sequencing depth alone"""
    if data.depth is None or np.ptp(data.depth) == 0:
        raise NotApplicable("the cells do not differ in depth, or have no counts")
    return np.log1p(data.depth)[:, None]


@_control("row-number")
def row_number(data: Data) -> np.ndarray:
    """Each cell's position in the order that methods are given"""
    return np.arange(len(data.X), dtype=np.float32)[:, None]


CONTROLS = (noise, blobs, shuffled, depth, row_number)
