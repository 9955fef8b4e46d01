"""The files that an archive offers for a dataset."""

from dataclasses import dataclass, field

FIRST_10X = "first-10x"
"""In place of a pattern: the first filtered_feature_bc_matrix.h5, or else the first matrix with both its lists."""


@dataclass(frozen=True)
class Listing:
    urls: dict[str, str]
    """The files worth downloading, by name."""
    not_read: dict[str, str] = field(default_factory=dict)
    """The others, with the reason."""
    study: str | None = None
    species: str | None = None
    """Set where the source has a listing for each of several."""
    alternative: Listing | None = None
    """To be tried if these files prove to hold no single cells."""
    pattern_applied: bool = False
    """Whether ``--files`` has no more to pick, not even within an archive."""
