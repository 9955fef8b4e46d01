"""Choosing torch's device, and keeping its global state out of results."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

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
    torch.set_default_dtype(torch.float32)
    try:
        with (
            _repeatable_cuda() if on_gpu else nullcontext(),
            torch.random.fork_rng(devices=[torch.cuda.current_device()] if on_gpu else []),
            torch.enable_grad(),
        ):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_default_dtype(dtype)


@contextmanager
def _repeatable_cuda() -> Iterator[None]:
    deterministic = torch.are_deterministic_algorithms_enabled()
    only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
    # Otherwise CUDA adds a cell's messages in a different order each time.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        # Deterministic mode would also fill every new tensor, which costs a kernel each.
        with _full_precision(), _set(torch.utils.deterministic, "fill_uninitialized_memory", False):
            yield
    finally:
        torch.use_deterministic_algorithms(deterministic, warn_only=only_warns)


def _full_precision() -> AbstractContextManager[None]:
    """Since 2.9 torch has two switches for TF32. It refuses to read the old one once the new one has turned TF32 on."""
    matmul = torch.backends.cuda.matmul
    try:
        uses_tf32 = matmul.allow_tf32
    except RuntimeError:
        return _set(matmul, "fp32_precision", "ieee")
    return _set(matmul, "allow_tf32", False) if uses_tf32 else nullcontext()


@contextmanager
def _set(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
