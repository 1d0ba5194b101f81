"""The inner sums of each order, side by side in vectors.

A sum is taken in two halves, from its middle to its ends, so that the newest coefficients come last. Those of
a square are the same. Halves are packed so as to fill the vectors of a lone trajectory, which still gets the
very bits that it would in a lane.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from symham.integrators.lanes import Cell, Lanes
from symham.integrators.recurrences import Inner, Program, Values
from symham.runtime.tracing import Real

PACKS_PER_LOOP = 12  # Their totals stay in registers.

Members = tuple[int, ...]  # The terms whose coefficients lie side by side.


class Half(NamedTuple):
    """The sum of low[i] high[k - i] for 0 < i < k/2, and its share of the term in the middle."""

    low: int
    high: int
    exponent: Any = None
    is_second: bool = False


Pack = Sequence[Half]


def _halves(inner: Inner) -> tuple[Half, Half]:
    return Half(*inner), Half(inner.right, inner.left, inner.exponent, inner.left != inner.right)


def _operands(pack: Pack) -> tuple[Members, Members]:
    return tuple(half.low for half in pack), tuple(half.high for half in pack)


class Convolutions:
    """The packs of a program's halves, in loops.

    Args:
        program: That whose sums they are.
        size: Of a pack.
        given: The terms whose coefficients lie in the first rows of each order anyway, or None for a row.

    Attributes:
        rows: Where each order keeps the operands of a pack.
        end: The rows of an order.
    """

    def __init__(self, program: Program, size: int, given: Sequence[int | None]) -> None:
        sums, packs = program.sums, list[Pack]()
        loose = [Half(*inner) for inner in sums if inner.left == inner.right]
        for weighted in (False, True):
            own = [x for x in sums if x.left != x.right and (x.exponent is not None) == weighted]
            whole = len(own) - len(own) % size
            for first in range(0, whole, size):  # Both packs of these read the same two series.
                packs += zip(*map(_halves, own[first : first + size]), strict=True)
            loose += [half for inner in own[whole:] for half in _halves(inner)]
        loose += loose[-1:] * (-len(loose) % size)
        self.size, self.loops = size, _in_loops([*packs, *zip(*[iter(loose)] * size, strict=True)])
        self.loop_of = {half: k for k, loop in enumerate(self.loops) for pack in loop for half in pack}
        self.rows: dict[Any, int] = {(index,): row for row, index in enumerate(given) if size == 1}
        operands = dict.fromkeys(x for loop in self.loops for pack in loop for x in _operands(pack))
        self.stored = [members for members in operands if members not in self.rows]
        first = len(given) + -len(given) % size
        self.rows |= {members: first + k * size for k, members in enumerate(self.stored)}
        self.end = first + len(self.stored) * size

    def row_of(self, index: int) -> int:
        return next(row + members.index(index) for members, row in self.rows.items() if index in members)


class Sums:
    """Those of order k. A loop is written when it is first needed, and an operand as soon as it is known.

    So few values wait in registers, which a large system would have to spill.
    """

    def __init__(self, plan: Convolutions, values: Values, series: Lanes, stride: int, k: Any) -> None:
        self.plan, self.values, self.series, self.stride, self.k = plan, values, series, stride, k
        self.order, self.totals = series.number(k), dict[Half, Real]()
        self.unstored: dict[int, list[Members]] = {}
        for members in plan.stored:
            for index in set(members):
                self.unstored.setdefault(index, []).append(members)

    def __getitem__(self, inner: Inner) -> Real:
        for half in _halves(inner):
            if half not in self.totals:
                self._write(self.plan.loops[self.plan.loop_of[half]])
        first, second = (self.totals[half] for half in _halves(inner))
        return first + second

    def are_known(self, sums: Sequence[Inner]) -> bool:
        return all(half in self.totals for inner in sums for half in _halves(inner))

    def keep(self, index: int, found: Mapping[int, Any]) -> None:
        """Store the packs that a term's coefficient completes."""
        for members in self.unstored.pop(index, ()):
            if all(member in found for member in members):
                pack = self.series.joined([found[member] or 0.0 for member in members])
                self.series.after(self.k, self.stride).store(self.plan.rows[members], pack)

    def _write(self, packs: Sequence[Pack]) -> None:
        lanes, k = self.series, self.k
        totals = [Cell(lanes.joined([0.0] * len(pack))) for pack in packs]
        weights = {key: self._weights(key) for pack in packs if (key := _weighting(pack))}

        def add_terms(i: Any, is_middle: bool) -> None:
            places = lanes.after(i, self.stride), lanes.after(k - i, self.stride)
            for pack, total in zip(packs, totals, strict=True):
                low, high = (
                    at.load(self.plan.rows[x], len(pack))
                    for at, x in zip(places, _operands(pack), strict=True)
                )
                low = low * weights[key][0].value if (key := _weighting(pack)) else low
                # The middle term goes to the first half, unless the two halves are one.
                shares = [0.5 if half.low == half.high else float(not half.is_second) for half in pack]
                if not is_middle:
                    total.value = low * high + total.value
                elif any(shares):
                    total.value = low * lanes.joined(shares) * high
            for weight, fall in weights.values():
                weight.value = weight.value - fall

        for _ in lanes.if_even(k):
            add_terms(k >> 1, True)
        for i in lanes.down_to_one((k - 1) >> 1):
            add_terms(i, False)
        for pack, total in zip(packs, totals, strict=True):
            self.totals.update(zip(pack, lanes.members(total.value), strict=True))

    def _weights(self, key: tuple[Any, ...]) -> tuple[Cell, Real]:
        """Coefficient i of a power's base counts (exponent + 1) i - k times. Returns that, and its slope."""
        lanes, slopes, firsts = self.series, list[Any](), list[Any]()
        for exponent, is_second in key:
            own = self.values.of_index[exponent[0]] if isinstance(exponent, tuple) else exponent
            slope = 0.0 if own is None else own + 1
            i = lanes.number(self.k - (self.k >> 1) if is_second else self.k >> 1)
            slopes.append(-slope if is_second else slope)
            firsts.append(1.0 if own is None else i * slope - self.order)
        return Cell(lanes.joined(firsts)), lanes.joined(slopes)


def _weighting(pack: Pack) -> tuple[Any, ...]:
    return tuple(half[2:] for half in pack) if any(half.exponent is not None for half in pack) else ()


def _in_loops(packs: Sequence[Pack]) -> list[list[Pack]]:
    """Packs that read the same series share a loop, and so their loads."""
    loops, waiting = list[list[Pack]]([[]]), list(packs)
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
