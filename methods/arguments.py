"""Checking a method's settings against its signature."""

import inspect
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from scsweep.errors import UsageError
from scsweep.util.validation import validating

from .contract import Method

Rate = Annotated[float, Field(ge=0, lt=1)]
# Batch norm needs two cells; the adjacency term is quadratic in this number.
SubgraphSize = Annotated[int, Field(ge=2, le=20_000)]
Device = Literal["auto", "cpu", "cuda"]

_CONFIG = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True, allow_inf_nan=False)


def resolve_settings(method: Method, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting of `method`: the given value, checked and converted, or else its default."""
    resolved = {}
    for name, parameter in method.parameters.items():
        if name in given:
            resolved[name] = _checked(method, parameter, given[name])
        elif parameter.default is parameter.empty:
            raise UsageError(f"Method '{method.name}' needs a value for '{name}': --set {name}=VALUE.")
        else:
            resolved[name] = parameter.default
    return resolved


def _checked(method: Method, parameter: inspect.Parameter, value: Any) -> Any:
    annotation = parameter.annotation
    if annotation is parameter.empty:
        return value
    if isinstance(annotation, str):
        try:
            annotation = eval(annotation, getattr(inspect.unwrap(method.function), "__globals__", {}))
        except NameError:  # Imported for type checkers only.
            return value
    # Inside a tuple, because pydantic refuses a config for a model or a dataclass on its own.
    with validating("Setting ", field=f"{method.name}.{parameter.name}"):
        return TypeAdapter(tuple[annotation], config=_CONFIG).validate_python((value,))[0]  # type: ignore[valid-type]
