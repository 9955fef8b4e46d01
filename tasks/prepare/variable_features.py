"""Ranking features by how much they vary between cells."""

import numpy as np
import pandas as pd
from scipy import sparse

from scsweep.errors import DatasetError

from .kernels import Moments, Values, moments


def most_variable(features: np.ndarray, variability: np.ndarray, n: int) -> np.ndarray:
    """In their original order. Of features that tie, the first are taken."""
    return features[np.sort(np.argsort(-variability, kind="stable")[:n])]


def seurat_v3_variance(matrix: sparse.csr_matrix, cells: np.ndarray, genes: np.ndarray, plain: Moments) -> np.ndarray:
    """Variance of each gene's counts, standardised by the mean-variance trend and capped at √n."""
    from skmisc.loess import loess

    n = len(cells)
    mean = plain.mean[genes]
    variance = plain.variance[genes]
    varies = variance > 0
    # On too few distinct means, loess is singular and can crash the process.
    if len(np.unique(mean[varies])) < 10:
        raise DatasetError("Too few genes vary between cells to select any. Check that this is a full matrix.")
    trend = loess(np.log10(mean[varies]), np.log10(variance[varies]), span=0.3, degree=2)
    try:
        trend.fit()
    except ValueError:
        raise DatasetError(
            "The genes' mean-variance trend cannot be fitted: too many have the same few counts. Raise min_cells."
        ) from None
    expected = np.ones(len(mean))
    expected[varies] = 10**trend.outputs.fitted_values
    values = Values.plain(matrix)
    values.caps[genes] = mean + np.sqrt(n * expected)
    capped = moments(matrix, cells, values)
    # The deviations are from the mean before capping.
    return (capped.variance[genes] + n / (n - 1) * (capped.mean[genes] - mean) ** 2) / expected


def seurat_dispersion(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Each gene's log variance-to-mean ratio, as a z-score among the genes in its bin of mean expression."""
    dispersion = pd.Series(np.log(np.where(variance > 0, variance / mean, np.nan)))
    bins = dispersion.groupby(pd.cut(np.log1p(mean), 20, labels=False))
    scores = (dispersion - bins.transform("mean")) / bins.transform("std")
    alone_in_bin = bins.transform("count") == 1
    scores = scores.mask(alone_in_bin, 1)
    return scores.where(dispersion.notna()).fillna(-np.inf).to_numpy()


def by_median_rank(variances: np.ndarray, n: int) -> np.ndarray:
    """Genes by their median rank in the batches (rows) whose top `n` they are in, then by how many those are."""
    ranks = pd.DataFrame(variances).rank(axis=1, method="first", ascending=False)
    top_ranks = ranks.where(ranks <= n)
    return np.lexsort((-top_ranks.count(), top_ranks.median()))


def by_batches_selecting(dispersions: np.ndarray, n: int) -> np.ndarray:
    """Genes by the number of batches (rows) whose top `n` they are in, then by their mean dispersion.

    As in scanpy, a gene that a batch lacks (NaN) has a dispersion of 0 there, and one that is constant (-inf) has none.
    """
    defined = pd.DataFrame(dispersions).replace(-np.inf, np.nan)
    n_selecting = (defined.rank(axis=1, method="min", ascending=False) <= n).sum()
    mean = defined.mask(np.isnan(dispersions), 0).mean()
    return np.lexsort((-mean, -n_selecting))
