"""Vector instructions for compiled loops over short rows, where the compiler's own checks cost more than the work."""

from typing import Any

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
