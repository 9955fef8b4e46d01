"""A worker's fork servers, which keep imports and numba warm between runs.

What a server has imported depends on the method alone, and never on the methods before it. Only the libraries named
here are imported ahead, since another one might read an environment variable that the method sets first.
"""

import gc
import importlib
import os
from collections.abc import Collection
from contextlib import suppress

from .client import ForkServer

_ALWAYS = (
    "h5py",
    "scipy.sparse",
    "sklearn.cluster",
    "sklearn.decomposition",
    "sklearn.manifold",
    "sklearn.neighbors",
    "scsweep.methods.graphs.cell_graph",
    "scsweep.tasks.prepare.stage",
)
# With the modules that each loads on first use.
_WHERE_IMPORTED = {
    "torch": ("torch", "torch._dynamo"),
    "torch_geometric": ("torch_geometric",),
    "scvi": ("scvi",),
    "scanpy": ("scanpy",),
}
_ASK_NVML = "PYTORCH_NVML_BASED_CUDA_CHECK"
_servers: dict[tuple[str, ...], ForkServer] = {}


def server_for(libraries: Collection[str], entry_module: str) -> ForkServer:
    """`entry_module` holds the function to be called. To save memory, only one server has large libraries."""
    large = tuple(module for name, modules in _WHERE_IMPORTED.items() if name in libraries for module in modules)
    for key, server in list(_servers.items()):
        is_replaced = large and key and key != large
        if is_replaced or not server.is_alive:
            _servers.pop(key).close()
    if large not in _servers:
        steps = [
            [f"{__name__}:_import", entry_module, *_ALWAYS],
            [f"{__name__}:_start_numba"],
            ["scsweep.methods.shipping.libraries:distributions"],
            [f"{__name__}:_import", *large],
        ]
        _servers[large] = ForkServer(steps)
    return _servers[large]


def _import(*modules: str) -> None:
    # Otherwise a library that asks torch for a GPU on import would start CUDA.
    was_set = _ASK_NVML in os.environ
    os.environ[_ASK_NVML] = "1"
    gc.disable()
    for module in modules:
        with suppress(Exception):  # The run that needs it reports this.
            importlib.import_module(module)
    gc.enable()
    if not was_set:
        del os.environ[_ASK_NVML]


def _start_numba() -> None:
    """Its first function, compiled or cached, takes far longer to load than any other."""
    import numba

    numba.njit(lambda: 0)()
