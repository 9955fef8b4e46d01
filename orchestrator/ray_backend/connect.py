"""Starting a private Ray on loopback, or joining a cluster."""

import logging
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

from scsweep.errors import UsageError
from scsweep.util.threads import WORKER_ENVIRONMENT

from . import compat

logger = logging.getLogger(__name__)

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
        stack.enter_context(compat.signals_left_alone())
        if address:
            stack.callback(ray.shutdown)
            _join(address)
            yield WORKER_ENVIRONMENT
        else:
            # Socket paths may have 107 bytes, which the user's TMPDIR can exceed.
            parent = "/tmp" if os.name == "posix" else None
            scratch = tempfile.TemporaryDirectory(prefix="scsweep-", dir=parent, ignore_cleanup_errors=True)
            stack.enter_context(scratch)
            stack.enter_context(compat.private_local_ray())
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
    logger.info("starting a private Ray, with its logs in %s", scratch)
    with mock.patch.dict(os.environ, environment):
        ray.init("local", num_cpus=workers, include_dashboard=False, **compat.files_in(str(scratch)), **_QUIET)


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
    logger.info("joining Ray at %s", address)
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
