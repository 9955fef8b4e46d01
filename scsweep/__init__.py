"""Benchmark single-cell embedding methods over many datasets, with paired statistics."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .version import __version__  # noqa: F401

# A checkout keeps the sub-packages beside this folder; a wheel has them inside it.
if not (Path(__file__).parent / "tasks").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

if TYPE_CHECKING:
    from .analysis.report.figures.scib_table import plot_scib_table
    from .analysis.results import Results
    from .analysis.scib_table import scib_table
    from .api import choose, load, run, score
    from .errors import NotApplicable, UsageError
    from .methods.contract import Data, method
    from .methods.program import Published, program
    from .tasks.score.declaration import Metric, Suite
    from .tasks.score.inputs import SuiteResult
    from .tasks.score.registry import register_suite

__all__ = [
    "Data",
    "Metric",
    "NotApplicable",
    "Published",
    "Results",
    "Suite",
    "SuiteResult",
    "UsageError",
    "choose",
    "load",
    "method",
    "plot_scib_table",
    "program",
    "register_suite",
    "run",
    "scib_table",
    "score",
]

_HOMES = {
    "Data": ".methods.contract",
    "Metric": ".tasks.score.declaration",
    "NotApplicable": ".errors",
    "Published": ".methods.program",
    "Results": ".analysis.results",
    "Suite": ".tasks.score.declaration",
    "SuiteResult": ".tasks.score.inputs",
    "UsageError": ".errors",
    "choose": ".api",
    "load": ".api",
    "method": ".methods.contract",
    "plot_scib_table": ".analysis.report.figures.scib_table",
    "program": ".methods.program",
    "register_suite": ".tasks.score.registry",
    "run": ".api",
    "scib_table": ".analysis.scib_table",
    "score": ".api",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `scsweep --help` answers at once.
    if name not in _HOMES:
        raise AttributeError(f"module 'scsweep' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
