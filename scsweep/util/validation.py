"""pydantic's errors as scsweep's."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from scsweep.errors import UsageError


@contextmanager
def validating(where: str = "", field: str | None = None) -> Iterator[None]:
    """Report the block's first invalid field as `UsageError`. `field` names a value that is validated alone."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        name = field or ".".join(part for part in first["loc"] if isinstance(part, str))
        value = "" if first["type"] == "missing" else f" = {first['input']!r}"
        raise UsageError(f"{where}{name}{value}: {first['msg']}.") from None
