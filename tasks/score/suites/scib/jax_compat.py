"""The random draws of JAX, without JAX, so that k-means starts where scib-metrics' does.

JAX does not promise to keep them. A test compares the clusters with scib-metrics' own.
"""

import math

import numpy as np

Key = tuple[int, int]
SEED_0: Key = (0, 0)
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = 0x1BD11BDA


def _threefry(key: Key, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Threefry-2x32 with 20 rounds (Salmon et al. 2011), of the counters 0 to n - 1."""
    words = [np.full(n, word, np.uint32) for word in (*key, key[0] ^ key[1] ^ _KEY_PARITY)]
    first = words[0].copy()
    second: np.ndarray = words[1] + np.arange(n, dtype=np.uint32)
    for block in range(1, 6):
        for rotation in _ROTATIONS[(block - 1) % 2]:
            first += second
            second = ((second << rotation) | (second >> (32 - rotation))) ^ first
        first += words[block % 3]
        second += words[(block + 1) % 3] + block
    return first, second


def split(key: Key, n: int = 2) -> list[Key]:
    first, second = _threefry(key, n)
    return list(zip(first.tolist(), second.tolist(), strict=True))


def _bits(key: Key, n: int) -> np.ndarray:
    return np.bitwise_xor(*_threefry(key, n))


def uniform_choice(key: Key, n: int) -> int:
    """The first of a permutation, which is made by sorting on random bits a few times."""
    order = np.arange(n)
    for _ in range(math.ceil(3 * math.log(n) / math.log(2**32 - 1))):
        key, own = split(key)
        order = order[np.argsort(_bits(own, n), kind="stable")]
    return int(order[0])


def weighted_choice(key: Key, weights: np.ndarray, n_drawn: int) -> np.ndarray:
    """Without replacement: the largest of the log weights plus Gumbel noise."""
    uniform = (_bits(key, len(weights)) >> 9) / 2**23
    with np.errstate(divide="ignore"):
        perturbed = np.log(weights) - np.log(-np.log(uniform))
    return np.argsort(-perturbed, kind="stable")[:n_drawn]
