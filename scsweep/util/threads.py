"""Pinning the threads of numerical libraries, so that results do not depend on the machine's size."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


def thread_variables(threads: int) -> dict[str, str]:
    """The environment variables that set each numerical library's number of threads."""
    names = [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")]
    return dict.fromkeys([*names, "VECLIB_MAXIMUM_THREADS"], str(threads))


WORKER_ENVIRONMENT = {
    **thread_variables(1),
    # The order of a set of strings must not differ between workers.
    "PYTHONHASHSEED": "0",
    # Otherwise glibc returns each training step's temporary arrays to the system, and must page them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**27),
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
}


def pinned(threads: int = 1) -> AbstractContextManager[object]:
    return _controller(len(sys.modules)).limit(limits=threads)


@lru_cache(1)
def _controller(n_modules: int) -> ThreadpoolController:
    """Cached, because finding the loaded libraries is slow. `n_modules` renews it when an import may have added one."""
    return ThreadpoolController()
