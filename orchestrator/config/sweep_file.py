"""What a user asks for, from files, a cohort table or a sweep file, checked before any work."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, field_validator
from ruamel.yaml import YAML, YAMLError

from scsweep.cohort.sources import datasets_in
from scsweep.errors import UsageError, unknown
from scsweep.methods.program import program

Source = str | Path | Mapping[str, Any]
_Model = TypeVar("_Model", bound=BaseModel)
_SWEEP_SUFFIXES = (".yaml", ".yml")
_FOR_EVERY_DATASET = {
    "label_key",
    "batch_key",
    "modality",
    "cell_table",
    "layer",
    "files",
    "orientation",
    "round_counts",
}
Grid = dict[str, Annotated[list[Any], Field(min_length=1)]]


class MethodEntry(BaseModel):
    """A method, or a group of them, with settings of its own."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    method: Any
    name: str | None = Field(default=None, min_length=1)
    settings: dict[str, Any] = {}
    grid: Grid = {}


class Sweep(BaseModel):
    """The fields of a sweep file."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    datasets: list[Any]
    methods: list[Any] | None = Field(default=None, min_length=1)
    preset: str | None = None
    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] | None = Field(default=None, min_length=1)
    settings: dict[str, Any] = {}
    grid: Grid = {}
    suites: list[str] | None = None
    controls: bool = True
    label_key: str | None = None
    batch_key: str | None = None
    modality: str | None = None
    cell_table: str | None = None
    layer: str | None = None
    files: str | None = None
    orientation: str | None = None
    round_counts: bool | None = None
    out: str | None = None
    tracking_uri: str | None = None
    _folder: Path = PrivateAttr(default_factory=Path)
    _typed: list[Any] = PrivateAttr(default_factory=list)

    def locate(self, setting: str) -> Path:
        """The path in a setting: from the sweep file's folder, unless the caller gave it."""
        return (Path() if setting in self._typed else self._folder) / Path(setting).expanduser()

    @field_validator("datasets", "methods", "seeds", "suites", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if value is None else _as_list(value)


def _as_list(value: Any) -> list[Any]:
    several = isinstance(value, Iterable) and not isinstance(value, str | Mapping) and not hasattr(value, "obs")
    return list(value) if several else [value]


def build_sweep(data: Source | Iterable[Source], **options: Any) -> Sweep:
    """A sweep whose `datasets` are checked `Dataset`s. Options that are not None override a sweep file's."""
    sources = _as_list(data)
    fields: dict[str, Any] = {"datasets": sources}
    folder, where = Path(), ""
    if any(isinstance(s, str | Path) and Path(s).suffix.lower() in _SWEEP_SUFFIXES for s in sources):
        if len(sources) > 1:
            raise UsageError("A sweep file stands alone: list the other datasets in it.")
        path = Path(sources[0]).expanduser()
        folder, where, fields = path.parent, f"{path}: ", _read_sweep_file(path, options.get("settings") or {})

    given = {name: value for name, value in options.items() if value is not None}
    sweep = _validated(Sweep, fields | given, "")
    sweep._folder, sweep._typed = folder, list(given.get("settings", {}).values())
    sweep.settings = fields.get("settings", {}) | sweep.settings
    if sweep.methods:
        sweep.methods = [_method_entry(entry, "methods: ", Path()) for entry in sweep.methods]

    if "cell_table" in given:  # As typed, not relative to a sweep file.
        sweep.cell_table = str(Path(given["cell_table"]).expanduser().absolute())
    shared = sweep.model_dump(include=_FOR_EVERY_DATASET, exclude_none=True)
    sweep.datasets = datasets_in(sweep.datasets, folder, shared, where)
    return sweep


def parse_value(text: str) -> Any:
    """A setting's value as typed on the command line: what it would mean in a sweep file."""
    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError:
        return text


def _read_sweep_file(path: Path, overriding: Mapping[str, Any]) -> dict[str, Any]:
    if not path.is_file():
        raise UsageError(f"File not found: {path}. Correct the path, or make one with `scsweep init`.")
    try:
        fields = YAML(typ="safe", pure=True).load(path)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        raise UsageError(f"{path}{place} is not valid YAML: {getattr(error, 'problem', error)}.") from None
    if not isinstance(fields, dict):
        raise UsageError(f"{path} must hold fields such as 'datasets:' and 'methods:'. See `scsweep init`.")
    # As in a cohort table, a blank label or batch key means none.
    fields = {k: "" if v is None else v for k, v in fields.items() if v is not None or str(k).endswith("_key")}
    sweep = _validated(Sweep, fields, f"{path}: ")
    fields["settings"], fields["grid"] = _without(sweep.settings, overriding), _without(sweep.grid, overriding)
    if sweep.methods:
        fields["methods"] = [_method_entry(entry, f"{path}: methods: ", path.parent) for entry in sweep.methods]
        for entry in fields["methods"]:
            if isinstance(entry.method, str) and ".py:" in entry.method:
                entry.method = str(path.parent / Path(entry.method).expanduser())
            entry.settings, entry.grid = _without(entry.settings, overriding), _without(entry.grid, overriding)
    if sweep.out is not None and "://" not in sweep.out:
        fields["out"] = str(path.parent / Path(sweep.out).expanduser())
    return fields


def _method_entry(entry: Any, where: str, folder: Path) -> MethodEntry:
    if isinstance(entry, MethodEntry):
        return entry
    if isinstance(entry, Mapping) and "command" in entry and "method" not in entry:
        if not entry.get("name"):
            raise UsageError(f"{where}the command {entry['command']!r} needs a name beside it.")
        declaration: dict[str, Any] = {"folder": folder} | {k: v for k, v in entry.items() if k != "grid"}
        entry = {"method": program(**declaration), "grid": entry.get("grid", {})}
    return _validated(MethodEntry, entry if isinstance(entry, Mapping) else {"method": entry}, where)


def _validated(model: type[_Model], fields: Mapping[str, Any], where: str) -> _Model:
    for name in fields.keys() - model.model_fields.keys():
        raise UsageError(where + unknown("field", name, model.model_fields))
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        value = "" if first["type"] == "missing" else f" = {first['input']!r}"
        raise UsageError(
            f"{where}{'.'.join(p for p in first['loc'] if isinstance(p, str))}{value}: {first['msg']}."
        ) from None


def _without(from_file: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`--set epochs=5` reaches every method, whatever the file says of that setting."""
    return {key: value for key, value in from_file.items() if key.rpartition(".")[2] not in given}
