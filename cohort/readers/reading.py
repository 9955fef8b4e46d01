"""What every format's reader gives."""

from dataclasses import dataclass, field

from .h5ad import Parts


@dataclass(frozen=True)
class Reading:
    parts: Parts
    format: str
    orientation: str = "cells-in-rows"
    """As stored. `parts` has the cells in rows."""
    notes: list[str] = field(default_factory=list)
    member: str = ""
    """Its name within a file that holds several samples."""
    omits_zeros: bool = False
    """Whether the format has no way to list a gene that was not detected."""
    layer_applied: bool = False
    """Whether the reader has used ``--layer`` itself."""
    named_unfiltered: bool = False
    """Whether its pipeline's name for it says that it holds every barcode."""
