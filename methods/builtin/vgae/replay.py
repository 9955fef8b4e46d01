"""Replaying training steps as CUDA graphs.

A step is hundreds of small kernels, and Python takes much longer to launch them than the GPU takes to run them.
A CUDA graph launches them all at once, but only for the shapes with which it was recorded. Random walks visit a varying
number of cells, so each shape gets its own recording. No cell is added to a step, and a replay equals the eager step.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

Step = Callable[..., Tensor]


def replayed(step: Step, inputs: Iterator[Sequence[Tensor]]) -> Generator[Tensor, None, None]:
    """``step(*tensors)`` for each of `inputs`. Read each result before asking for the next, which may overwrite it."""
    # The first step makes what cannot be made while recording: Adam's state, and cuBLAS's handle and workspace.
    with _recording_stream():
        first = step(*next(inputs))
    yield first
    # The recordings never run at the same time, so they share their working memory.
    pool = torch.cuda.graph_pool_handle()
    recordings: dict[tuple[torch.Size, ...], _Recording] = {}
    try:
        for tensors in inputs:
            shapes = tuple(tensor.shape for tensor in tensors)
            if shapes not in recordings:
                recordings[shapes] = _Recording(step, tensors, pool)
            yield recordings[shapes].replay(tensors)
    finally:
        # Left to the garbage collector, they could be destroyed during a later run's recording, which CUDA forbids.
        recordings.clear()
        torch.cuda.empty_cache()


class _Recording:
    def __init__(self, step: Step, like: Sequence[Tensor], pool: Any) -> None:
        self._inputs = [torch.empty_like(tensor) for tensor in like]
        self._graph = torch.cuda.CUDAGraph()
        # Not `torch.cuda.graph`, which also waits for the GPU and empties torch's cache each time.
        with _recording_stream():
            self._graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                self._result = step(*self._inputs)
            finally:
                self._graph.capture_end()

    def replay(self, tensors: Sequence[Tensor]) -> Tensor:
        for recorded, given in zip(self._inputs, tensors, strict=True):
            recorded.copy_(given)
        self._graph.replay()
        return self._result


@contextmanager
def _recording_stream() -> Iterator[None]:
    """CUDA cannot record on the default stream. The work stays in order with that of the caller's stream."""
    callers = torch.cuda.current_stream()
    side = _side_stream(callers.device)
    side.wait_stream(callers)
    with torch.cuda.stream(side):
        yield
    callers.wait_stream(side)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all runs, because cuBLAS keeps a workspace for every stream that it has met."""
    return torch.cuda.Stream(device)
