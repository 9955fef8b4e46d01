"""A digest of what a function would compute: its code and all that the code refers to.

It follows what is sent to workers. An object that they import by name counts by its module, and any other by its whole
content. Comments, docstrings, file paths and unrelated functions of the same file do not enter it.
"""

import annotationlib
import dis
import functools
import sys
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from types import CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from scsweep.util.hashing import digest, sha256

from .imports import Imports, absolute_names

CachedFunction = type(functools.cache(len))
_CLASS_BOOKKEEPING = {
    *("__module__", "__doc__", "__dict__", "__weakref__"),
    *("__firstlineno__", "__slotnames__", "_abc_impl"),
    *("__annotate_func__", "__annotations_cache__"),
    # pydantic derives these from the other members. They hold memory addresses, or fill up with use.
    *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__"),
    "__pydantic_setattr_handlers__",
}
_HEAP_TYPE = 1 << 9


class Fingerprint:
    """Digests live objects. What `home` and `also_live` define is read object by object."""

    def __init__(self, home: str, also_live: Iterable[str] = ()) -> None:
        self.imports = Imports(home)
        self.live_modules = {home, "__main__", *also_live}
        self.members: dict[str, dict[str, Any]] = {}
        """By live module and name, the top-level functions and classes that were met."""
        self.strings: set[str] = set()
        """The strings and paths that were met."""
        # Objects are kept alive so that their ids stay unique.
        self._visited: dict[int, tuple[Any, str]] = {}

    def of(self, value: Any) -> str:
        own = self.without_imports(value)
        return digest(own, *(digest(*item) for item in sorted(self.imports.fingerprints.items())))

    def without_imports(self, value: Any) -> str:
        """Imported objects count by their names alone."""
        if isinstance(value, str | PurePath):
            self.strings.add(str(value))
        if value is None or value is ... or type(value) in (bool, int, float, complex, str, bytes):
            return repr(value)
        if id(value) not in self._visited:
            self._note_member(value)
            self._visited[id(value)] = (value, f"cycle to {getattr(value, '__qualname__', '')}")
            self._visited[id(value)] = (value, digest(type(value).__name__, *self._parts(value)))
        return self._visited[id(value)][1]

    def _note_member(self, value: Any) -> None:
        name = getattr(value, "__qualname__", None) if callable(value) else None
        if isinstance(name, str) and name.isidentifier() and getattr(value, "__module__", None) in self.live_modules:
            # A decorator is met before the function whose name it took.
            self.members.setdefault(value.__module__, {}).setdefault(name, value)

    def _parts(self, value: Any) -> list[str]:
        if type(value) in (set, frozenset):
            return sorted(map(self.without_imports, value))
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return [str(value.dtype), str(value.shape), sha256(value.tobytes())]
        return [self.without_imports(part) for part in self._contents(value)]

    def _contents(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if type(value) is dict:
            return list(value.items())
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, FunctionType | type | CachedFunction) and self.is_sent_by_name(value):
            self.imports.add(value.__module__)
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            members = {name: member for name, member in vars(value).items() if name not in _CLASS_BOOKKEEPING}
            return [value.__name__, type(value), value.__bases__, members, evaluated_annotations(value)]
        if isinstance(value, CodeType):
            return _code(value)
        if isinstance(value, GetSetDescriptorType | MemberDescriptorType):
            return [value.__name__]
        if isinstance(value, annotationlib.ForwardRef):  # It also holds all of its module's globals.
            return [value.__forward_arg__]
        if isinstance(value, CachedFunction):
            return [value.__wrapped__, value.cache_parameters()]
        # The pickles of the next two hold a random id and a memory address.
        if _is_instance(value, "numba.core.dispatcher", "Dispatcher"):
            signatures = [] if value._can_compile else list(map(str, value.signatures))
            return [type(value), value.py_func, value.targetoptions, repr(value.locals), signatures]
        if _is_instance(value, "torch", "Tensor"):
            dense = value.detach().cpu().to_dense()
            content = dense.flatten().contiguous().view(sys.modules["torch"].uint8).numpy()
            return [type(value), str(value.dtype), tuple(value.shape), value.requires_grad, content]
        return self._pickled_form(value)

    def is_sent_by_name(self, value: Any) -> bool:
        """Whether importing its name gives this very object. Closures and generated classes have no such name."""
        if isinstance(value, type) and not value.__flags__ & _HEAP_TYPE:
            return True  # It is written in C.
        if value.__module__ in self.live_modules:
            return False
        found: Any = sys.modules.get(value.__module__)
        for name in value.__qualname__.split("."):
            found = getattr(found, name, None)
        return found is value

    def _module(self, module: ModuleType) -> list[Any]:
        if module.__name__ not in sys.modules:  # Loaded from a path, or made by hand. It is sent whole.
            return [(name, member) for name, member in vars(module).items() if not name.startswith("__")]
        self.imports.add(module.__name__)
        return [module.__name__]

    def _function(self, function: FunctionType) -> list[Any]:
        evaluated_annotations(function)
        used_globals: dict[str, Any] = {}
        package = function.__globals__.get("__package__")
        for code in _with_nested(function.__code__):
            steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
            for index, step in enumerate(steps):
                if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
                    used_globals[step.argval] = function.__globals__[step.argval]
                elif step.opname == "IMPORT_NAME":
                    level = steps[index - 2].argval
                    members = steps[index - 1].argval or ()
                    for name in absolute_names(step.argval, level, package, members):
                        self.imports.add(name)
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        defaults = [function.__defaults__, function.__kwdefaults__]
        return [function.__code__, used_globals, closure, defaults, vars(function)]

    def _pickled_form(self, value: Any) -> list[Any]:
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        form = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(form, str):  # A global, pickled by name.
            self.imports.add(getattr(value, "__module__", None) or type(value).__module__)
            return [form]
        return [list(part) if isinstance(part, Iterator) else part for part in form]


def evaluated_annotations(owner: FunctionType | type) -> dict[str, Any]:
    """Python keeps them from now on, so they can be sent. They become text if one names what only type checkers see."""
    try:
        return owner.__annotations__
    except NameError:
        owner.__annotations__ = annotationlib.get_annotations(owner, format=annotationlib.Format.STRING)
        return owner.__annotations__


def _code(code: CodeType) -> list[Any]:
    steps = [(step.opname, step.argval) for step in dis.get_instructions(code)]
    arguments = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
    return [steps, code.co_varnames, arguments, code.co_exceptiontable]


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _is_instance(value: Any, module: str, class_name: str) -> bool:
    """Without importing the library."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], class_name))
