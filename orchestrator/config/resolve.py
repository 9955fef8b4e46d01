"""From what a sweep names to its methods, each with all its settings, and the settings of the other stages."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from scsweep.errors import NotAtHand, UsageError, require_known
from scsweep.methods.arguments import resolve_settings
from scsweep.methods.contract import CONTROL, Method
from scsweep.methods.program import Program
from scsweep.methods.registry import found
from scsweep.methods.shipping.bundle import PackedMethod, pack
from scsweep.tasks.embed.external.program_bundle import pack_program
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.score.declaration import Suite
from scsweep.tasks.score.registry import find_suites
from scsweep.tasks.score.settings import Scoring
from scsweep.util.hashing import sha256
from scsweep.util.urls import without_secrets

from .presets import DEFAULT_METHODS, DEFAULT_SEED, PRESETS, Preset, is_preset, members
from .resources import ResourceSettings
from .routing import SettingsRouter, checked_settings
from .sweep_file import MethodEntry, Sweep

MAX_COMBINATIONS = 1000
_RESOURCES = list(ResourceSettings.model_fields)
ResourcesBySize = Callable[[int, int], ResourceSettings]
"""From a file's numbers of cells and features."""


@dataclass(frozen=True)
class Configuration:
    methods: dict[str, PackedMethod]
    """By the name that results show."""
    only_on: dict[str, str | None]
    """The one modality, if any, to which the preset keeps each method."""
    method_resources: dict[str, ResourcesBySize]
    stage_resources: dict[str, ResourceSettings]
    recipe: Recipe
    suites: dict[str, Suite]
    scoring: Scoring
    seeds: list[int]
    preset: Preset | None
    left_out: dict[str, str]
    """The preset's methods that this machine cannot run, each with the reason."""


def configure(sweep: Sweep) -> Configuration:
    preset = _chosen_preset(sweep)
    defaults = preset.settings if preset else sweep.defaults
    settings = SettingsRouter(_with_gene_list_located(sweep))
    grid = SettingsRouter(sweep.grid)
    methods: dict[str, PackedMethod] = {}
    only_on: dict[str, str | None] = {}
    method_resources: dict[str, ResourcesBySize] = {}
    left_out: dict[str, str] = {}
    for entry in _method_entries(sweep, preset):
        for wanted, modality in members(entry.method):
            with found(wanted) as declared:
                method = preset.version_of(declared) if preset else declared
                resources = _resources_by_size(method, entry, settings)
                try:
                    points = list(_grid_points(method, entry, defaults, settings, grid, sweep.locate))
                except NotAtHand as error:
                    if not is_preset(entry.method):
                        raise
                    left_out[method.name] = str(error)
                    continue
                for name, packed in points:
                    if methods.setdefault(name, packed).identity != packed.identity:
                        raise UsageError(f"Two different methods are named '{name}'. Give one another name.")
                    method_resources[name] = resources
                    # Named anywhere without the preset's limit, a method runs wherever it applies.
                    only_on[name] = modality if only_on.get(name, modality) == modality else None
    configuration = Configuration(
        methods=methods,
        only_on=only_on,
        method_resources=method_resources,
        stage_resources={
            stage: checked_settings(ResourceSettings, settings.take_addressed(stage, ["memory_gb", "time_limit"]))
            for stage in ("prepare", "score")
        },
        recipe=settings.stage("prepare", Recipe, defaults.get("prepare")),
        suites={suite.name: suite for suite in find_suites(sweep.suites)},
        scoring=settings.stage("score", Scoring, defaults.get("score")),
        seeds=list(dict.fromkeys(sweep.seeds or [preset.seed if preset else DEFAULT_SEED])),
        preset=preset,
        left_out={name: reason for name, reason in left_out.items() if name not in methods},
    )
    settings.refuse_unused()
    grid.refuse_unused("setting of a method in grid")
    return configuration


def _with_gene_list_located(sweep: Sweep) -> dict[str, Any]:
    return {
        name: sweep.locate(value)
        if name.removeprefix("prepare.") == "selected_genes" and isinstance(value, str)
        else value
        for name, value in sweep.settings.items()
    }


def _chosen_preset(sweep: Sweep) -> Preset | None:
    """Naming a preset among the methods, as in ``paper,mine``, also selects it."""
    if sweep.preset:
        require_known("preset", [sweep.preset.lower()], PRESETS)
        return PRESETS[sweep.preset.lower()]
    names = [entry.method for entry in sweep.methods or ()]
    return next((PRESETS[name.lower()] for name in names if is_preset(name)), None)


def _method_entries(sweep: Sweep, preset: Preset | None) -> list[MethodEntry]:
    default_names = [preset.name] if preset else DEFAULT_METHODS
    entries = sweep.methods or [MethodEntry(method=name) for name in default_names]
    return [*entries, MethodEntry(method="controls")] if sweep.controls else entries


def _resources_by_size(method: Method, entry: MethodEntry, settings: SettingsRouter) -> ResourcesBySize:
    # A resource that is set for all methods reaches no control, and a GPU share reaches only GPU methods.
    shared = [name for name in _RESOURCES if method.family != CONTROL and (method.gpu or name != "gpu_share")]
    given = settings.take(method.name, shared)
    given |= settings.take_addressed(method.name, _RESOURCES)
    given |= {name: entry.settings[name] for name in _RESOURCES if name in entry.settings}
    given |= settings.take_addressed(entry.name or method.name, _RESOURCES)

    @cache
    def for_size(cells: int, features: int) -> ResourceSettings:
        declared = method.resources(cells, features) if callable(method.resources) else method.resources
        require_known("resource", declared, _RESOURCES, f"Method '{method.name}': ")
        return checked_settings(ResourceSettings, {**declared, **given})

    for_size(1000, 1000)  # A bad value is reported before any work.
    return for_size


def _grid_points(
    method: Method,
    entry: MethodEntry,
    defaults: Mapping[str, dict[str, Any]],
    settings: SettingsRouter,
    grid: SettingsRouter,
    locate: Callable[[str], Path],
) -> Iterator[tuple[str, PackedMethod]]:
    """The method at each point of its grid, under a name such as ``ccvgae(dropout=0;w_kl=0.1)``."""
    parameters = list(method.parameters)
    shown_name = entry.name or method.name
    in_entry = [*(name for name in entry.settings if name not in _RESOURCES), *entry.grid]
    require_known("setting", in_entry, parameters, f"Method '{method.name}': ")

    # Each line outranks those above it.
    given = {name: value for name, value in defaults.get(method.name, {}).items() if name in parameters}
    given |= settings.take(method.name, parameters)
    given |= entry.settings
    given |= settings.take_addressed(shown_name, parameters)

    axes = {name: values for name, values in grid.take(method.name, parameters).items() if name not in entry.settings}
    axes |= entry.grid
    size = math.prod(map(len, axes.values()))
    if size > MAX_COMBINATIONS:
        raise UsageError(f"The grid of '{shown_name}' has {size} combinations; the limit is {MAX_COMBINATIONS}.")
    for values in product(*axes.values()):
        stated = given | dict(zip(axes, values, strict=True))
        resolved = resolve_settings(method, stated)
        is_program = isinstance(method.function, Program)
        packed = pack_program(method, resolved, locate) if is_program else pack(method, resolved, stated)
        point = ";".join(f"{name}={_shown_value(packed.settings[name])}" for name in sorted(axes))
        yield f"{shown_name}({point})" if point else shown_name, packed


def _shown_value(value: Any) -> str:
    """URLs that differ only in their secret parts still get different names."""
    text = str(value).removesuffix(".0")
    public = without_secrets(text)
    return text if public == text else f"{public}~{sha256(text)[:6]}"
