"""A digest of what a function would compute: its code and all that the code refers to.

Comments, docstrings, file paths and unrelated functions of the same file do not enter it.
"""

import dis
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from scsweep.util.hashing import digest, sha256

from .imports import Imports

_CLASS_BOOKKEEPING = {
    *("__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__"),
    *("__annotations__", "__dataclass_fields__", "__dataclass_params__", "_abc_impl"),
}


class Fingerprint:
    """Digests live objects. Code defined in the `home` module is read object by object; other
    modules count whole, by source or by version."""

    def __init__(self, home: str) -> None:
        self.imports = Imports(home)
        self._home = home
        # Objects are kept alive so that their ids stay unique.
        self._visited: dict[int, tuple[Any, str]] = {}

    def of(self, value: Any) -> str:
        own = self._digest(value)
        return digest(own, *(digest(*item) for item in sorted(self.imports.fingerprints.items())))

    def _digest(self, value: Any) -> str:
        if value is None or value is ... or type(value) in (bool, int, float, complex, str, bytes):
            return repr(value)
        if id(value) not in self._visited:
            self._visited[id(value)] = (value, f"cycle to {getattr(value, '__qualname__', '')}")
            self._visited[id(value)] = (value, digest(type(value).__name__, *self._parts(value)))
        return self._visited[id(value)][1]

    def _parts(self, value: Any) -> list[str]:
        if isinstance(value, set | frozenset):
            return sorted(map(self._digest, value))
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return [str(value.dtype), str(value.shape), sha256(value.tobytes())]
        return [self._digest(part) for part in self._contents(value)]

    def _contents(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if type(value) is dict:
            return list(value.items())
        if isinstance(value, ModuleType):
            self.imports.add(value.__name__)
            return [value.__name__]
        if isinstance(value, FunctionType | type) and self._is_imported(value):
            self.imports.add(value.__module__)
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            members = {k: v for k, v in vars(value).items() if k not in _CLASS_BOOKKEEPING}
            return [value.__name__, value.__bases__, members]
        if isinstance(value, CodeType):
            steps = [(step.opname, step.argval) for step in dis.get_instructions(value)]
            return [steps, value.co_varnames, value.co_exceptiontable]
        if isinstance(value, GetSetDescriptorType | MemberDescriptorType):
            return [value.__name__]
        if "__wrapped__" in getattr(value, "__dict__", ()):  # lru_cache, numba.njit
            return [type(value), value.__wrapped__]
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            return [value.detach().cpu().numpy()]  # Its pickle holds a memory address.
        return self._pickled_form(value)

    def _is_imported(self, value: FunctionType | type) -> bool:
        if value.__module__ in (self._home, "__main__") or value.__module__ not in sys.modules:
            return False
        # Closures and lambdas carry state that their module's source does not show.
        return isinstance(value, type) or "<" not in value.__code__.co_qualname

    def _function(self, function: FunctionType) -> list[Any]:
        names: dict[str, Any] = {}
        for code in _nested(function.__code__):
            steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
            for index, step in enumerate(steps):
                if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
                    names[step.argval] = function.__globals__[step.argval]
                elif step.opname == "IMPORT_NAME":
                    level, members = steps[index - 2].argval, steps[index - 1].argval
                    package = function.__globals__.get("__package__")
                    self.imports.add_from(step.argval, level, package, list(members or ()))
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        return [
            function.__code__,
            names,
            closure,
            function.__defaults__,
            function.__kwdefaults__,
            vars(function),
        ]

    def _pickled_form(self, value: Any) -> list[Any]:
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        form = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(form, str):  # A global, pickled by name.
            self.imports.add(getattr(value, "__module__", None) or type(value).__module__)
            return [form]
        return [list(part) if isinstance(part, Iterator) else part for part in form]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
