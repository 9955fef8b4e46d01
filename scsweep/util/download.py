"""Downloads that are cached, resumed, checksummed and retried politely."""

import json
import os
import shutil
import threading
import time
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import requests
import urllib3
from filelock import FileLock

from scsweep.errors import DatasetError
from scsweep.version import __version__

from . import hashing
from .cache import cache_folder
from .urls import public_name

MIRROR = "SCSWEEP_MIRROR"
ATTEMPTS = 6
FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 120
# NCBI's limit for its E-utilities. None of the archives states a lower one.
_REQUESTS_PER_SECOND = 3
_TRANSIENT = {408, 425, 429, 500, 502, 503, 504}
OnProgress = Callable[[str, int, int | None], None]
"""Told a file's name, the bytes that it has so far, and its size."""
_Result = TypeVar("_Result")
_turns: dict[str, float] = {}
_turns_lock = threading.Lock()


def file_name(url: str) -> str:
    return PurePosixPath(unquote(urlsplit(url).path)).name.lstrip(".") or "download"


class Refused(DatasetError):
    """The server has said no, and asking again would not help."""


class _Busy(Exception):
    def __init__(self, response: requests.Response) -> None:
        super().__init__(f"HTTP {response.status_code}")
        asked = response.headers.get("Retry-After")
        self.pause = urllib3.Retry().parse_retry_after(asked) if asked else 0


def _get(url: str, **headers: str) -> requests.Response:
    parts = urlsplit(url)
    with _turns_lock:
        turn = _turns[parts.netloc] = max(time.monotonic(), _turns.get(parts.netloc, 0) + 1 / _REQUESTS_PER_SECOND)
    time.sleep(max(0, turn - time.monotonic()))
    asked = f"{os.environ[MIRROR].rstrip('/')}/{url.partition('://')[2]}" if os.environ.get(MIRROR) else url
    headers |= {"User-Agent": f"scsweep/{__version__}", "Accept-Encoding": "identity"}
    response = requests.get(asked, headers=headers, stream=True, timeout=(20, 120))
    if response.status_code >= 400 and response.status_code != 416:
        response.close()
        if response.status_code in _TRANSIENT:
            raise _Busy(response)
        raise Refused(
            f"{public_name(url)} answers HTTP {response.status_code}. Check the address, or give a local file."
        )
    return response


def _retried(url: str, action: Callable[[], _Result], progress: Callable[[], int] = lambda: 0) -> _Result:
    """An attempt that got further than any before it does not count."""
    failures = furthest = 0
    while True:
        try:
            return action()
        except (_Busy, requests.RequestException, urllib3.exceptions.HTTPError) as error:
            failures, furthest = 1 if progress() > furthest else failures + 1, max(furthest, progress())
            pause = max(FIRST_PAUSE * 2 ** (failures - 1), getattr(error, "pause", 0))
            if failures >= ATTEMPTS or pause > _LONGEST_PAUSE:
                cause = error if isinstance(error, _Busy) else type(error).__name__
                raise DatasetError(f"{public_name(url)} could not be downloaded ({cause}). Try again later.") from None
            time.sleep(pause)


def read_text(url: str) -> str:
    return _retried(url, lambda: _get(url).content.decode(errors="replace"))


def download(url: str, sha256: str | None, on_progress: OnProgress) -> Path:
    """The cached copy, checked against `sha256` or else against the checksum that it had on arrival."""
    folder = cache_folder() / "downloads" / hashing.sha256(url)[:24]
    target, partial, checksum = folder / file_name(url), folder / ".partial", folder / ".sha256"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        expected = sha256.lower() if sha256 else checksum.read_text() if checksum.exists() else None
        if target.exists() and hashing.file_sha256(target) == expected:
            return target
        partial.touch()
        _retried(url, lambda: _continue(url, partial, on_progress), lambda: partial.stat().st_size)
        found = hashing.file_sha256(partial)
        if sha256 and found != expected:
            partial.unlink()
            raise DatasetError(f"{public_name(url)} has the SHA-256 {found}, not {sha256}: it has changed.")
        checksum.write_text(found)
        return partial.replace(target)


def _continue(url: str, partial: Path, on_progress: OnProgress) -> None:
    version, have = partial.with_name(".version"), partial.stat().st_size
    known: Any = json.loads(version.read_text() or "null") if version.exists() else None
    # If-Range makes the server send the whole file if it has changed in the meantime.
    with _get(url, **({"Range": f"bytes={have}-", "If-Range": known} if have and known else {})) as response:
        resumed = response.status_code == 206 and response.headers.get("Content-Range", "").startswith(f"bytes {have}-")
        if response.status_code != 200 and not resumed:
            partial.write_bytes(b"")
            raise _Busy(response)
        have, length = have if resumed else 0, response.headers.get("Content-Length")
        if length and int(length) > shutil.disk_usage(partial).free:
            raise DatasetError(
                f"{file_name(url)} needs {int(length) / 2**30:.1f} GB in {cache_folder()}. "
                "Set XDG_CACHE_HOME to a larger disk."
            )
        total, tag = have + int(length) if length else None, response.headers.get("ETag", "W/")
        with partial.open("ab" if resumed else "wb") as file:
            version.write_text(json.dumps(response.headers.get("Last-Modified") if tag.startswith("W/") else tag))
            # Some servers label a .gz file as gzip-encoded, and it must stay as its name says.
            for chunk in response.raw.stream(2**16, decode_content=not file_name(url).endswith("gz")):
                have += file.write(chunk)
                on_progress(file_name(url), have, total)
