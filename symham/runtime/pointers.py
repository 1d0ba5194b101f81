"""Raw float64 pointers for compiled code.

Pointwise functions take pointers, not arrays: Numba compiles them several times faster, and threads
do not contend for a shared array's reference count.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

POINTER = types.CPointer(types.float64)


@intrinsic
def at(context: Any, vector: Any, offset: Any) -> Any:
    """A pointer to entry `offset` of a pointer or of a C-contiguous array, which must outlive it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = arguments[0]
        if isinstance(vector, types.Array):
            start = context.make_array(vector)(context, builder, start).data
        return builder.gep(start, [arguments[1]], inbounds=True)

    return POINTER(vector, types.intp), emit


@intrinsic(prefer_literal=True)
def scratch(context: Any, size: Any) -> Any:
    """Room for a constant number of floats on the calling function's stack, not initialised."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, ir.DoubleType(), size=max(size.literal_value, 1))

    return (POINTER(size), emit) if isinstance(size, types.IntegerLiteral) else None
