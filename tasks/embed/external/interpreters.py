"""Finding a Python of a given version on this node."""

import os
import shutil
import subprocess
import sys
from functools import cache

OWN_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
# A version manager's shim may lead nowhere, and Debian's Python comes without the means to make a venv.
_PROBE = "import ensurepip, sys, venv; print('%d.%d' % sys.version_info[:2], sys.executable)"
_PROBE_SECONDS = 60


def find_python(version: str) -> str | None:
    """scsweep's own interpreter if it has that version, or else the first on the PATH that can make a venv."""
    if version == OWN_PYTHON:
        return sys.executable
    candidates = (shutil.which(f"python{version}", path=folder) for folder in os.get_exec_path())
    working = (_executable_behind(candidate, version) for candidate in candidates if candidate)
    return next(filter(None, working), None)


@cache
def _executable_behind(command: str, version: str) -> str | None:
    try:
        probe = subprocess.run([command, "-I", "-c", _PROBE], capture_output=True, text=True, timeout=_PROBE_SECONDS)
    except OSError, subprocess.TimeoutExpired:
        return None
    found, _, executable = probe.stdout.strip().partition(" ")
    return executable if found == version else None
