"""Calling a function in a new child of a fork server."""

import json
import pickle
import select
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from shutil import rmtree
from typing import Any, NamedTuple, Self

from .process_tree import kill_group
from .server import Ending

_START = "import json, sys; sys.path[:] = json.loads(sys.argv[1])['path']; import {0}; {0}.main()"
_SERVER_LOST = Ending(-signal.SIGKILL, overdue=False, output="", peak_memory_mb=0, seconds=0)


class Called(NamedTuple):
    result: Any
    """None if the child ended before it gave one."""
    pid: int | None
    ending: Ending


class ForkServer:
    def __init__(self, warm_up: Sequence[Sequence[str]] = (), scratch_in: Path | None = None) -> None:
        """Each step of `warm_up` is ``module:function`` and its arguments. One that spoils forking is left out."""
        self.scratch = Path(tempfile.mkdtemp(prefix="scsweep-", dir=scratch_in))
        """A folder that is removed when the server or this process ends."""
        self._control, theirs = socket.socketpair()
        with theirs:
            options = {"path": sys.path, "socket": theirs.fileno(), "scratch": str(self.scratch), "warm_up": warm_up}
            command = [sys.executable, "-u", "-P", "-c", _START.format(Ending.__module__), json.dumps(options)]
            subprocess.run(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], check=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._control.close()
        rmtree(self.scratch, ignore_errors=True)

    @property
    def is_alive(self) -> bool:
        """Between calls, its socket has nothing to read unless it has closed."""
        return self._control.fileno() >= 0 and not select.select([self._control], [], [], 0)[0]

    def call(self, function: Callable[..., Any], *arguments: Any, time_limit: float) -> Called:
        """When this returns, the child and all that it started have ended."""
        pid = None
        result = None
        ours, theirs = socket.socketpair()
        try:
            # A child that dies shows as a broken socket or half a pickle. Its ending says why.
            with suppress(ConnectionError, EOFError, pickle.UnpicklingError), ours, ours.makefile("rwb") as stream:
                with theirs:
                    socket.send_fds(self._control, [str(time_limit).encode()], [theirs.fileno()])
                pid = pickle.load(stream)
                # With this protocol, arrays go from their own memory to the socket, without a copy.
                pickle.dump((function, arguments), stream, protocol=5)
                stream.flush()
                ready, _, _ = select.select([ours, self._control], [], [])
                if ours in ready:
                    result = pickle.load(stream)
            return Called(result, pid, self._ending(pid))
        except BaseException:
            self.close()
            raise

    def _ending(self, child: int | None) -> Ending:
        try:
            with self._control.makefile("rb") as stream:
                return Ending(*pickle.load(stream))
        except ConnectionError, EOFError:
            if child:
                kill_group(child)
            return _SERVER_LOST
