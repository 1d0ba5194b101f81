"""Operations on short vectors, as instructions: they run and compile faster than Numba's own loops."""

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


def _emit_copy(
    builder: Any, target: Any, target_step: Any, source: Any, source_step: Any, count: Any
) -> None:
    with cgutils.for_range(builder, count) as loop:
        value = builder.load(builder.gep(source, [builder.mul(loop.index, source_step)]))
        builder.store(value, builder.gep(target, [builder.mul(loop.index, target_step)]))


@intrinsic
def copy_spaced(
    context: Any, target: Any, target_step: Any, source: Any, source_step: Any, count: Any
) -> Any:
    """Copy entries that lie so many apart. Each loop of Numba's own takes it 20 ms to compile."""
    signature = types.none(POINTER, types.intp, POINTER, types.intp, types.intp)
    return signature, lambda context, builder, signature, arguments: _emit_copy(builder, *arguments)


@intrinsic
def copy(context: Any, target: Any, source: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source, count = arguments
        _emit_copy(builder, target, count.type(1), source, count.type(1), count)

    return types.none(POINTER, POINTER, types.intp), emit


@intrinsic
def fill(context: Any, target: Any, value: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, value, count = arguments
        with cgutils.for_range(builder, count) as loop:
            builder.store(value, builder.gep(target, [loop.index]))

    return types.none(POINTER, types.float64, types.intp), emit


@intrinsic
def add_multiple(context: Any, target: Any, factor: Any, source: Any, count: Any) -> Any:
    """target += factor * source."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, factor, source, count = arguments
        with cgutils.for_range(builder, count) as loop:
            place, value = builder.gep(target, [loop.index]), builder.load(builder.gep(source, [loop.index]))
            builder.store(builder.fadd(builder.load(place), builder.fmul(factor, value)), place)

    return types.none(POINTER, types.float64, POINTER, types.intp), emit


@intrinsic
def smaller(context: Any, a: Any, b: Any) -> Any:
    """`min` for code that every first simulation waits for. Numba compiles its own as a function."""
    kind = context.unify_types(types.unliteral(a), types.unliteral(b))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        compare = builder.fcmp_ordered if kind == types.float64 else builder.icmp_signed
        return builder.select(compare(">", *arguments), *arguments[::-1])

    return kind(kind, kind), emit


@intrinsic
def as_complex(context: Any, pairs: Any) -> Any:
    """The same memory, as complex numbers."""
    kind = types.CPointer(types.complex128)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(kind))

    return kind(POINTER), emit


@intrinsic
def claim(context: Any, counter: Any) -> Any:
    """The integer at a pointer, which is raised by 1 before another thread can read it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = builder.bitcast(arguments[0], cgutils.intp_t.as_pointer())
        return builder.atomic_rmw("add", word, cgutils.intp_t(1), "monotonic")

    return types.intp(POINTER), emit


@intrinsic
def keep_small(context: Any) -> Any:
    """Compile the calling function for size. To vectorise its short loops would take LLVM seconds."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("optsize")

    return types.none(), emit
