"""Loops in which each float stands for `LANES` points at once, so that they share every load of a centre.

LLVM's vectoriser takes one short vector at a time, and then waits for each step of an exponential. So such
loops are traced: they run once, on the stand-ins here, which write them out as wide instructions.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from symham.runtime.pointers import POINTER
from symham.runtime.tracing import DOUBLE, WIDEST_VECTORS, WORD, Bits, Mask, Real

LANES = 16
_VECTOR = ir.VectorType(DOUBLE, LANES)


@dataclass(frozen=True)
class Memory:
    """Floats, of which an entry takes one for each lane, or one for all if they are ``shared``."""

    builder: Any
    start: Any
    shared: bool

    def at(self, index: Bits | int) -> "Memory":
        offset = self.builder.mul(_word(index), WORD(1 if self.shared else LANES))
        return replace(self, start=self.builder.gep(self.start, [offset], inbounds=True))

    def __getitem__(self, index: Bits | int) -> Real:
        builder = self.builder
        if not self.shared:
            return Real(builder, builder.load(self._vector(index), align=8))
        first = builder.insert_element(_VECTOR(None), builder.load(self.at(index).start), WORD(0))
        return Real(builder, builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(0)))

    def __setitem__(self, index: Bits | int, value: Real | float) -> None:
        vector = value.value if isinstance(value, Real) else _VECTOR(value)
        if self.shared:
            self.builder.store(self.builder.extract_element(vector, WORD(0)), self.at(index).start)
        else:
            self.builder.store(vector, self._vector(index), align=8)

    def _vector(self, index: Bits | int) -> Any:
        return self.builder.bitcast(self.at(index).start, _VECTOR.as_pointer())


@dataclass(frozen=True)
class Lanes:
    """What a traced loop needs beside arithmetic."""

    builder: Any

    def range(self, start: Bits | int, stop: Bits | int, step: int = 1) -> Iterator[Bits]:
        """The body of a `for` over this runs once, and becomes that of a loop."""
        with cgutils.for_range_slice(self.builder, _word(start), _word(stop), WORD(step)) as (index, _):
            yield Bits(self.builder, index)

    def runs(self, start: Bits | int, stop: Bits | int, size: int) -> Iterator[tuple[Bits, Bits]]:
        """The start and the length of each run of at most some size."""
        for first in self.range(start, stop, size):
            left = self.builder.sub(_word(stop), first.value)
            length = self.builder.select(self.builder.icmp_signed("<", left, WORD(size)), left, WORD(size))
            yield first, Bits(self.builder, length)

    def scratch(self, size: int, shared: bool = False) -> Memory:
        """Room on the stack, not initialised."""
        with self.builder.goto_entry_block():  # Numba's `alloca_once` would fill it with zeros.
            room = self.builder.alloca(ir.ArrayType(DOUBLE if shared else _VECTOR, size))
        room.align = 64
        return Memory(self.builder, self.builder.bitcast(room, DOUBLE.as_pointer()), shared)

    def sums(self, count: int) -> Memory:
        """Room for so many, at minus zero: to add a number to that takes no instruction."""
        room = self.scratch(count)
        for k in range(count):
            room[k] = -0.0
        return room


def where(condition: Mask, if_true: Any, if_false: Any) -> Real:
    return condition.choose(if_true, if_false)


def in_lanes(function: Callable[[Lanes, Memory, Memory, Bits, Memory, Memory], None]) -> Any:
    """Let compiled code call a sum over columns, as ``(u, tiles, total, p, out)``. u and out have lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        set.add(builder.function.attributes, WIDEST_VECTORS)
        u, tiles, total, p, out = arguments
        u, out = (Memory(builder, pointer, shared=False) for pointer in (u, out))
        tiles, p = (Memory(builder, pointer, shared=True) for pointer in (tiles, p))
        function(Lanes(builder), u, tiles, Bits(builder, total), p, out)

    signature = types.none(POINTER, POINTER, types.intp, POINTER, POINTER)
    return intrinsic(lambda context, u, tiles, total, p, out: (signature, emit))


def _word(index: Bits | int) -> Any:
    return index.value if isinstance(index, Bits) else WORD(index)
