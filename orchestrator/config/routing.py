"""Handing each ``--set`` value to the methods and stages that have a setting of that name."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from scsweep.errors import UsageError, require_known, unknown
from scsweep.util.validation import validating


class SettingsRouter:
    """``name`` reaches every owner that has it; ``owner.name`` reaches one, and wins. An owner is a method or stage."""

    def __init__(self, given: Mapping[str, Any] | None) -> None:
        self._given = given or {}
        self._known: set[str] = set()

    def take(self, owner: str, names: Sequence[str]) -> dict[str, Any]:
        return self._take("", names) | self.take_addressed(owner, names)

    def take_addressed(self, owner: str, names: Sequence[str]) -> dict[str, Any]:
        """Only the values that were given as ``owner.name``."""
        return self._take(f"{owner}.", names)

    def _take(self, prefix: str, names: Sequence[str]) -> dict[str, Any]:
        self._known.update(prefix + name for name in names)
        return {name: self._given[prefix + name] for name in names if prefix + name in self._given}

    def stage[Model: BaseModel](
        self, owner: str, model: type[Model], defaults: Mapping[str, Any] | None = None
    ) -> Model:
        return checked_settings(model, {**(defaults or {}), **self.take(owner, list(model.model_fields))})

    def refuse_unused(self, what: str = "setting") -> None:
        unused = sorted(self._given.keys() - self._known)
        if not unused:
            return
        key = unused[0]
        owner, _, name = key.rpartition(".")
        if name == "seed":
            raise UsageError("The seed is not a setting. Use --seeds.")
        if isinstance(self._given[key], Mapping):
            raise UsageError(f"Unknown setting '{key}'. Write one method's settings as {key}.NAME: VALUE.")
        if owner:
            owners = {_owner(known) for known in self._known} - {""}
            require_known("method or stage", [owner], owners, f"Setting '{key}': ")
        raise UsageError(unknown(what, key, (known for known in self._known if _owner(known) == owner)))


def _owner(key: str) -> str:
    return key.rpartition(".")[0]


def checked_settings[Model: BaseModel](model: type[Model], values: Mapping[str, Any]) -> Model:
    with validating("Setting "):
        return model.model_validate(values)
