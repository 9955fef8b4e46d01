"""Matrix factorisations, from scikit-learn."""

from collections.abc import Callable
from typing import Any

from pydantic import PositiveInt

from scsweep.methods.contract import Data, Method, method


def _classical(citation: str = "scikit-learn", **declaration: Any) -> Callable[..., Method]:
    return method(family="classical", citation=citation, uses_batches=False, seconds=1, **declaration)


def leading_components(data: Data, n_latent: int) -> Any:
    # The components are centred, uncorrelated and ordered already: another PCA would only flip signs.
    if n_latent > data.X.shape[1]:
        raise ValueError(
            f"n_latent is {n_latent}, but the dataset has {data.X.shape[1]} components. Lower n_latent or raise n_pcs."
        )
    return data.X[:, :n_latent]


@_classical(modalities="rna")
def pca(data: Data, *, n_latent: PositiveInt = 10) -> Any:
    """Leading principal components of the scaled genes"""
    return leading_components(data, n_latent)


@_classical(citation="Stuart et al. 2021", modalities="atac")
def lsi(data: Data, *, n_latent: PositiveInt = 10) -> Any:
    """Leading LSI components, without the first"""
    return leading_components(data, n_latent)


@_classical()
def kpca(data: Data, *, seed: int, n_latent: PositiveInt = 10, n_landmarks: PositiveInt = 2000) -> Any:
    """Kernel PCA with an RBF kernel scaled to the data's variance"""
    from sklearn.decomposition import PCA
    from sklearn.kernel_approximation import Nystroem

    # Exact while every cell is a landmark, and linear in cells above that.
    gamma = 1 / float(data.X.var(axis=0).sum())
    kernel = Nystroem(gamma=gamma, n_components=min(n_landmarks, len(data.X)), random_state=seed)
    features = kernel.fit_transform(data.X)
    return PCA(n_latent, svd_solver="arpack", random_state=seed, copy=False).fit_transform(features)


@_classical()
def ica(data: Data, *, seed: int, n_latent: PositiveInt = 10) -> Any:
    """Independent component analysis"""
    from sklearn.decomposition import FastICA

    return FastICA(n_latent, random_state=seed).fit_transform(data.X)


@_classical(input="scaled", modalities="rna")
def fa(data: Data, *, seed: int, n_latent: PositiveInt = 10) -> Any:
    """Factor analysis"""
    from sklearn.decomposition import FactorAnalysis

    return FactorAnalysis(n_latent, random_state=seed).fit_transform(data.X)


@_classical(input="lognorm")
def nmf(data: Data, *, seed: int, n_latent: PositiveInt = 10) -> Any:
    """Non-negative matrix factorisation"""
    from sklearn.decomposition import NMF

    return NMF(n_latent, random_state=seed).fit_transform(data.X)


@_classical(citation="Halko et al. 2011", input="lognorm", modalities="rna")
def tsvd(data: Data, *, seed: int, n_latent: PositiveInt = 10) -> Any:
    """Truncated singular value decomposition"""
    from sklearn.decomposition import TruncatedSVD

    return TruncatedSVD(n_latent, random_state=seed).fit_transform(data.X)


@_classical()
def dicl(data: Data, *, seed: int, n_latent: PositiveInt = 10) -> Any:
    """Sparse codes from mini-batch dictionary learning"""
    from sklearn.decomposition import MiniBatchDictionaryLearning

    return MiniBatchDictionaryLearning(n_latent, random_state=seed).fit_transform(data.X)
