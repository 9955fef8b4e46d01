"""Starting a private Ray on loopback, or joining a cluster."""

import os
import secrets
import site
import socket
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import psutil
import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from scsweep.errors import UsageError
from scsweep.util.threads import WORKER_ENVIRONMENT

_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": "ERROR"}


@contextmanager
def connected(address: str | None, workers: int | None) -> Iterator[dict[str, str]]:
    """Connect to Ray for the block, and give the environment that workers need."""
    if ray.is_initialized():
        if address:
            raise UsageError("This process is connected to Ray already. Leave out the address, or ray.shutdown().")
        yield WORKER_ENVIRONMENT
        return
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="ray")
        # Ray would take SIGTERM over: in Python for good, and in C++ with an abort three seconds later.
        stack.enter_context(mock.patch("ray._private.utils.set_sigterm_handler"))
        stack.enter_context(mock.patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True))
        if address:
            stack.callback(ray.shutdown)
            _join(address)
            yield WORKER_ENVIRONMENT
        else:
            # Socket paths may have 107 bytes, which the user's TMPDIR can exceed.
            parent = "/tmp" if os.name == "posix" else None
            scratch = tempfile.TemporaryDirectory(prefix="scsweep-", dir=parent, ignore_cleanup_errors=True)
            stack.enter_context(scratch)
            stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
            stack.callback(AuthenticationTokenLoader.instance().reset_cache)
            stack.callback(_stop_local, scratch.name)
            _start_local(Path(scratch.name), workers)
            yield WORKER_ENVIRONMENT | {"HOME": str(Path.home())}


def _start_local(scratch: Path, workers: int | None) -> None:
    # Ray asks cloud metadata addresses where it runs, unless its home holds this file.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    (scratch / "token").write_text(secrets.token_hex(32))
    environment = {
        **WORKER_ENVIRONMENT,
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_TOKEN_PATH": str(scratch / "token"),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray on loopback.
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    AuthenticationTokenLoader.instance().reset_cache()
    # Under `uv run`, Ray would otherwise copy the working folder and rebuild the environment.
    with (
        mock.patch.dict(os.environ, environment),
        mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ):
        ray.init("local", num_cpus=workers, include_dashboard=False, _temp_dir=str(scratch), **_QUIET)


def _stop_local(scratch: str) -> None:
    """Ray's own shutdown misses a start that was cut short, and whatever methods have started."""
    family: set[psutil.Process] = set()
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(scratch in argument for argument in child.cmdline()):
                family |= {child, *child.children(recursive=True)}
    try:
        ray.shutdown()
    finally:
        for process in family:
            with suppress(psutil.Error):
                process.kill()


def _join(address: str) -> None:
    try:
        if address != "auto":
            # Ray itself keeps trying a dead address for many minutes.
            target = urlsplit(address if "://" in address else f"//{address}")
            if target.scheme or not target.port:
                raise ValueError("it must be HOST:PORT or auto")
            socket.create_connection((target.hostname, target.port), timeout=10).close()
        ray.init(address, **_QUIET)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise UsageError(
            f"Cannot join Ray at '{address}': {error}. Run this on a node of the cluster, with its token."
        ) from None
