"""Vector instructions for compiled loops that the compiler would leave without them."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 8
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


@intrinsic
def add_scaled(typing: Any, target: Any, at: Any, factor: Any, source: Any, start: Any) -> Any:
    """``target[at : at + LANES] += factor * source[start : start + LANES]``, by flat position in float32 arrays."""
    if not all(array.dtype == types.float32 and array.layout == "C" for array in (target, source)):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(place: int) -> Any:
            array = context.make_array(signature.args[place])(context, builder, values[place])
            return builder.bitcast(builder.gep(array.data, [values[place + 1]]), _VECTOR.as_pointer())

        first = builder.insert_element(_VECTOR(None), values[2], ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        product = builder.fmul(factors, builder.load(address(3), align=4), flags=["contract"])
        total = builder.fadd(builder.load(address(0), align=4), product, flags=["contract"])
        builder.store(total, address(0), align=4)

    return types.void(target, types.intp, types.float32, source, types.intp), generate


@numba.njit(inline="always")
def exp(x: Any) -> Any:
    """In float32, to a part in 10⁶ for |x| < 87, and level beyond. The library's keeps a loop from vectorising."""
    x = np.float32(-87) if x < -87 else np.float32(87) if x > 87 else x
    twos = np.rint(x * np.float32(np.log2(np.e)))
    # ln 2 in two parts, of which the first multiplies exactly.
    r = x - twos * np.float32(0.693359375) - twos * np.float32(np.log(2) - 0.693359375)
    series = np.float32(1 / 24) + r * (np.float32(1 / 120) + r * np.float32(1 / 720))
    series = np.float32(1) + r * (np.float32(1) + r * (np.float32(1 / 2) + r * (np.float32(1 / 6) + r * series)))
    return series * np.int32((np.int32(twos) + np.int32(127)) << np.int32(23)).view(np.float32)
