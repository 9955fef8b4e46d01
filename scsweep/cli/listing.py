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
    presets: list[Sequence[Any]] = [[f"{name} (preset)", preset.description] for name, preset in PRESETS.items()]
    return ["group", "methods"], groups + presets


def _metrics() -> Table:
    rows: list[Sequence[Any]] = [
        [metric.name, suite.name, metric.better or "-", metric.description]
        for suite in all_suites().values()
        for metric in suite.metrics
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
    """The names joined, with "ccvgae-*" for the variants of ccvgae if at least half of them are among the names."""
    variants = [name for name in BUILTIN if name.startswith("ccvgae-")]
    missing = [name for name in variants if name not in names]
    if len(missing) > len(variants) / 2:
        return ", ".join(names)
    others = [name for name in names if name not in variants]
    wildcard = f"ccvgae-* (not {', '.join(missing)})" if missing else "ccvgae-*"
    return ", ".join([*others, wildcard])


TOPICS: dict[str, Callable[[], Table]] = {
    "methods": _methods,
    "groups": _groups,
    "metrics": _metrics,
    "settings": _settings,
}


def as_markdown(table: Table) -> str:
    header, rows = table
    lines = [header, ["---"] * len(header)]
    lines += [[f"`{name}`", *rest] for name, *rest in rows]
    return "".join(map(_markdown_line, lines))


def _markdown_line(values: Sequence[Any]) -> str:
    escaped = [str(value).replace("*", r"\*") for value in values]
    return f"| {' | '.join(escaped)} |\n"


def _tables(topic: str | None) -> dict[str, Table]:
    """By title. A topic that is none of `TOPICS` names a method."""
    if topic is None:
        return {name.capitalize(): build() for name, build in TOPICS.items()}
    if topic in TOPICS:
        return {topic.capitalize(): TOPICS[topic]()}
    with found(topic) as method:
        defaults: list[Sequence[Any]] = [
            [name, "required" if parameter.default is parameter.empty else parameter.default]
            for name, parameter in method.parameters.items()
        ]
        return {"Method": _describe([method]), "Settings": (["setting", "default"], defaults)}


def show_listing(topic: str | None, *, markdown: bool) -> None:
    for title, (header, rows) in _tables(topic).items():
        if markdown:
            print(as_markdown((header, rows)))
        else:
            print_table(title, header, rows, text=range(len(header)))
