"""Instructions that Numba does not give: the weighted sum that every stage is, and the queues' plumbing."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from symham.runtime.pointers import POINTER

LANES = 4  # Vectors are padded with zeros to a multiple of this length.


@intrinsic
def combine(
    context: Any, out: Any, base: Any, factor: Any, weights: Any, count: Any, rows: Any, width: Any
) -> Any:
    """out = base + factor * (the sum of `count` weighted rows).

    Written in vector instructions, since LLVM's own vector loops only start far above the usual dimensions.
    """
    block = ir.VectorType(ir.DoubleType(), LANES)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, base, factor, weights, count, rows, width = arguments

        def block_at(vector: Any, index: Any) -> Any:
            return builder.bitcast(builder.gep(vector, [index]), block.as_pointer())

        def add_product(total: Any, number: Any, values: Any) -> Any:
            numbers = block(None)
            for lane in range(LANES):
                numbers = builder.insert_element(numbers, number, cgutils.int32_t(lane))
            return builder.fadd(total, builder.fmul(numbers, values, flags=["contract"]), flags=["contract"])

        total = cgutils.alloca_once(builder, block)
        with cgutils.for_range_slice(builder, width.type(0), width, width.type(LANES)) as (column, _):
            builder.store(block(None), total)
            with cgutils.for_range(builder, count) as row:
                weight = builder.load(builder.gep(weights, [row.index]))
                values = builder.load(
                    block_at(rows, builder.add(builder.mul(row.index, width), column)), align=8
                )
                builder.store(add_product(builder.load(total), weight, values), total)
            result = add_product(builder.load(block_at(base, column), align=8), factor, builder.load(total))
            builder.store(result, block_at(out, column), align=8)

    return types.none(POINTER, POINTER, types.float64, POINTER, types.intp, POINTER, types.intp), emit


@intrinsic
def unpacked(context: Any, prototype: Any, numbers: Any) -> Any:
    """A named tuple like `prototype`, read from floats. Numba takes far longer to accept one from Python."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = (builder.load(builder.gep(arguments[1], [cgutils.intp_t(k)])) for k in range(len(prototype)))
        fields = [
            context.cast(builder, x, types.float64, kind) for x, kind in zip(floats, prototype, strict=True)
        ]
        return context.make_tuple(builder, prototype, fields)

    return prototype(prototype, POINTER), emit


@intrinsic
def claim(context: Any, counter: Any) -> Any:
    """The first entry of an array of integers, which is raised by 1 before another thread can read it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", first, first.type.pointee(1), "monotonic")

    return counter.dtype(counter), emit


@intrinsic
def keep_small(context: Any) -> Any:
    """Compile the calling function for size. To vectorise its short loops would take LLVM seconds."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("optsize")

    return types.none(), emit
