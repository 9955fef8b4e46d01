"""Compiled loops as differentiable steps of torch, on the CPU."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from scsweep.util.compiling import cached_njit

# Sums may be reordered, which lets them use vector instructions. NaN and infinity still spread.
kernel = cached_njit(nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")


def array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, forward: Any, backward: Any, fixed: tuple[Any, ...], *inputs: Tensor) -> Tensor:
        arrays = [array(tensor) for tensor in inputs]
        result = forward(*fixed, *arrays)
        ctx.backward_kernel = backward
        ctx.arguments = (*fixed, *arrays, result)
        return torch.from_numpy(result)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        arrays = ctx.backward_kernel(*ctx.arguments, array(gradient))
        to_inputs = [None if to_input is None else torch.from_numpy(to_input) for to_input in arrays]
        # The two functions and the fixed arguments have no gradient.
        return None, None, None, *to_inputs


def compiled(
    forward: Callable[..., Any], backward: Callable[..., Any], fixed: tuple[Any, ...], *inputs: Tensor
) -> Tensor:
    """``forward(*fixed, *inputs)``. `backward` also takes the result and its gradient, and gives one for each input."""
    return _Compiled.apply(forward, backward, fixed, *inputs)


@numba.njit(inline="always")
def exp(x: Any) -> Any:
    """In float32, to a part in 10⁶ for |x| < 87, and constant beyond. NumPy's would keep a loop from vectorising."""
    if x < -87:
        x = np.float32(-87)
    elif x > 87:
        x = np.float32(87)
    # exp(x) = 2^twos × exp(r), where r is small enough for a Taylor series.
    twos = np.rint(x * np.float32(np.log2(np.e)))
    # ln 2 in two parts, of which the first multiplies exactly.
    r = x - twos * np.float32(0.693359375) - twos * np.float32(np.log(2) - 0.693359375)
    series = np.float32(1 / 24) + r * (np.float32(1 / 120) + r * np.float32(1 / 720))
    series = np.float32(1) + r * (np.float32(1) + r * (np.float32(1 / 2) + r * (np.float32(1 / 6) + r * series)))
    # A power of two is a float with only its exponent bits set.
    power = np.int32((np.int32(twos) + np.int32(127)) << np.int32(23)).view(np.float32)
    return series * power
