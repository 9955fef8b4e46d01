"""Keeping the start and the end of what a process prints."""

import re

KEPT_BYTES = 2**16


class BoundedOutput:
    def __init__(self, limit: int = KEPT_BYTES) -> None:
        self._head_limit = limit // 4
        self._tail_limit = limit - self._head_limit
        self._head = b""
        self._tail = b""
        self._n_bytes = 0

    def add(self, chunk: bytes) -> None:
        self._n_bytes += len(chunk)
        room = self._head_limit - len(self._head)
        self._head += chunk[:room]
        self._tail = (self._tail + chunk[room:])[-self._tail_limit :]

    def text(self) -> str:
        n_left_out = self._n_bytes - len(self._head) - len(self._tail)
        gap = f"\n[{n_left_out:,} bytes left out]\n".encode() if n_left_out else b""
        text = (self._head + gap + self._tail).decode(errors="replace")
        # Of a progress bar, only its last state.
        return re.sub(r"(?m)^.*\r(?!\n|\Z)", "", text)


def shortened(text: str, limit: int) -> str:
    output = BoundedOutput(limit)
    output.add(text.encode(errors="replace"))
    return output.text()
