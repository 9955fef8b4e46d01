"""The signed-rank test, Holm's correction, and intervals of a mean."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit
from scipy.stats import rankdata

ALPHA = 0.05
BOOTSTRAP_SEED = 42
_SIGNIFICANT_DIGITS = 12


class SignedRank(NamedTuple):
    p_value: float
    positive: bool
    """Whether the positive differences rank higher."""


def signed_rank_test(differences: np.ndarray) -> SignedRank:
    """Wilcoxon's two-sided test with zeros dropped, exact at any size and with ties."""
    largest = np.abs(differences).max()
    # Differences that are equal but for rounding are ties.
    rounded = np.round(differences / largest, _SIGNIFICANT_DIGITS) if largest else differences
    nonzero = rounded[rounded != 0]
    # Doubled, since tied values have half ranks.
    ranks = (2 * rankdata(np.abs(nonzero))).astype(int)
    positive_sum = ranks[nonzero > 0].sum()
    negative_sum = ranks.sum() - positive_sum
    lower_tail = _rank_sum_cdf(tuple(sorted(ranks.tolist())))[min(positive_sum, negative_sum)]
    return SignedRank(min(1.0, 2 * float(lower_tail)), bool(positive_sum > negative_sum))


@lru_cache(maxsize=32)
def _rank_sum_cdf(ranks: tuple[int, ...]) -> np.ndarray:
    """Of the sum of a random half of the ranks, up to its median."""
    chances = np.zeros(sum(ranks) // 2 + 1)
    chances[0] = 1
    for rank in ranks:
        chances[rank:] += chances[:-rank].copy()
        chances /= 2
    return chances.cumsum()


def holm(p_values: np.ndarray) -> np.ndarray:
    """NaN stands for no test, and is no member of the family. statsmodels' runs the garbage collector on each call."""
    tested = np.flatnonzero(~np.isnan(p_values))
    order = tested[np.argsort(p_values[tested])]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)))
    return adjusted


def studies_needed(n_comparisons: int) -> int:
    """The smallest n at which a unanimous signed-rank test, p = 2 / 2ⁿ, survives Holm's first step."""
    return int(np.log2(2 * n_comparisons / ALPHA)) + 1


class Estimate(NamedTuple):
    """A mean with Student's t distribution. Without a standard error, its interval and p-value are NaN."""

    value: float
    standard_error: float = np.nan
    degrees_of_freedom: float = np.nan

    @classmethod
    def of_mean(cls, values: np.ndarray) -> Estimate:
        if len(values) < 2:
            return cls(float(values.mean()))
        return cls(float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values))), len(values) - 1)

    def interval(self) -> tuple[float, float]:
        margin = self.standard_error * stdtrit(self.degrees_of_freedom, 1 - ALPHA / 2)
        return self.value - margin, self.value + margin

    def p_value(self) -> float:
        """Two-sided, against 0."""
        if self.standard_error == 0:
            return float(self.value == 0)
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.value) / self.standard_error))


def bounded_interval(values: np.ndarray, lowest: float, highest: float) -> tuple[float, float]:
    """For the mean of ranks. Ranks that all agree have no spread, so one value at each bound is added to them."""
    low, high = Estimate.of_mean(np.append(values, [lowest, highest])).interval()
    return max(lowest, min(low, values.mean())), min(highest, max(high, values.mean()))


def bootstrap_interval(values: np.ndarray, resamples: int) -> tuple[float, float]:
    """The percentile interval that the presets' publications use. It is too narrow below about 20 values."""
    low, high = np.percentile(resampling_weights(len(values), resamples) @ values, [2.5, 97.5])
    return low, high


@lru_cache(maxsize=16)
def resampling_weights(n: int, resamples: int) -> np.ndarray:
    """Each unit's share of each resample, so that a bootstrap of the mean is one matrix product."""
    draws = np.random.default_rng(BOOTSTRAP_SEED).integers(0, n, (resamples, n))
    flat_positions = draws + n * np.arange(resamples)[:, None]
    return np.bincount(flat_positions.ravel(), minlength=draws.size).reshape(draws.shape) / n
