"""Every use of Ray's private names. pyproject.toml holds Ray to the one minor release that these are tested on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]


@contextmanager
def signals_left_alone() -> Iterator[None]:
    """Ray would take SIGTERM over: in Python for good, and in C++ with an abort three seconds later."""
    with (
        mock.patch("ray._private.utils.set_sigterm_handler"),
        mock.patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        yield


@contextmanager
def private_local_ray() -> Iterator[None]:
    """Ray reads these settings when it is imported, which may have happened before ours were set."""
    AuthenticationTokenLoader.instance().reset_cache()
    try:
        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            # Under `uv run`, Ray would otherwise copy the working folder and rebuild the environment.
            mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        ):
            yield
    finally:
        AuthenticationTokenLoader.instance().reset_cache()


def files_in(folder: str) -> dict[str, Any]:
    """The option of `ray.init` that puts its sockets and logs in `folder`."""
    return {"_temp_dir": folder}


def when_ready(actor: Any) -> Any:
    """A reference that resolves once the actor has started."""
    return actor.__ray_ready__.remote()
