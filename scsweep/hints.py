"""Types for public signatures. Each is imported when an annotation is evaluated, so that commands start quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import ArrayLike
    from pandas import DataFrame, Series

__all__ = ["AnnData", "ArrayLike", "DataFrame", "Series"]

_HOMES = {"AnnData": "anndata", "ArrayLike": "numpy.typing", "DataFrame": "pandas", "Series": "pandas"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
