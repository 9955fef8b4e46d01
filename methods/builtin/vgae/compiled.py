"""Compiled loops as differentiable steps of torch, on the CPU."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

# Sums may be reordered, which lets them use vector instructions. NaN and infinity still spread.
kernel = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")


def array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, forward: Any, backward: Any, fixed: tuple[Any, ...], *inputs: Tensor) -> Tensor:
        arrays = [array(tensor) for tensor in inputs]
        result = forward(*fixed, *arrays)
        ctx.call = backward, (*fixed, *arrays, result)
        return torch.from_numpy(result)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        backward, arguments = ctx.call
        return (
            None,
            None,
            None,
            *(g if g is None else torch.from_numpy(g) for g in backward(*arguments, array(gradient))),
        )


def compiled(
    forward: Callable[..., Any], backward: Callable[..., Any], fixed: tuple[Any, ...], *inputs: Tensor
) -> Tensor:
    """``forward(*fixed, *inputs)``. `backward` also takes the result and its gradient, and gives one for each input."""
    return _Compiled.apply(forward, backward, fixed, *inputs)
