"""Handing each setting to the methods and stages that have it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from scsweep.errors import UsageError, unknown
from scsweep.methods.arguments import resolve_settings
from scsweep.methods.contract import CONTROL, Method
from scsweep.methods.program import Program
from scsweep.methods.registry import check_installed, found
from scsweep.methods.shipping.bundle import PackedMethod, pack
from scsweep.orchestrator.planning.resources import ResourceSettings
from scsweep.tasks.embed.external.program_bundle import pack_program
from scsweep.tasks.prepare.recipe import Recipe, Scoring

from .presets import DEFAULT_METHODS, DEFAULT_SEED, PRESETS, Preset, members
from .sweep_file import MethodEntry, Sweep

MAX_COMBINATIONS = 1000
_Stage = TypeVar("_Stage", bound=BaseModel)


@dataclass(frozen=True)
class Configuration:
    methods: dict[str, PackedMethod]
    """By the name that results show."""
    only_on: dict[str, str | None]
    """The one modality, if any, to which the preset keeps each method."""
    wishes: dict[str, Callable[[int, int], ResourceSettings]]
    """By method, from a file's numbers of cells and features."""
    stage_wishes: dict[str, ResourceSettings]
    recipe: Recipe
    scoring: Scoring
    seeds: list[int]
    group_studies: bool
    """Both presets count every dataset as independent, as their publications do."""


class Settings:
    """``name`` reaches every owner that has it; ``owner.name`` reaches one, and wins."""

    def __init__(self, given: Mapping[str, Any] | None) -> None:
        self._given = given or {}
        self._known: set[str] = set()

    def take(self, owner: str, names: Sequence[str], *, shared: bool = True) -> dict[str, Any]:
        keys = [(name, name) for name in names if shared] + [(name, f"{owner}.{name}") for name in names]
        self._known.update(key for _, key in keys)
        return {name: self._given[key] for name, key in keys if key in self._given}

    def stage(self, owner: str, model: type[_Stage], defaults: Mapping[str, Any] | None = None) -> _Stage:
        return _checked(model, {**(defaults or {}), **self.take(owner, list(model.model_fields))})

    def refuse_unused(self, what: str = "setting") -> None:
        for key in sorted(self._given.keys() - self._known):
            owner, _, name = key.rpartition(".")
            if name == "seed":
                raise UsageError("The seed is not a setting. Use --seeds.")
            if isinstance(self._given[key], Mapping):
                raise UsageError(f"Unknown setting '{key}'. Write one method's settings as {key}.NAME: VALUE.")
            owners = {known.rpartition(".")[0] for known in self._known}
            if owner not in owners:
                raise UsageError(f"Setting '{key}': {unknown('method or stage', owner, owners - {''})}")
            raise UsageError(unknown(what, key, (k for k in self._known if k.rpartition(".")[0] == owner)))


def _checked(model: type[_Stage], values: Mapping[str, Any]) -> _Stage:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"Setting {first['loc'][0]} = {first['input']!r}: {first['msg']}.") from None


def configure(sweep: Sweep) -> Configuration:
    entries, preset = _with_preset(sweep)
    defaults = preset.settings if preset else {}
    settings, grid = Settings(sweep.settings), Settings(sweep.grid)
    methods: dict[str, PackedMethod] = {}
    only_on: dict[str, str | None] = {}
    wishes: dict[str, Callable[[int, int], ResourceSettings]] = {}
    for entry in [*entries, *[MethodEntry(method="controls")] * sweep.controls]:
        for wanted, modality in members(entry.method):
            with found(wanted) as declared:
                method = preset.version_of(declared) if preset else declared
                check_installed(method)
                for label, packed in _combinations(method, entry, defaults, settings, grid, sweep.locate):
                    if methods.setdefault(label, packed).identity != packed.identity:
                        raise UsageError(f"Two different methods are named '{label}'. Give one another name.")
                    wishes[label] = _wishes(method, entry, settings)
                    # Named anywhere without the preset's limit, a method runs wherever it applies.
                    only_on[label] = modality if only_on.get(label, modality) == modality else None
    recipe = settings.stage("prepare", Recipe, defaults.get("prepare"))
    scoring = settings.stage("score", Scoring, defaults.get("score"))
    stage_wishes = {
        stage: _checked(ResourceSettings, settings.take(stage, ["memory_gb", "time_limit"], shared=False))
        for stage in ("prepare", "score")
    }
    seeds = list(dict.fromkeys(sweep.seeds or [preset.seed if preset else DEFAULT_SEED]))
    settings.refuse_unused()
    grid.refuse_unused("setting of a method in grid")
    return Configuration(methods, only_on, wishes, stage_wishes, recipe, scoring, seeds, group_studies=preset is None)


def _with_preset(sweep: Sweep) -> tuple[list[MethodEntry], Preset | None]:
    """Naming a preset among the methods, as in ``paper,mine``, also selects it."""
    named = [e.method.lower() for e in sweep.methods or () if isinstance(e.method, str) and e.method.lower() in PRESETS]
    name = sweep.preset.lower() if sweep.preset else next(iter(named), None)
    if name is not None and name not in PRESETS:
        raise UsageError(unknown("preset", name, PRESETS))
    entries = sweep.methods or [MethodEntry(method=wanted) for wanted in ([name] if name else DEFAULT_METHODS)]
    return entries, PRESETS[name] if name else None


def _wishes(method: Method, entry: MethodEntry, settings: Settings) -> Callable[[int, int], ResourceSettings]:
    """Resources are set like settings, but change no result and so enter no key."""
    names = list(ResourceSettings.model_fields)
    shared = [] if method.family == CONTROL else [name for name in names if method.gpu or name != "gpu_share"]
    given = settings.take(method.name, shared) | settings.take(method.name, names, shared=False)
    given |= {name: entry.settings[name] for name in names if name in entry.settings}
    given |= settings.take(entry.name or method.name, names, shared=False)

    @cache
    def for_size(cells: int, features: int) -> ResourceSettings:
        declared = method.resources(cells, features) if callable(method.resources) else method.resources
        for name in declared.keys() - set(names):
            raise UsageError(f"Method '{method.name}': {unknown('resource', name, names)}")
        return _checked(ResourceSettings, {**declared, **given})

    for_size(1000, 1000)  # A bad value is reported before any work.
    return for_size


def _combinations(
    method: Method,
    entry: MethodEntry,
    defaults: Mapping[str, dict[str, Any]],
    settings: Settings,
    grid: Settings,
    locate: Callable[[str], Path],
) -> Iterator[tuple[str, PackedMethod]]:
    """The method at each point of its grid, under a name such as ``ccvgae(dropout=0;w_kl=0.1)``."""
    names, label = list(method.parameters), entry.name or method.name
    for name in ((entry.settings.keys() - ResourceSettings.model_fields.keys()) | entry.grid.keys()) - set(names):
        raise UsageError(f"Method '{method.name}': {unknown('setting', name, names)}")
    given = {name: value for name, value in defaults.get(method.name, {}).items() if name in names}
    given |= settings.take(method.name, names)
    given |= entry.settings | settings.take(label, names, shared=False)
    axes = {name: values for name, values in grid.take(method.name, names).items() if name not in entry.settings}
    axes |= entry.grid
    if (size := math.prod(map(len, axes.values()))) > MAX_COMBINATIONS:
        raise UsageError(f"The grid of '{label}' has {size} combinations; the limit is {MAX_COMBINATIONS}.")
    for values in product(*axes.values()):
        resolved = resolve_settings(method, given | dict(zip(axes, values, strict=True)))
        is_program = isinstance(method.function, Program)
        packed = pack_program(method, resolved, locate) if is_program else pack(method, resolved)
        point = ";".join(f"{name}={packed.settings[name]}".removesuffix(".0") for name in sorted(axes))
        yield f"{label}({point})" if point else label, packed
