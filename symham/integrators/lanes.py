"""Vector instructions over lanes, each of which follows one trajectory.

A lone trajectory has one lane. It fills the vectors with a pack of like operations instead.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils

from symham.runtime.tracing import DOUBLE, Bits, Mask, Real

_FEATURES = numba.config.CPU_FEATURES
NATIVE = (
    8 if "+avx512f" in (binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES) else 4
)
PACK = 4


class FusingBuilder(ir.IRBuilder):
    """Fuses each sum with a product as it is written. LLVM's choice would depend on the width."""

    def fadd(self, a: Any, b: Any, **_: Any) -> Any:
        for product, other in ((a, b), (b, a)):
            if getattr(product, "opname", None) == "fmul":
                first, second, third = (Real(self, x) for x in (*product.operands, other))
                return first.instruction("fmuladd", second, third).value
        return super().fadd(a, b)

    def fsub(self, a: Any, b: Any, **_: Any) -> Any:
        if getattr(b, "opname", None) == "fmul":
            return self.fadd(self.fmul(self.fneg(b.operands[0]), b.operands[1]), a)
        return self.fadd(a, self.fneg(b))

    def fmul(self, a: Any, b: Any, **_: Any) -> Any:
        if isinstance(b, ir.Constant) and b in (b.type(1.0), b.type(-1.0)):  # An addition is quicker unfused.
            return a if b == b.type(1.0) else self.fneg(a)
        return super().fmul(a, b)


class Cell:
    """A variable, whose value may change in a loop or a branch."""

    def __init__(self, first: Real) -> None:
        self.builder, self.slot = first.builder, cgutils.alloca_once(first.builder, first.value.type)
        self.value = first

    @property
    def value(self) -> Real:
        return Real(self.builder, self.builder.load(self.slot))

    @value.setter
    def value(self, new: Real) -> None:
        self.builder.store(new.value, self.slot)


class Lanes:
    """Memory in rows, each of which has a float for every lane.

    An index is an `int`, over which loops are unrolled, or `Bits`, which are known only when the code runs.
    """

    def __init__(self, builder: Any, memory: Any, width: int) -> None:
        self.builder, self.memory, self.width = builder, memory, width
        self.pack = PACK if width == 1 else 1

    def _kind(self, rows: int) -> Any:
        return ir.VectorType(DOUBLE, rows * self.width) if rows * self.width > 1 else DOUBLE

    def _pointer(self, row: int, kind: Any) -> Any:
        start = self.builder.gep(self.memory, [cgutils.intp_t(row * self.width)], inbounds=True)
        return self.builder.bitcast(start, kind.as_pointer())

    def load(self, row: int, rows: int = 1) -> Real:
        return Real(self.builder, self.builder.load(self._pointer(row, self._kind(rows)), align=8))

    def store(self, row: int, value: Any) -> None:
        traced = self.real(value).value
        self.builder.store(traced, self._pointer(row, traced.type), align=8)

    def after(self, count: Any, rows: int) -> "Lanes":
        """The memory from `count` times so many rows on."""
        offset = (self.index(count) * (rows * self.width)).value
        return Lanes(self.builder, self.builder.gep(self.memory, [offset], inbounds=True), self.width)

    def index(self, count: Any) -> Bits:
        return Bits(self.builder, cgutils.intp_t(count)) if isinstance(count, int) else count

    def number(self, count: Any) -> Real:
        """An index as a float. It never looks constant here, so unrolled code fuses what a loop would."""
        return self.broadcast(self.builder.sitofp(self.index(count).value, DOUBLE))

    def count(self, row: int) -> Bits:
        """The whole number in the first lane of a row."""
        return Bits(
            self.builder, self.builder.fptosi(self.builder.load(self._pointer(row, DOUBLE)), cgutils.intp_t)
        )

    def real(self, value: Any) -> Real:
        """A constant in every lane. Anything else passes."""
        return Real(self.builder, self._kind(1)(float(value))) if isinstance(value, int | float) else value

    def broadcast(self, number: Any, rows: int = 1) -> Real:
        """One of LLVM's floats in every lane."""
        kind = self._kind(rows)
        if kind == DOUBLE:
            return Real(self.builder, number)
        first = self.builder.insert_element(kind(ir.Undefined), number, cgutils.int32_t(0))
        zeros = ir.VectorType(cgutils.int32_t, kind.count)(None)
        return Real(self.builder, self.builder.shuffle_vector(first, first, zeros))

    def spread(self, value: Any, rows: int) -> Any:
        """A value for each member of a pack."""
        return self.broadcast(value.value, rows) if rows > 1 and isinstance(value, Real) else value

    def joined(self, values: Sequence[Any]) -> Real:
        if len(values) == 1:
            return self.real(values[0])
        pack = self._kind(len(values))(ir.Undefined)
        for k, value in enumerate(values):
            pack = self.builder.insert_element(pack, self.real(value).value, cgutils.int32_t(k))
        return Real(self.builder, pack)

    def members(self, pack: Real) -> list[Real]:
        if pack.value.type == self._kind(1):
            return [pack]
        positions = map(cgutils.int32_t, range(pack.value.type.count))
        return [Real(self.builder, self.builder.extract_element(pack.value, k)) for k in positions]

    def any(self, mask: Mask) -> Any:
        """LLVM's truth value of whether the mask holds in any lane."""
        bits = self.builder.bitcast(mask.value, ir.IntType(self.width))
        return self.builder.icmp_unsigned("!=", bits, bits.type(0))

    def if_even(self, k: Any) -> Iterator[None]:
        if not isinstance(k, int):
            with self.builder.if_then((k & 1).equals(0).value):
                yield
        elif k % 2 == 0:
            yield

    def down_to_one(self, first: Any) -> Iterator[Any]:
        return iter(range(first, 0, -1)) if isinstance(first, int) else self._loop(first, 0, -1)

    def up_to(self, end: Any, first: int = 0) -> Iterator[Any]:
        return iter(range(first, end)) if isinstance(end, int) else self._loop(first, end, 1)

    def _loop(self, first: Any, end: Any, step: int) -> Iterator[Bits]:
        builder, before = self.builder, self.builder.block
        first, end, relation = self.index(first).value, self.index(end).value, "<" if step > 0 else ">"
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(builder.icmp_signed(relation, first, end), body, after)
        builder.position_at_end(body)
        index = builder.phi(first.type)
        index.add_incoming(first, before)
        yield Bits(builder, index)
        index.add_incoming(following := builder.add(index, index.type(step), flags=["nsw"]), builder.block)
        self.keep_rolled(builder.cbranch(builder.icmp_signed(relation, following, end), body, after))
        builder.position_at_end(after)

    def keep_rolled(self, branch: Any) -> None:
        """Have LLVM leave the loop that this branch closes as it is, which spares it most of its time."""
        module = self.builder.module
        settings = module.add_metadata([f"loop {len(module.metadata)}"])
        settings.operands = (settings, module.add_metadata(["llvm.loop.disable_nonforced"]))
        branch.set_metadata("llvm.loop", settings)


class Largest:
    """For each lane, the largest member of any pack that is added. It is at least 0, and passes over NaN."""

    def __init__(self, lanes: Lanes, sizes: Iterable[int] = (1,)) -> None:
        self.lanes, self.cells = (
            lanes,
            {size: Cell(lanes.joined([0.0] * size)) for size in sorted(set(sizes))},
        )

    def add(self, pack: Real, size: int = 1) -> None:
        self.cells[size].value = self.cells[size].value.at_least(pack)

    @property
    def value(self) -> Real:
        return paired(
            Real.at_least, [x for cell in self.cells.values() for x in self.lanes.members(cell.value)]
        )


def paired(operation: Callable[[Any, Any], Any], values: Sequence[Any]) -> Any:
    """Values combined as a balanced tree, so that few operations wait for each other."""
    if len(values) < 3:
        return reduce(operation, values)
    return operation(
        paired(operation, values[: len(values) // 2]), paired(operation, values[len(values) // 2 :])
    )
