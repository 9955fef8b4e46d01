"""What produced a result: the code, the libraries and the processor."""

import importlib.metadata
import platform
from functools import cache
from pathlib import Path
from typing import Any

from scsweep import cohort, methods, orchestrator, tasks, util
from scsweep.util.hashing import digest
from scsweep.version import __version__

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "torch", "torch-geometric", "openTSNE", "leidenalg", "igraph")


@cache
def code_digest() -> str:
    """Of the code that workers run, so that none stores another version's results under the driver's keys."""
    folders = [Path(package.__path__[0]) for package in (cohort, methods, orchestrator, tasks, util)]
    files = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    return digest([path.read_text(encoding="utf-8") for path in files])[:12]


@cache
def provenance() -> dict[str, Any]:
    return {
        "scsweep_version": f"{__version__}+{code_digest()}",
        "python": platform.python_version(),
        "libraries": {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "cpu": _cpu_model(),
        "device": "cpu",
    }


def _cpu_model() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return models[0] if models else platform.machine()
