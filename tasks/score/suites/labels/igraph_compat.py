"""Giving igraph the random numbers that it gets from scanpy.

This depends on how igraph draws them, which it does not document. pyproject.toml bounds its version for this.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

import igraph
import numpy as np


@contextmanager
def seeded_as_in_scanpy() -> Iterator[None]:
    """Inside the block, igraph draws the numbers that it would in `scanpy.tl.leiden` at seed 0."""
    # Python and NumPy have the same generator, and Python's is quicker for one number at a time.
    key = np.random.RandomState(0).get_state(legacy=False)["state"]["key"]
    stream = random.Random()
    stream.setstate((3, (*key.tolist(), len(key)), None))

    def getrandbits(n_bits: int) -> int:
        """The low bits of `RandomState.tomaxint`, which makes 63 bits from two draws."""
        high = stream.getrandbits(32) << 31
        low = stream.getrandbits(32) >> 1
        return (high | low) & ((1 << n_bits) - 1)

    generator = SimpleNamespace(
        getrandbits=getrandbits, random=stream.random, randint=stream.randint, gauss=stream.gauss
    )
    igraph.set_random_number_generator(generator)
    try:
        yield
    finally:
        igraph.set_random_number_generator(random)
