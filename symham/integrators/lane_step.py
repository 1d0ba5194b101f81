"""Taylor steps in every lane, written in vector instructions."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from numba.core import cgutils

import symham.integrators.rows as rows
from symham.integrators.convolutions import Sums
from symham.integrators.lane_plan import (
    DEFECT,
    HIGHEST_ORDER,
    LOWEST_ORDER,
    SHARE,
    LanePlan,
    allowed_error,
    spaced,
)
from symham.integrators.lanes import Cell, Lanes, Largest, paired
from symham.integrators.recurrences import Expansion, Values
from symham.integrators.rows import POINT_ROWS
from symham.integrators.terms import POWER, QUOTIENT, SUM, Term, split
from symham.integrators.trip import APPROACH, EPSILON, EVENT, FLAT, GATE, GATE_STEP, POINT, TINY
from symham.runtime.tracing import Real, polynomial

MOST_UNROLLED = 8  # Inner sums, for a lone trajectory. Otherwise the orders are a loop.
MOST_UNROLLED_PACKS = 4  # Of coordinates.
MOST_GROWTH = 256.0
WAKING = 1e-60  # Of the largest of the first terms. A coordinate that starts from zero may err by this.
NEAREST = 0.8  # The share of the way to a pole that a step may go.
HEAD = 6  # A guard is bounded by the Bernstein coefficients of so many terms, less the sizes of the others.


def _inverse_root(x: Real, k: Real) -> Real:
    """x to the power -1/k, to a few percent: a float's bits are nearly its logarithm."""
    scaled = (x.bits >> 12).as_real() * (-1 / k) + (2.0**52 + (1023 * (1 + 1 / k) - 0.06) * 2.0**40)
    return (scaled.bits << 12).real


def _hides_a_wall(term: Term) -> bool:
    """Whether a term falls off so fast from its poles that, far from them, it moves no coordinate."""
    if term.rule == POWER:
        base, exponent = term.operands
        return not isinstance(exponent, Term) and exponent < (0 if split(base)[1].rule == SUM else -1.5)
    below = term.operands[1] if term.rule == QUOTIENT else None
    return below is not None and (2 if below.rule == SUM else 4) <= below.degree < math.inf


class LaneStep:
    """Writes steps in every lane. The field at the end of one judges it, and begins the next."""

    def __init__(self, plan: LanePlan, lanes: Lanes, theta: list[Real]) -> None:
        self.plan, self.lanes, self.theta, self.order = plan, lanes, theta, lanes.count(rows.ORDER)
        self.sums = plan.convolutions(lanes.width)
        self.stride, self.series = spaced(self.sums.end, lanes.width), lanes.after(plan.series, 1)
        self.point = [lanes.load(POINT_ROWS + i) for i in range(plan.dimension)]
        self.tolerance, self.sense, self.shortest = map(
            lanes.load, (rows.TOLERANCE, rows.SENSE, rows.SHORTEST)
        )

    def repeat(self) -> None:
        lanes, builder, plan = self.lanes, self.lanes.builder, self.plan
        most = Real(
            builder,
            builder.load(counter := builder.gep(lanes.memory, [cgutils.intp_t(rows.STEPS * lanes.width)])),
        )
        left, (top, step, after) = Cell(most), (builder.append_basic_block() for _ in range(3))
        builder.branch(top)
        builder.position_at_end(top)
        for i in {*range(plan.d), plan.clock}:
            self.point[i] = lanes.load(POINT_ROWS + i)
        values = Values(plan.motion, lanes, {"z": self.point, "theta": self.theta})
        for i in range(plan.d):
            lanes.store(plan.fields + i, values.outputs[i])
        with builder.if_then((left.value < most).value):
            self._judge(values)
            needed = lanes.any((lanes.load(rows.VERDICT) > 0) & (lanes.load(rows.ACTIVE) > 0))
            builder.cbranch(builder.or_(needed, (left.value < 1).value), after, step)
        builder.branch(step)
        builder.position_at_end(step)
        self._step(values)
        left.value = left.value - 1
        lanes.keep_rolled(builder.branch(top))
        builder.position_at_end(after)
        builder.store(left.value.value, counter)

    def _packs(self) -> Iterator[tuple[Lanes, int]]:
        """The memory from each pack of coordinates on, and its size."""
        size = self.lanes.pack
        whole, rest = divmod(self.plan.d, size)
        for k in self.lanes.up_to(whole if whole <= MOST_UNROLLED_PACKS else self.lanes.index(whole)):
            yield self.lanes.after(k, size), size
        if rest:
            yield self.lanes.after(whole, size), rest

    def _largest(self) -> Largest:
        size, d = self.lanes.pack, self.plan.d
        return Largest(self.lanes, {min(size, d), d % size or size})

    def _term(self, k: Any, i: int) -> Real:
        return self.series.after(k, self.stride).load(i)

    def _step(self, values: Values) -> None:
        plan, lanes = self.plan, self.lanes
        now, unit = lanes.load(rows.NOW), lanes.load(rows.UNIT)
        self._widen()
        self._expand(values, unit * self.sense)
        free = self._free_step(values, unit) * unit
        longest = free.at_most(lanes.load(rows.LONGEST))
        end = (now + longest).at_most(lanes.load(rows.LATEST))
        x = (end - now) * (1 / unit)
        for row, value in ((rows.BEFORE, now), (rows.NOW, end), (rows.REACHED, x), (rows.LONGEST, math.inf)):
            lanes.store(row, value)
        lanes.store(rows.UNIT, free.at_most(unit.at_least(2 * (end - now))))
        if plan.clock:
            lanes.store(POINT_ROWS + plan.clock, end * self.sense)
        vanished = ~(longest > 2 * EPSILON * now + TINY) | (self._advance(x) > 0)
        verdict = (end >= lanes.load(rows.WANTED)).choose(float(rows.DUE), 0.0)
        lanes.store(rows.VERDICT, verdict + vanished.choose(float(rows.VANISHED), 0.0))

    def _widen(self) -> None:
        """Take the state into the ranges and the series."""
        plan = self.plan
        for at, size in self._packs():
            z = at.load(POINT_ROWS, size)
            low, high = at.load(plan.low, size).at_most(z), at.load(plan.high, size).at_least(z)
            for row, value in ((plan.low, _whole(low)), (plan.high, _whole(high)), (plan.series, z)):
                at.store(row, value)

    def _expand(self, values: Values, rate: Real) -> None:
        """Store the series."""
        plan, lanes, builder, expansion = self.plan, self.lanes, self.lanes.builder, Expansion(values)
        for i, value in enumerate(values.outputs):
            self.series.store(i + self.stride * (i < plan.d), value * rate if i < plan.d else value)
        end = self.order + int(bool(plan.guards))
        if lanes.width > 1 or len(plan.motion.sums) > MOST_UNROLLED:
            for k in lanes.up_to(end, 1):
                self._one_order(expansion, k, rate)
            return
        after = builder.append_basic_block()
        for k in range(1, HIGHEST_ORDER + bool(plan.guards)):
            self._one_order(expansion, k, rate)
            if k + 1 >= LOWEST_ORDER and (k + 1 - bool(plan.guards)) % 2 == 0:
                with builder.if_then(end.equals(k + 1).value):
                    builder.branch(after)
        builder.branch(after)
        builder.position_at_end(after)

    def _one_order(self, expansion: Expansion, k: Any, rate: Real) -> None:
        """Store order k of the guards, and order k + 1 of the coordinates."""
        plan, values, memory = self.plan, expansion.values, self.series.after(k, self.stride)
        sums = Sums(self.sums, values, self.series, self.stride, k)
        factor = rate * (1 / (sums.order + 1))

        def of_point(i: int) -> Real:
            return memory.load(i) if i < plan.d else sums.order.equals(1).choose(rate, 0.0)

        def write(i: int, core: Any) -> None:
            own = values[split(plan.motion.outputs[i])[0]]
            own = factor * own if i < plan.d else own
            memory.store(i + self.stride * (i < plan.d), core * own if core else 0.0)

        expansion.linear_pass(of_point, sums, write)

    def _free_step(self, values: Values, unit: Real) -> Real:
        """The step, in units, at which the last two terms of each series reach its allowed error."""
        plan, lanes, orders = self.plan, self.lanes, (self.order, self.order - 1)

        def longest(ratios: Sequence[Real]) -> Real:
            return paired(
                Real.at_most, [_inverse_root(x, lanes.number(k)) for x, k in zip(ratios, orders, strict=True)]
            )

        first = self._largest()
        for at, size in self._packs():
            for row in range(plan.series, plan.series + 3 * self.stride, self.stride):
                first.add(abs(at.load(row, size)), size)
        floor, worst = WAKING * first.value, [self._largest() for _ in orders]
        for at, size in self._packs():
            ranges = (at.load(row, size) for row in (POINT_ROWS, plan.low, plan.high))
            allowed = allowed_error(*ranges, *(lanes.spread(x, size) for x in (self.tolerance, floor)))
            at.store(plan.bounds, allowed)
            weight = (1 / SHARE) / allowed
            for k, largest in zip(orders, worst, strict=True):
                largest.add(abs(at.after(k, self.stride).load(plan.series, size)) * weight, size)
        free, asked = longest([x.value for x in worst]).at_most(MOST_GROWTH), lanes.real(MOST_GROWTH)
        for i in plan.curved:
            size = paired(operator.add, [abs(self._term(k, i)) for k in range(3)])
            ratios = [abs(self._term(k, i)) * (1 / (size * self.tolerance + TINY)) for k in orders]
            asked = (ratios[0] >= 0).choose(asked.at_most(longest(ratios)), asked)
        if walls := [x for x in plan.motion.varying if _hides_a_wall(x)]:  # They must converge.
            tails = Largest(lanes)
            for term in walls:
                last, before = (abs(self._term(self.order - k, self.sums.row_of(term.index))) for k in (1, 2))
                ratio = (last + before) * (1 / abs(values[term]))
                tails.add((ratio < math.inf).choose(ratio, 0.0))
            asked = asked.at_most(NEAREST * _inverse_root(tails.value, lanes.number(self.order - 1)))
        return free.at_most(asked.at_least(self.shortest / unit)) if plan.curved or walls else free

    def _advance(self, x: Real) -> Real:
        """Sum the series, and keep their slopes and allowed defects. Returns whether any is not finite."""
        plan, lanes, broken = self.plan, self.lanes, self._largest()
        for at, size in self._packs():
            end, square, top = (
                lanes.spread(x, size),
                lanes.spread(x * x, size),
                at.after(self.order - 1, self.stride),
            )
            sums = [Cell(top.load(plan.series + parity * self.stride, size)) for parity in (0, 1)]
            slopes = [Cell(lanes.joined([0.0] * size)) for _ in sums]
            for pair in lanes.down_to_one((self.order >> 1) - 1):  # The odd and the even terms, side by side.
                terms = at.after(pair, 2 * self.stride)
                for parity, (total, slope) in enumerate(zip(sums, slopes, strict=True)):
                    slope.value = slope.value * square + total.value
                    total.value = total.value * square + terms.load(
                        plan.series + (parity - 1) * self.stride, size
                    )
            odd, even, odd_slope, even_slope = (cell.value for cell in (*sums, *slopes))
            mean = odd + even * end
            at.store(POINT_ROWS, at.load(plan.series, size) + mean * end)
            at.store(plan.slopes, end * (mean + end * (even + (2 * end) * (odd_slope + end * even_slope))))
            moved = lanes.spread(self.tolerance, size) * abs(mean * end)
            at.store(plan.bounds, DEFECT * (at.load(plan.bounds, size) + moved))
            broken.add((abs(mean) < math.inf).choose(0.0, 1.0), size)
        return broken.value

    def _judge(self, values: Values) -> None:
        """Compare the series at their end with the field there, since terms past the last may be large."""
        plan, lanes, d, suspect = self.plan, self.lanes, self.plan.d, self._largest()
        step = (lanes.load(rows.NOW) - lanes.load(rows.BEFORE)) * self.sense
        for at, size in self._packs():
            defect = abs(at.load(plan.slopes, size) - at.load(plan.fields, size) * lanes.spread(step, size))
            at.store(plan.slopes, defect)
            at.store(plan.defects, _whole(at.load(plan.defects, size).at_least(defect)))
            suspect.add((defect <= at.load(plan.bounds, size)).choose(0.0, 1.0), size)
        is_suspect, guarded, gaps = suspect.value > 0, lanes.real(0.0), []
        for j, (kind, mode, _) in enumerate(plan.guards):
            may_leave, end, moved = self._follow_guard(d + j, kind, self.point[mode])
            guarded, gap = may_leave.choose(float(rows.GUARDED), guarded), abs(end - values.outputs[d + j])
            if d + j not in plan.curved:
                continue
            gap = ((abs(step) > 2 * self.shortest) & (gap < math.inf)).choose(gap, 0.0)
            gaps.append((gap, (DEFECT * self.tolerance * moved).at_least(TINY)))
            is_suspect |= ~(gap <= gaps[-1][1])
        lanes.store(rows.VERDICT, verdict := lanes.load(rows.VERDICT) + guarded)

        with lanes.builder.if_then(lanes.any(is_suspect & (lanes.load(rows.ACTIVE) > 0)), likely=False):
            roundings, worst, of_guards = values.roundings(), self._largest(), Largest(lanes)
            for i in range(d):
                lanes.store(plan.fields + i, roundings[i])
            for at, size in self._packs():
                rounding = at.load(plan.fields, size) * lanes.spread(abs(step), size)
                worst.add(_fault(at.load(plan.slopes, size), at.load(plan.bounds, size), rounding), size)
            for (gap, bound), rounding in zip(gaps, [roundings[i] for i in plan.curved], strict=True):
                of_guards.add(_fault(gap, bound, rounding))
            lanes.store(rows.VERDICT, verdict + worst.value.at_least(of_guards.value))

    def _follow_guard(self, i: int, kind: int, mode: Real) -> tuple[Any, Real, Real]:
        """Whether a guard may have left its side in the last step, its value at the end, and its size."""
        x, terms = self.lanes.load(rows.REACHED), [self._term(k, i) for k in range(HEAD + 1)]
        rest, bound = Cell(self.lanes.real(0.0)), Cell(self.lanes.real(0.0))
        for k in self.lanes.down_to_one(self.order - HEAD):
            term = self._term(k + HEAD, i)
            rest.value, bound.value = rest.value * x + term, bound.value * x + abs(term)
        moved = polynomial(x, [*map(abs, terms[1:]), bound.value]) * x
        tail = math.prod([x] * (HEAD + 1), start=bound.value)
        return (
            _may_leave(kind, mode, terms, x, moved, tail),
            polynomial(x, [*terms, rest.value]),
            abs(terms[0]) + moved,
        )


def _whole(x: Real) -> Real:
    """A value that LLVM stores as it is. It would mask the store of a choice, which is far slower."""
    return x.instruction("arithmetic.fence")


def _fault(defect: Real, bound: Real, rounding: Real) -> Real:
    is_large = defect > bound.at_least(64 * EPSILON * rounding)
    return (defect < math.inf).choose(is_large.choose(float(rows.INACCURATE), 0.0), float(rows.UNDEFINED))


def _may_leave(kind: int, mode: Real, terms: Sequence[Real], x: Real, moved: Real, tail: Real) -> Any:
    """Whether a guard may leave its side within the step. It has `moved` by so much at most."""
    if kind == GATE:
        return moved > (abs(terms[0]) - (APPROACH * abs(terms[0])).at_least(FLAT)).at_least(0.0) + GATE_STEP
    departs = mode.equals(0) & (abs(terms[0]) + moved > 0)
    if kind == POINT:
        return departs
    factor: Any = mode if kind <= EVENT else 1.0
    points = []
    for k in range(HEAD + 1):
        points.append(terms[k] * factor * (1 / math.comb(HEAD, k)))
        factor = x * factor
    for first in range(1, HEAD + 1):
        points[first:] = [a + b for a, b in zip(points[first:], points[first - 1 : -1], strict=True)]
    dips = paired(Real.at_most, points) < tail
    return dips | departs if kind <= EVENT else dips
