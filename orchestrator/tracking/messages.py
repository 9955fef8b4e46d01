"""What the driver and the sync process tell each other."""

import json
from typing import TextIO

from scsweep.util.urls import without_secrets

FINISH = "finish"
"""The driver's last line. Each line before it is the index of a run that has ended."""
URI_VARIABLE = "SCSWEEP_TRACKING_URI"
WITHDRAW_ONLY = "--withdraw-only"


class Reporter:
    """Writes a line of JSON for each message to the driver."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def progress(self, doing: str, done: int, total: int) -> None:
        self._send({"progress": f"{doing}: {done:,} of {total:,} runs"})

    def notice(self, text: str) -> None:
        self._send({"notice": text})

    def problem(self, text: str) -> None:
        self._send({"problem": text})

    def _send(self, message: dict[str, str]) -> None:
        print(json.dumps(without_secrets(message)), file=self._stream, flush=True)
