"""What a user asks for, in options or in a sweep file, checked before any work."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, field_validator
from ruamel.yaml import YAML, YAMLError

from scsweep.cohort.options import READING_OPTIONS
from scsweep.cohort.sources import datasets_in
from scsweep.errors import UsageError, require_known
from scsweep.methods.program import program
from scsweep.tasks.store.shards import Store
from scsweep.util.validation import validating

Grid = dict[str, Annotated[list[Any], Field(min_length=1)]]
_SWEEP_SUFFIXES = (".yaml", ".yml")


class MethodEntry(BaseModel):
    """A method, or a group of them, with settings of its own."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    method: Any
    name: str | None = Field(default=None, min_length=1)
    settings: dict[str, Any] = {}
    grid: Grid = {}


class Sweep(BaseModel):
    """The fields of a sweep file, apart from the reading options, which go into each dataset."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    datasets: list[Any]
    methods: list[Any] | None = Field(default=None, min_length=1)
    preset: str | None = None
    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] | None = Field(default=None, min_length=1)
    settings: dict[str, Any] = {}
    grid: Grid = {}
    suites: list[str] | None = None
    controls: bool = True
    out: str | None = None
    tracking: bool = True
    tracking_uri: str | None = None
    _folder: Path = PrivateAttr(default_factory=Path)
    _callers_values: list[Any] = PrivateAttr(default_factory=list)
    _defaults: dict[str, dict[str, Any]] = PrivateAttr(default_factory=dict)

    @property
    def defaults(self) -> dict[str, dict[str, Any]]:
        """Settings by method or stage, which any that the user gives outranks."""
        return self._defaults

    def with_defaults(self, defaults: dict[str, dict[str, Any]], **fields: Any) -> Sweep:
        changed = self.model_copy(update=fields)
        changed._defaults = defaults
        return changed

    def required_out(self) -> str:
        if not self.out:
            raise UsageError("Name a folder for the results: --out DIR.")
        return self.out

    def locate(self, setting: str) -> Path:
        """The path in a setting: from the sweep file's folder, unless the caller gave it."""
        start = Path() if setting in self._callers_values else self._folder
        return start / Path(setting).expanduser()

    @field_validator("datasets", "methods", "seeds", "suites", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if value is None else _as_list(value)


def build_sweep(data: Any, **options: Any) -> Sweep:
    """A sweep whose `datasets` are checked `Dataset`s. Options that are not None outrank a sweep file's."""
    given = {name: value for name, value in options.items() if value is not None}
    if "cell_table" in given:  # It is relative to the working folder, even beside a sweep file.
        given["cell_table"] = Path(given["cell_table"]).expanduser().absolute()
    sources = _as_list(data)
    file = _sweep_file_among(sources)
    from_file: dict[str, Any] = _read_sweep_file(file, given.get("settings", {})) if file else {"datasets": sources}
    fields = from_file | given

    sweep = _validated(Sweep, fields, also_known=READING_OPTIONS)
    if sweep.tracking_uri and not sweep.tracking:
        raise UsageError("Tracking is off, and a tracking URI is given. Leave out one of the two.")
    sweep._folder = file.parent if file else Path()
    sweep._callers_values = list(given.get("settings", {}).values())
    sweep.settings = from_file.get("settings", {}) | sweep.settings
    if sweep.methods:
        sweep.methods = method_entries(sweep.methods)
    reading = {name: fields[name] for name in READING_OPTIONS if name in fields}
    if not all(isinstance(source, str | Path) for source in sources):
        from scsweep.cohort.convert.in_memory import with_files_for_anndatas

        sweep.datasets = with_files_for_anndatas(sources, str(Store(sweep.required_out()).root), reading)
    sweep.datasets = datasets_in(sweep.datasets, sweep._folder, reading, f"{file}: " if file else "")
    return sweep


def method_entries(methods: Any) -> list[MethodEntry]:
    """Of one method or several, as a caller names them."""
    return [_method_entry(entry, "methods: ", Path()) for entry in _as_list(methods)]


def parse_value(text: str) -> Any:
    """A setting's value as typed on the command line: what it would mean in a sweep file."""
    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError:
        return text


def _as_list(value: Any) -> list[Any]:
    is_anndata = hasattr(value, "obs")
    several = isinstance(value, Iterable) and not isinstance(value, str | Mapping) and not is_anndata
    return list(value) if several else [value]


def _sweep_file_among(sources: list[Any]) -> Path | None:
    paths = [Path(source) for source in sources if isinstance(source, str | Path)]
    if not any(path.suffix.lower() in _SWEEP_SUFFIXES for path in paths):
        return None
    if len(sources) > 1:
        raise UsageError("A sweep file stands alone: list the other datasets in it.")
    return paths[0].expanduser()


def _read_sweep_file(path: Path, overriding: Mapping[str, Any]) -> dict[str, Any]:
    """Its fields, with paths taken from its folder, and without the settings that `overriding` has."""
    fields = {}
    for name, value in _read_yaml(path).items():
        if value is not None:
            fields[name] = value
        elif str(name).endswith("_key"):  # As in a cohort table, a blank key means none.
            fields[name] = ""
    sweep = _validated(Sweep, fields, f"{path}: ", also_known=READING_OPTIONS)
    fields["settings"] = _without(sweep.settings, overriding)
    fields["grid"] = _without(sweep.grid, overriding)
    if sweep.methods:
        fields["methods"] = [_method_entry(entry, f"{path}: methods: ", path.parent) for entry in sweep.methods]
        for entry in fields["methods"]:
            if isinstance(entry.method, str) and ".py:" in entry.method:
                entry.method = str(path.parent / Path(entry.method).expanduser())
            entry.settings = _without(entry.settings, overriding)
            entry.grid = _without(entry.grid, overriding)
    if sweep.out is not None and "://" not in sweep.out:
        fields["out"] = str(path.parent / Path(sweep.out).expanduser())
    return fields


def _read_yaml(path: Path) -> dict[str, Any]:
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
    return fields


def _method_entry(entry: Any, where: str, folder: Path) -> MethodEntry:
    if isinstance(entry, MethodEntry):
        return entry
    if not isinstance(entry, Mapping):
        return MethodEntry(method=entry)
    if "command" in entry and "method" not in entry:
        if not entry.get("name"):
            raise UsageError(f"{where}the command {entry['command']!r} needs a name beside it.")
        declaration: dict[str, Any] = {"folder": folder, **entry}
        grid = declaration.pop("grid", {})
        entry = {"method": program(**declaration), "grid": grid}
    return _validated(MethodEntry, entry, where)


def _validated[Model: BaseModel](
    model: type[Model], fields: Mapping[str, Any], where: str = "", also_known: Iterable[str] = ()
) -> Model:
    require_known("field", fields, [*model.model_fields, *also_known], where)
    with validating(where):
        return model.model_validate(fields)


def _without(from_file: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`--set epochs=5` reaches every method, whatever the file says of that setting."""
    return {key: value for key, value in from_file.items() if key.rpartition(".")[2] not in given}
