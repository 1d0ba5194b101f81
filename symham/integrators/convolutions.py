"""The inner sums of each order, side by side in vectors.

A sum is taken in two halves, from its ends to its middle, and those of a square are the same. Halves are
packed so as to fill the vectors of a lone trajectory, which still gets the very bits that it would in a lane.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from numba.core import cgutils

from symham.integrators.lanes import Lanes
from symham.integrators.recurrences import Inner, Program, Values
from symham.runtime.tracing import DOUBLE, Real

PACKS_PER_LOOP = 12  # Their totals stay in registers.

Members = tuple[int, ...]  # The terms whose coefficients lie side by side.


class Half(NamedTuple):
    """The sum of low[i] high[k - i] for 0 < i < k/2, and its share of the term in the middle."""

    low: int
    high: int
    exponent: Any = None
    is_second: bool = False


def _halves(inner: Inner) -> tuple[Half, Half]:
    return Half(*inner), Half(inner.right, inner.left, inner.exponent, inner.left != inner.right)


class Convolutions:
    """The packs of a program's halves.

    Attributes:
        rows: Where a loop over the orders keeps the series of each pack's operands.
        end: The row after the last of those.
    """

    def __init__(self, program: Program, size: int, order: int, first_row: int) -> None:
        self.sums, self.size, self.packs = program.sums, size, list[Sequence[Half]]()
        loose = [Half(*inner) for inner in self.sums if inner.left == inner.right]
        for weighted in (False, True):
            own = [x for x in self.sums if x.left != x.right and (x.exponent is not None) == weighted]
            whole = len(own) - len(own) % size
            for first in range(0, whole, size):  # Both packs of these read the same two series.
                self.packs += zip(*map(_halves, own[first : first + size]), strict=True)
            loose += [half for inner in own[whole:] for half in _halves(inner)]
        loose += loose[-1:] * (-len(loose) % size)
        self.packs += [loose[first : first + size] for first in range(0, len(loose), size)]
        self.loops = _in_loops(self.packs)
        self.packs = [pack for loop in self.loops for pack in loop]
        operands = dict.fromkeys(members for pack in self.packs for members in _operands(pack))
        self.rows = {members: first_row + k * size * (order + 1) for k, members in enumerate(operands)}
        self.end = first_row + len(operands) * size * (order + 1)

    def packed(self, lanes: Lanes, found: Mapping[int, Any]) -> dict[Members, Any]:
        """One order of each pack's operands. None stands for zero."""
        columns = {members: [found[index] for index in members] for members in self.rows}
        return {key: lanes.joined([x or 0.0 for x in xs]) if any(xs) else None for key, xs in columns.items()}

    def unrolled(self, values: Values, k: int, known: Sequence[Mapping[Members, Any]]) -> dict[Inner, Any]:
        """The sums of order k, from the orders so far. The terms that are known longest come first."""
        totals = []
        for pack in self.packs:
            (low, high), total = _operands(pack), None
            for i in range(k // 2, 0, -1):
                if known[i][low] and known[k - i][high]:
                    factor: Any = _weighted(values, pack, known[i][low], i / k)
                    if factor := _in_middle(values.lanes, pack, factor) if 2 * i == k else factor:
                        total = _fused(factor * known[k - i][high], total)
            totals.append(total)
        return self._joined(values.lanes, totals)

    def keep(self, lanes: Lanes, k: Any, found: Mapping[int, Any]) -> None:
        for members, pack in self.packed(lanes, found).items():
            lanes.after(k, self.size).store(self.rows[members], pack or lanes.joined([0.0] * self.size))

    def rolled(self, values: Values, k: Any) -> dict[Inner, Any]:
        """The sums of an order that is known only when the code runs, from those that were kept."""
        lanes, builder, one = values.lanes, values.lanes.builder, k.type(1)
        reciprocal, totals = 1 / lanes.broadcast(builder.sitofp(k, DOUBLE)), []

        def factors(pack: Sequence[Half], places: Sequence[Lanes], share: Any) -> tuple[Real, Real]:
            low, high = (
                at.load(self.rows[x], self.size) for at, x in zip(places, _operands(pack), strict=True)
            )
            return _weighted(values, pack, low, share), high

        middle, zero = lanes.after(builder.lshr(k, one), self.size), lanes.joined([0.0] * self.size).value
        for packs in self.loops:
            slots = [cgutils.alloca_once_value(builder, zero) for _ in packs]
            with builder.if_then(builder.not_(builder.trunc(k, cgutils.bool_t))):
                for slot, pack in zip(slots, packs, strict=True):
                    low, high = factors(pack, [middle] * 2, 0.5)
                    if own := _in_middle(lanes, pack, low):
                        builder.store((own * high).value, slot)
            with lanes.loop(one, builder.lshr(builder.add(k, one), one)) as i:
                places = lanes.after(i, self.size), lanes.after(builder.sub(k, i), self.size)
                share = lanes.broadcast(builder.sitofp(i, DOUBLE)) * reciprocal
                for slot, pack in zip(slots, packs, strict=True):
                    low, high = factors(pack, places, share)
                    builder.store((low * high + Real(builder, builder.load(slot))).value, slot)
            totals += [Real(builder, builder.load(slot)) for slot in slots]
        return self._joined(lanes, totals)

    def _joined(self, lanes: Lanes, totals: Sequence[Any]) -> dict[Inner, Any]:
        found: dict[Half, Any] = {}
        for pack, total in zip(self.packs, totals, strict=True):
            found.update(zip(pack, lanes.members(total) if total else [None] * self.size, strict=True))
        pairs = {inner: [found[half] for half in _halves(inner)] for inner in self.sums}
        return {inner: a + b if a and b else a or b for inner, (a, b) in pairs.items()}


def _operands(pack: Sequence[Half]) -> tuple[Members, Members]:
    return tuple(half.low for half in pack), tuple(half.high for half in pack)


def _in_loops(packs: Sequence[Sequence[Half]]) -> list[list[Sequence[Half]]]:
    """Packs that read the same series share a loop, and so their loads."""
    loops, waiting = list[list[Sequence[Half]]]([[]]), list(packs)
    while waiting:
        group = [waiting.pop(0)]
        for pack in group:
            shared = set(_operands(pack))
            group += (near := [other for other in waiting if shared.intersection(_operands(other))])
            waiting = [other for other in waiting if other not in near]
        for first in range(0, len(group), PACKS_PER_LOOP):
            if len(loops[-1]) + len(some := group[first : first + PACKS_PER_LOOP]) > PACKS_PER_LOOP:
                loops.append([])
            loops[-1] += some
    return loops


def _weighted(values: Values, pack: Sequence[Half], low: Real, share: Any) -> Real:
    """Coefficient i of a power's base counts (exponent + 1) i/k - 1 times. The `share` is i/k."""

    def weight(half: Half) -> Any:
        if half.exponent is None:
            return 1.0
        exponent = values.of_index[half.exponent[0]] if isinstance(half.exponent, tuple) else half.exponent
        return (1 - share if half.is_second else share) * (exponent + 1) - 1

    if all(half.exponent is None for half in pack):
        return low
    weights = {half[2:]: weight(half) for half in pack}
    return low * values.lanes.joined([weights[half[2:]] for half in pack])


def _in_middle(lanes: Lanes, pack: Sequence[Half], low: Real) -> Real | None:
    """The middle term goes to the first half, unless the two halves are one."""
    shares = [0.5 if half.low == half.high else float(not half.is_second) for half in pack]
    return low * lanes.joined(shares) if any(shares) else None


def _fused(product: Real, total: Real | None) -> Real:
    """A lone product is rounded, as it would be on its way out of a pack."""
    return product.instruction("arithmetic.fence") if total is None else product + total
