"""SHA-256 of text, values and files."""

import hashlib
import json
from pathlib import Path
from typing import Any

from .atomic import replacing
from .cache import cache_folder, make_in_cache

_WORTH_REMEMBERING_BYTES = 2**22


def sha256(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def json_sha256(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True))


def digest(*parts: Any) -> str:
    """A short hash of JSON values, for keys and folder names."""
    return json_sha256(parts)[:32]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamp(path: Path) -> list[int]:
    """Changes when the file does. The change time also catches a copy that keeps the size and modification time."""
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def cached_file_sha256(path: Path) -> str:
    """`file_sha256`, kept in the cache for a large file while it is unchanged."""
    if path.stat().st_size < _WORTH_REMEMBERING_BYTES:
        return file_sha256(path)
    memo = cache_folder() / "checksums" / digest(str(path.resolve()), file_stamp(path))
    if not memo.exists():
        make_in_cache(memo.parent)
        with replacing(memo) as partial:
            partial.write_text(file_sha256(path))
    return memo.read_text()
