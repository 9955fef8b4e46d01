"""Where downloads and conversions are kept. All of it can be deleted."""

import os
from pathlib import Path

from scsweep.errors import StorageError


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute() / "scsweep"


def make_in_cache(folder: Path) -> Path:
    """Create a folder of the cache, to be written to."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        cause = None if os.access(folder, os.W_OK) else "Permission denied"
    except OSError as error:
        cause = error.strerror
    if cause:
        raise StorageError(
            f"The cache {folder} cannot be written to ({cause}). Set XDG_CACHE_HOME to a writable folder."
        )
    return folder
