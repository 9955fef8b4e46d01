"""Every exception that scsweep raises on purpose, and the wording of their common messages."""

import difflib
from collections.abc import Iterable

_MOST_CHOICES_SHOWN = 30


class ScsweepError(Exception):
    """The base of all the others."""


class UsageError(ScsweepError, ValueError):
    """Something that the user must correct. The message names the item, the cause and the fix."""


class DatasetError(UsageError):
    """One dataset cannot be used; the others can."""


class NotAtHand(UsageError):
    """A program's weights have not been fetched, or its environment cannot be built on this machine."""


class EmbeddingError(UsageError):
    """An array is not a usable embedding."""


class StorageError(ScsweepError, OSError):
    """The output cannot be written to, as when its disk is full."""


class UnstorableResult(ScsweepError):
    """One result cannot be stored, though others may be."""


class ProgramError(ScsweepError):
    """A method's command, or the building of its environment, failed."""

    def __init__(
        self, reason: str, log: str = "", *, overdue: bool = False, killed: bool = False, unmeasured: bool = False
    ) -> None:
        """`unmeasured` marks a failure that says nothing about the method, such as a failed installation."""
        super().__init__(reason)
        self.log = log
        self.overdue = overdue
        self.killed = killed
        self.unmeasured = unmeasured


class NotApplicable(ScsweepError):
    """Raised by a method that does not apply to a dataset. The run is skipped, with this reason."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`, with the nearest one that is."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    if len(choices) > _MOST_CHOICES_SHOWN:
        return f"Unknown {what} '{name}'.{hint} See `scsweep list`."
    return f"Unknown {what} '{name}'.{hint} Choose from: {', '.join(choices) or 'none'}."


def require_known(what: str, names: Iterable[str], known: Iterable[str], where: str = "") -> None:
    """Raise `UsageError` for the first of `names` that is not among `known`. `where` starts the message."""
    choices = list(known)
    for name in names:
        if name not in choices:
            raise UsageError(where + unknown(what, name, choices))
