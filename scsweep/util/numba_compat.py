"""A vector instruction for loops that the compiler does not vectorise.

It uses the internals of numba and llvmlite, and pyproject.toml bounds their versions for this.
"""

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
        target, at, factor, source, start = values
        target_type, _, _, source_type, _ = signature.args

        def address(array_type: Any, array: Any, position: Any) -> Any:
            data = context.make_array(array_type)(context, builder, array).data
            return builder.bitcast(builder.gep(data, [position]), _VECTOR.as_pointer())

        target_address = address(target_type, target, at)
        source_address = address(source_type, source, start)
        # The factor goes into the first lane, and is then copied to all of them.
        first = builder.insert_element(_VECTOR(None), factor, ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        product = builder.fmul(factors, builder.load(source_address, align=4), flags=["contract"])
        total = builder.fadd(builder.load(target_address, align=4), product, flags=["contract"])
        builder.store(total, target_address, align=4)

    return types.void(target, types.intp, types.float32, source, types.intp), generate
