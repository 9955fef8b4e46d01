"""How openTSNE calls a custom gradient, which it does not document. pyproject.toml bounds its version for this."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from .tsne_gradient import tsne_gradient


def exact_gradient(embedding: np.ndarray, affinities: csr_matrix, **_: Any) -> tuple[float, np.ndarray]:
    """A `negative_gradient_method`. It gives NaN for the divergence, which openTSNE only reports."""
    x, y = np.array(embedding.T, dtype=np.float32, order="C")
    return np.nan, tsne_gradient(x, y, affinities.indptr, affinities.indices, affinities.data)
