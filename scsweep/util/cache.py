"""Where downloads and conversions are kept. All of it can be deleted."""

import os
from pathlib import Path


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute() / "scsweep"


def file_stamp(path: Path) -> list[int]:
    # The change time also catches a copy that keeps the size and the modification time.
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
