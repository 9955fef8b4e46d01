"""The settings of a whole process that can change a result: reading, applying and restoring them."""

import importlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple


class _Setting(NamedTuple):
    library: str
    default: Any
    read: Callable[[Any], Any]
    """Takes the library's module."""
    write: Callable[[Any, Any], Any]


def _of_sklearn(name: str, default: Any) -> _Setting:
    return _Setting(
        "sklearn",
        default,
        lambda sklearn: sklearn.get_config()[name],
        lambda sklearn, value: sklearn.set_config(**{name: value}),
    )


def _of_torch(default: Any, reader: str, writer: str) -> _Setting:
    return _Setting(
        "torch", default, lambda torch: getattr(torch, reader)(), lambda torch, value: getattr(torch, writer)(value)
    )


_SKLEARN_DEFAULTS = {
    "assume_finite": False,
    "working_memory": 1024,
    "pairwise_dist_chunk_size": 256,
    "enable_cython_pairwise_dist": True,
    "array_api_dispatch": False,
    "transform_output": "default",
    "enable_metadata_routing": False,
    "skip_parameter_validation": False,
}
_SETTINGS = {
    "numpy.errors": _Setting(
        "numpy",
        {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"},
        lambda numpy: numpy.geterr(),
        lambda numpy, value: numpy.seterr(**value),
    ),
    **{f"sklearn.{name}": _of_sklearn(name, default) for name, default in _SKLEARN_DEFAULTS.items()},
    "torch.dtype": _Setting(
        "torch",
        "float32",
        lambda torch: str(torch.get_default_dtype()).removeprefix("torch."),
        lambda torch, value: torch.set_default_dtype(getattr(torch, value)),
    ),
    "torch.device": _Setting(
        "torch",
        "cpu",
        lambda torch: str(torch.get_default_device()),
        lambda torch, value: torch.set_default_device(None if value == "cpu" else value),
    ),
    "torch.grad": _of_torch(True, "is_grad_enabled", "set_grad_enabled"),
    "torch.deterministic": _of_torch(False, "are_deterministic_algorithms_enabled", "use_deterministic_algorithms"),
    "torch.matmul": _of_torch("highest", "get_float32_matmul_precision", "set_float32_matmul_precision"),
}


def library_settings() -> dict[str, Any]:
    """Those that are not at their defaults."""
    loaded = {name: setting for name, setting in _SETTINGS.items() if setting.library in sys.modules}
    values = {name: setting.read(sys.modules[setting.library]) for name, setting in loaded.items()}
    return {name: value for name, value in values.items() if value != loaded[name].default}


def set_library_settings(values: Mapping[str, Any]) -> None:
    """Those that `values` lacks go back to their defaults."""
    current = library_settings()
    for name, setting in _SETTINGS.items():
        wanted = values.get(name, setting.default)
        if wanted != current.get(name, setting.default):
            setting.write(importlib.import_module(setting.library), wanted)


@contextmanager
def restored() -> Iterator[None]:
    """Undo what the block does to the working folder, the environment, the import path and the libraries' settings."""
    folder = Path.cwd()
    variables = dict(os.environ)
    import_path = list(sys.path)
    settings = library_settings()
    try:
        yield
    finally:
        os.chdir(folder)
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)
        sys.path[:] = import_path
        set_library_settings(settings)
