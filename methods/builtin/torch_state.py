"""Choosing torch's device, and keeping its global state out of results."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def chosen_device(wanted: str) -> str:
    if wanted == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if wanted == "cuda" and not torch.cuda.is_available():
        raise RuntimeError("device is 'cuda', but PyTorch finds no GPU on this worker. Set device=auto.")
    return wanted


@contextmanager
def reproducible(seed: int, device: str) -> Iterator[None]:
    """Seed torch, undo what an earlier method may have set in this process, and restore both after."""
    on_gpu = device == "cuda"
    dtype = torch.get_default_dtype()
    deterministic = torch.are_deterministic_algorithms_enabled()
    torch.set_default_dtype(torch.float32)
    if on_gpu:
        # Otherwise CUDA adds a cell's messages in a different order each time.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with (
            torch.random.fork_rng(devices=[torch.cuda.current_device()] if on_gpu else []),
            torch.enable_grad(),
        ):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_default_dtype(dtype)
        if on_gpu:
            torch.use_deterministic_algorithms(deterministic)
