"""The executor of ``--workers 0``: one job at a time in the calling process, where a debugger works."""

import os
import platform
import time
from collections import deque
from functools import cache
from pathlib import Path

import psutil

from .interface import Cluster, Event, Executor, Finished, Job, NodeSize, Started, WorkerContext
from .provenance import code_digest


class InProcessExecutor(Executor):
    """It cannot stop a job, so it keeps no time limit, and a crash ends the sweep."""

    starts_new_processes = False

    def __init__(self) -> None:
        self._queue: deque[Job] = deque()
        self._node = platform.node()

    def cluster(self) -> Cluster:
        size = NodeSize(os.cpu_count() or 1, psutil.virtual_memory().total // 2**30, gpus=int(_has_gpu()))
        return Cluster({self._node: size}, self._node)

    def submit(self, job: Job) -> None:
        self._queue.append(job)

    def wait(self, seconds: float) -> list[Event]:
        if not self._queue:
            return []
        job = self._queue.popleft()
        started = Started(job, {"node": self._node, "pid": os.getpid(), "started": time.time()})
        result = job.function(WorkerContext(code_digest(), interactive=True), job.arguments, job.inputs)
        return [started, Finished(job, result)]

    def cancel(self, job: Job) -> None:
        if job in self._queue:
            self._queue.remove(job)


@cache
def _has_gpu() -> bool:
    # torch takes seconds to import, so it is asked only where NVIDIA's, AMD's or WSL's device is there.
    if not any(Path("/dev", name).exists() for name in ("nvidiactl", "kfd", "dxg")):
        return False
    import torch

    return torch.cuda.is_available()
