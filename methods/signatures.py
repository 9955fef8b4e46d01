"""The signature by which a method's function is really called."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """`inspect.signature` looks through every wrapper, and so misses the arguments and defaults that one has set."""
    outermost = inspect.unwrap(function, stop=_has_own_signature)
    if isinstance(outermost, partial):
        # Made anew, without the `__wrapped__` that `update_wrapper` may have left on it.
        return _signature(partial(outermost.func, *outermost.args, **outermost.keywords))
    return _signature(outermost, follow_wrapped=False)


def _signature(function: Callable[..., Any], *, follow_wrapped: bool = True) -> inspect.Signature:
    try:
        return inspect.signature(function, follow_wrapped=follow_wrapped)
    except NameError:  # An annotation names what is imported for type checkers only.
        from annotationlib import Format

        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.STRING)


def _has_own_signature(wrapper: Callable[..., Any]) -> bool:
    if isinstance(wrapper, partial) or hasattr(wrapper, "__signature__"):
        return True
    try:
        parameters = _signature(wrapper, follow_wrapped=False).parameters.values()
    except ValueError:  # It is written in C, as `functools.cache` is.
        return False
    return not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
