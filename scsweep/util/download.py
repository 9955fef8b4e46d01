"""Downloads that are cached, resumed, checksummed and retried politely."""

import json
import os
import re
import shutil
import threading
import time
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import requests
import urllib3
from filelock import FileLock

from scsweep.errors import DatasetError
from scsweep.version import __version__

from . import hashing
from .cache import cache_folder, make_in_cache
from .urls import public_name

MIRROR = "SCSWEEP_MIRROR"
ATTEMPTS = 6
FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 120
# NCBI's limit for its E-utilities. None of the archives states a lower one.
_REQUESTS_PER_SECOND = 3
_TRANSIENT = {408, 425, 429, 500, 502, 503, 504}
_WEB_PAGE = re.compile(
    rb"(?is)(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*|<!--.*?-->\s*){0,3}<(?:!doctype\s+html|html|head|body|script)\b"
)
OnProgress = Callable[[str, int, int | None], None]
"""Told a file's name, the bytes that it has so far, and its size."""
_turns: dict[str, float] = {}
_turns_lock = threading.Lock()


def file_name(url: str) -> str:
    return PurePosixPath(unquote(urlsplit(url).path)).name.lstrip(".") or "download"


class Refused(DatasetError):
    """The server has said no, and asking again would not help."""


class WebPage(DatasetError):
    """The server has sent a page, such as a sign-in form, in place of the file."""


class _Busy(Exception):
    def __init__(self, response: requests.Response) -> None:
        super().__init__(f"HTTP {response.status_code}")
        asked = response.headers.get("Retry-After")
        self.pause = urllib3.Retry().parse_retry_after(asked) if asked else 0


def _wait_for_turn(host: str) -> None:
    with _turns_lock:
        turn = max(time.monotonic(), _turns.get(host, 0) + 1 / _REQUESTS_PER_SECOND)
        _turns[host] = turn
    time.sleep(max(0, turn - time.monotonic()))


def _may_pass(status: int, host: str) -> bool:
    # NCBI answers 403 for a while when it is busy.
    return status in _TRANSIENT or (status == 403 and host.endswith(".ncbi.nlm.nih.gov"))


def _get(url: str, **headers: str) -> requests.Response:
    host = urlsplit(url).netloc
    _wait_for_turn(host)
    asked = f"{os.environ[MIRROR].rstrip('/')}/{url.partition('://')[2]}" if os.environ.get(MIRROR) else url
    headers |= {"User-Agent": f"scsweep/{__version__}", "Accept-Encoding": "identity"}
    response = requests.get(asked, headers=headers, stream=True, timeout=(20, 120))
    if response.status_code >= 400 and response.status_code != 416:
        response.close()
        if _may_pass(response.status_code, host):
            raise _Busy(response)
        raise Refused(
            f"{public_name(url)} answers HTTP {response.status_code}. Check the address, or give a local file."
        )
    return response


def _retried[Result](url: str, action: Callable[[], Result], progress: Callable[[], int] = lambda: 0) -> Result:
    """An attempt that got further than any before it does not count."""
    failures = furthest = 0
    while True:
        try:
            return action()
        except (_Busy, requests.RequestException, urllib3.exceptions.HTTPError) as error:
            if progress() > furthest:
                furthest = progress()
                failures = 0
            failures += 1
            pause = max(FIRST_PAUSE * 2 ** (failures - 1), getattr(error, "pause", 0))
            if failures >= ATTEMPTS or pause > _LONGEST_PAUSE:
                cause = error if isinstance(error, _Busy) else type(error).__name__
                raise DatasetError(f"{public_name(url)} could not be downloaded ({cause}). Try again later.") from None
            time.sleep(pause)


def read_bytes(url: str) -> bytes:
    def whole() -> bytes:
        with _get(url) as response:
            return response.raw.read(decode_content=_may_be_decoded(url))

    return _retried(url, whole)


def read_text(url: str) -> str:
    return read_bytes(url).decode(errors="replace")


def _may_be_decoded(url: str) -> bool:
    """Some servers label a .gz file as gzip-encoded, and it must stay as its name says."""
    return not file_name(url).endswith("gz")


def download(url: str, sha256: str | None, on_progress: OnProgress) -> Path:
    """The cached copy, checked against `sha256` or else against the checksum that it had on arrival."""
    folder = make_in_cache(cache_folder() / "downloads" / hashing.sha256(url)[:24])
    target = folder / file_name(url)
    partial = folder / ".partial"
    checksum = folder / ".sha256"
    with FileLock(folder / ".lock"):
        if target.exists() and checksum.exists() and not _is_web_page(target):
            expected = sha256.lower() if sha256 else checksum.read_text()
            if hashing.file_sha256(target) == expected:
                return target
        partial.touch()
        _retried(url, lambda: _continue(url, partial, on_progress), lambda: partial.stat().st_size)
        if _is_web_page(partial):
            partial.unlink()
            raise WebPage(
                f"{public_name(url)} sent a web page in place of the file. "
                "Give the file's direct address, try again later, or give a local file."
            )
        found = hashing.file_sha256(partial)
        if sha256 and found != sha256.lower():
            partial.unlink()
            raise DatasetError(f"{public_name(url)} has the SHA-256 {found}, not {sha256}: it has changed.")
        checksum.write_text(found)
        return partial.replace(target)


def _is_web_page(file: Path) -> bool:
    with file.open("rb") as content:
        return _WEB_PAGE.match(content.read(1024)) is not None


def _continue(url: str, partial: Path, on_progress: OnProgress) -> None:
    version_file = partial.with_name(".version")
    version = json.loads(version_file.read_text() or "null") if version_file.exists() else None
    have = partial.stat().st_size
    # If-Range makes the server send the whole file if it has changed in the meantime.
    headers = {"Range": f"bytes={have}-", "If-Range": version} if have and version else {}
    with _get(url, **headers) as response:
        resumed = response.status_code == 206 and response.headers.get("Content-Range", "").startswith(f"bytes {have}-")
        if response.status_code != 200 and not resumed:
            partial.write_bytes(b"")
            raise _Busy(response)
        if not resumed:
            have = 0
        length = int(response.headers.get("Content-Length") or 0)
        if length > shutil.disk_usage(partial).free:
            raise DatasetError(
                f"{file_name(url)} needs {length / 2**30:.1f} GB in {cache_folder()}. "
                "Set XDG_CACHE_HOME to a larger disk."
            )
        total = have + length if length else None
        with partial.open("ab" if resumed else "wb") as file:
            version_file.write_text(json.dumps(_version(response)))
            for chunk in response.raw.stream(2**16, decode_content=_may_be_decoded(url)):
                have += file.write(chunk)
                on_progress(file_name(url), have, total)


def _version(response: requests.Response) -> str | None:
    """What If-Range accepts: a strong ETag, or else the date."""
    tag = response.headers.get("ETag")
    return tag if tag and not tag.startswith("W/") else response.headers.get("Last-Modified")
