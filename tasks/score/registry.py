"""The suites that a sweep can name: the built-in ones, and those that other code registers or installs."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points

from scsweep.errors import UsageError, require_known

from .declaration import Metric, Suite
from .suites.geometry import GEOMETRY
from .suites.held_out import HELD_OUT
from .suites.labels import LABELS
from .suites.paper import PAPER
from .suites.scib import SCIB
from .suites.score import SCORE
from .suites.stability import STABILITY

ENTRY_POINT_GROUP = "scsweep.suites"
BUILTIN_SUITES = (SCORE, LABELS, HELD_OUT, PAPER, GEOMETRY, STABILITY, SCIB)
_registered = {suite.name: suite for suite in BUILTIN_SUITES}


def register_suite(suite: Suite) -> None:
    """Let sweeps of this process name `suite`. Registering a name again replaces that suite.

    Examples
    --------
    >>> def spread(inputs, settings):
    ...     return scsweep.SuiteResult({"spread": inputs.embedding.std()})
    >>> metric = scsweep.Metric("spread", None, "Standard deviation of all coordinates")
    >>> scsweep.register_suite(scsweep.Suite("spread", 1, (metric,), spread))
    >>> scsweep.score(z, suites=["spread"])
    """
    if any(suite.name == builtin.name for builtin in BUILTIN_SUITES):
        raise UsageError(f"'{suite.name}' is a built-in suite. Give yours another name.")
    owners = {metric.name: other.name for other in _registered.values() for metric in other.metrics}
    for metric in suite.metrics:
        if owners.get(metric.name, suite.name) != suite.name:
            raise UsageError(
                f"The suites '{suite.name}' and '{owners[metric.name]}' both have a metric '{metric.name}'. Rename one."
            )
    _registered[suite.name] = suite


@cache
def _register_installed() -> None:
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            suite = entry.load()
        except Exception as error:
            raise UsageError(f"The suite '{entry.name}' ({entry.value}) failed to load: {error!r}") from error
        register_suite(suite)


def all_suites() -> dict[str, Suite]:
    _register_installed()
    return dict(_registered)


def find_suites(names: str | Iterable[str] | None) -> list[Suite]:
    """The named suites, or the default ones, in the registry's order."""
    suites = all_suites()
    wanted = [names] if isinstance(names, str) else list(names or ())
    if not wanted:
        return [suite for suite in suites.values() if suite.by_default]
    require_known("suite", wanted, suites)
    wanted += [other for name in wanted for other in suites[name].brings]
    return [suite for suite in suites.values() if suite.name in wanted]


def builtin_metrics() -> dict[str, Metric]:
    return {metric.name: metric for suite in BUILTIN_SUITES for metric in suite.metrics}
