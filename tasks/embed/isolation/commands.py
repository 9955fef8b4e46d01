"""Turning a fork server's child into another program. It imports nothing heavy, so that it starts at once."""

import os
import signal


def become(command: list[str], folder: str, variables: dict[str, str]) -> int | None:
    """It returns only if the command cannot be started, and gives the error's number."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.chdir(folder)
        os.execvpe(command[0], command, variables)
    except OSError as error:
        return error.errno
