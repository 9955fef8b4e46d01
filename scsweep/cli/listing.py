"""`scsweep list`: tables drawn from the declarations. The docs hold the same tables."""

from collections.abc import Callable, Sequence
from typing import Any

from scsweep.errors import UsageError
from scsweep.methods.contract import Method
from scsweep.methods.groups import BUILTIN, GROUPS
from scsweep.methods.registry import found, installed_names, named
from scsweep.orchestrator.config.presets import PRESETS
from scsweep.orchestrator.config.resources import ResourceSettings
from scsweep.tasks.prepare.recipe import Recipe
from scsweep.tasks.score.registry import all_suites
from scsweep.tasks.score.settings import Scoring
from scsweep.util.console import plain_console

from .render.tables import print_table

Table = tuple[Sequence[str], list[Sequence[Any]]]


def _methods() -> Table:
    methods = list(BUILTIN.values())
    for name in installed_names():
        try:
            methods.append(named(name))
        except UsageError as error:
            plain_console(stderr=True).print(str(error))
    return _describe(methods)


def _describe(methods: Sequence[Method]) -> Table:
    header = ["method", "family", "input", "modalities", "description", "citation"]
    return header, [
        [m.name, m.family, m.input, ", ".join(sorted(m.modalities)), m.description, m.citation] for m in methods
    ]


def _groups() -> Table:
    groups: list[Sequence[Any]] = [[name, ", ".join(m.name for m in methods)] for name, methods in GROUPS.items()]
    return ["group", "methods"], groups + [[f"{name} (preset)", p.description] for name, p in PRESETS.items()]


def _metrics() -> Table:
    rows: list[Sequence[Any]] = [
        [m.name, s.name, m.better or "-", m.description] for s in all_suites().values() for m in s.metrics
    ]
    return ["metric", "suite", "better", "description"], rows


def _settings() -> Table:
    owners: dict[tuple[str, Any], list[str]] = {}
    for method in BUILTIN.values():
        for name, parameter in method.parameters.items():
            owners.setdefault((name, parameter.default), []).append(method.name)
    rows: list[Sequence[Any]] = [[*setting, _abridged(names)] for setting, names in owners.items()]
    for stage, model in (("prepare", Recipe), ("score", Scoring), ("resources", ResourceSettings)):
        rows += [[name, field.default, f"{stage}: {field.description}"] for name, field in model.model_fields.items()]
    return ["setting", "default", "of"], rows


def _abridged(names: list[str]) -> str:
    """The ccvgae-* methods as one entry, where it is nearly all of them."""
    variants = [name for name in BUILTIN if name.startswith("ccvgae-")]
    missing = [name for name in variants if name not in names]
    if len(missing) > len(variants) / 2:
        return ", ".join(names)
    family = "ccvgae-*" + (f" (not {', '.join(missing)})" if missing else "")
    return ", ".join([*(name for name in names if name not in variants), family])


TOPICS: dict[str, Callable[[], Table]] = {
    "methods": _methods,
    "groups": _groups,
    "metrics": _metrics,
    "settings": _settings,
}


def as_markdown(table: Table) -> str:
    header, rows = table
    lines = [header, ["---"] * len(header), *([f"`{row[0]}`", *row[1:]] for row in rows)]
    return "".join("| " + " | ".join(str(cell).replace("*", r"\*") for cell in line) + " |\n" for line in lines)


def show_listing(topic: str | None, *, markdown: bool) -> None:
    if topic is None or topic in TOPICS:
        tables = {name.capitalize(): build() for name, build in TOPICS.items() if topic in (None, name)}
    else:
        with found(topic) as method:
            defaults: list[Sequence[Any]] = [
                [name, "required" if p.default is p.empty else p.default] for name, p in method.parameters.items()
            ]
            tables = {"Method": _describe([method]), "Settings": (["setting", "default"], defaults)}
    for title, (header, rows) in tables.items():
        if markdown:
            print(as_markdown((header, rows)))
        else:
            print_table(title, header, rows, text=range(len(header)))
