"""Digests of what is read from a file, which stay the same when it is saved again or its other parts are edited."""

import hashlib
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from scsweep.cohort import features
from scsweep.cohort.counts import Counts
from scsweep.util.hashing import digest

from .h5ad import H5adSource, find_checksum, opened_embedding

_VALUES_PER_BLOCK = 2**22


class CountsDigests(NamedTuple):
    counts: str
    features: str


def counts_digests(source: H5adSource, modality: str, layer: str | None = None) -> CountsDigests:
    """Of all that `read_counts` gives a stage. Of `var`, only what decides the features' names and kinds counts."""
    checksum, var, location = find_checksum(source, layer)
    described = Counts.of_modality(sparse.csr_matrix((0, len(var))), var, modality, location)
    table = described.feature_table()
    masks = (features.of_modality(var, modality), described.mitochondrial, described.technical)
    of_features = digest(
        [text_digest(names) for names in (table.index, *(table[column] for column in table))],
        [np.flatnonzero(mask).tolist() for mask in masks],
    )
    return CountsDigests(digest(checksum), of_features)


def text_digest(values: pd.Series | pd.Index) -> str:
    """Of the values in their order, with missing ones marked."""
    codes, distinct = pd.factorize(values)
    return digest(list(map(str, distinct)), hashlib.sha256(codes.astype("<i8")).hexdigest())


def embedding_digest(source: H5adSource, name: str) -> str:
    with opened_embedding(source, name) as stored:
        return array_digest(stored)


def array_digest(array: Any) -> str:
    """Of its shape, type and values, a block of rows at a time. It may be sparse, a table, or on disk."""
    rows = array.tocsr() if sparse.issparse(array) else array
    if isinstance(rows, pd.DataFrame) or not hasattr(rows, "dtype"):
        rows = np.asarray(rows)
    hashed = hashlib.sha256()
    # Anything else fails as an embedding, whatever it holds.
    if rows.ndim == 2 and rows.dtype.kind in "biuf":
        step = math.ceil(_VALUES_PER_BLOCK / max(rows.shape[1], 1))
        for first in range(0, rows.shape[0], step):
            block = rows[first : first + step]
            hashed.update((block.toarray() if sparse.issparse(block) else block).tobytes())
    return digest(list(map(int, rows.shape)), str(rows.dtype), hashed.hexdigest())
