"""Taylor steps and their projection, written in vector instructions for one equation."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

import symham.integrators.rows as rows
from symham.integrators.convolutions import Convolutions, Sums
from symham.integrators.lanes import NATIVE, PACK, Cell, FusingBuilder, Lanes, Largest, paired
from symham.integrators.projection import DEPENDENT, LAST_CORRECTION, MOST_CURVATURE
from symham.integrators.recurrences import Expansion, Program, Values
from symham.integrators.rows import POINT_ROWS
from symham.integrators.terms import POWER, QUOTIENT, SUM, Term, degree, split
from symham.integrators.trip import APPROACH, EPSILON, EVENT, FLAT, GATE, GATE_STEP, POINT, TINY
from symham.runtime.jit import jit
from symham.runtime.pointers import POINTER
from symham.runtime.tracing import WIDEST_VECTORS, Real, polynomial

LOWEST_ORDER, HIGHEST_ORDER = 12, 22
MOST_CACHED = 24  # Inner sums. With more, high orders outgrow the fastest cache.
MOST_UNROLLED = 8  # Inner sums, for a lone trajectory. Otherwise the orders are a loop.
MOST_UNROLLED_PACKS = 4  # Of coordinates.
SHARE = 0.1  # Of the allowed error, for the last terms. A round of steps passes between two projections.
MOST_GROWTH = 256.0
WAKING = 1e-60  # Of the largest of the first terms. A coordinate that starts from zero may err by this.
DEFECT = 100.0  # The defect of a step, in allowed errors, is about its order times its error.
NEAREST = 0.8  # The share of the way to a pole that a step may go.
HEAD = 6  # A guard is bounded by the Bernstein coefficients of so many terms, less the sizes of the others.

# For the callers of `stride` and `settle`, whose instructions must stay as they are written.
as_written = jit(no_cfunc_wrapper=True, no_cpython_wrapper=True, fastmath=False)


class TaylorSteps:
    """The steps of one equation.

    Args:
        motion: Generated code that writes the field, and then the guards.
        invariants: Generated code that writes each invariant and its gradient.
        coordinates: Their number.
        dimension: That of a point.
        clock: Its position, or 0.
        parameters: The length of theta.
        guards: As `Trip.kinds`.
    """

    def __init__(
        self,
        motion: Callable[..., None],
        invariants: Callable[..., None],
        coordinates: int,
        dimension: int,
        clock: int,
        parameters: int,
        guards: Sequence[tuple[int, int, int]],
    ) -> None:
        self.d, self.dimension, self.clock = coordinates, dimension, clock
        self.parameters, self.guards = parameters, guards
        self.motion, self.invariants = (
            Program(f, coordinates, dimension, clock, parameters) for f in (motion, invariants)
        )
        # The series of a guard that is linear is as good as those of the coordinates.
        self.curved = [i for i, x in enumerate(self.motion.outputs) if i >= coordinates and degree(x) > 1]
        self.low, self.high = POINT_ROWS + dimension, POINT_ROWS + dimension + coordinates
        self.defects, self.targets = self.high + coordinates, self.high + 2 * coordinates
        # What a step keeps for its judgement, and then the series.
        self.fields = self.targets + len(self.invariants.outputs) // (coordinates + 1)
        self.slopes, self.bounds = self.fields + coordinates, self.fields + 2 * coordinates
        self.series, self.wide = -(-(self.bounds + coordinates) // PACK) * PACK, NATIVE

    def convolutions(self, width: int) -> Convolutions:
        given = [*self.motion.coordinates, *[None] * len(self.guards)]
        return Convolutions(self.motion, PACK if width == 1 else 1, given)

    def layout(self, is_lone: bool, tolerance: float) -> dict[str, int]:
        """The fields of a `Trip` that describe these steps."""
        lanes, digits = 1 if is_lone else self.wide, -math.log10(SHARE * tolerance)
        half = 0.6 * digits + 3 if len(self.motion.sums) <= MOST_CACHED else 0.4 * digits + 3.2
        order = min(max(2 * round(half), LOWEST_ORDER), HIGHEST_ORDER)
        per_order = _spaced(self.convolutions(lanes).end, lanes)
        sizes = {
            "series": self.series,
            "per_order": per_order,
            "lane_rows": self.series + (order + 2) * per_order + PACK,
        }
        return {"lanes": lanes, "wide": self.wide, "order": order, **sizes}

    def stride(self, width: int) -> Any:
        """`stride(lanes, data)` for compiled callers. It steps until a lane needs attention."""
        return _instructions(lambda lanes, theta: _Step(self, lanes, theta).repeat(), width, self.parameters)

    def settle(self) -> Any:
        """`settle(lanes, data)` for compiled callers."""
        return _instructions(lambda lanes, theta: _settle(self, lanes, theta), self.wide, self.parameters)


def _spaced(count: int, width: int) -> int:
    """Rows for an order. Orders that lay a multiple of many cache lines apart would crowd each other out."""
    return count + max(8 // width, 1) * (count * width % 64 == 0)


def _instructions(write: Callable[[Lanes, list[Real]], None], width: int, parameters: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        set.add(builder.function.attributes, WIDEST_VECTORS)
        numbers = [builder.load(builder.gep(arguments[1], [cgutils.intp_t(k)])) for k in range(parameters)]
        lanes = Lanes(FusingBuilder(builder.block), arguments[0], width)
        write(lanes, [lanes.broadcast(number) for number in numbers])
        builder.position_at_end(lanes.builder.block)

    return intrinsic(lambda context, lanes, data: (types.none(POINTER, POINTER), emit))


def _allowed(z: Real, low: Real, high: Real, tolerance: Real, floor: Any) -> Real:
    """As `allow_errors`. The range must hold z."""
    keeps_sign, extent = low.at_least(-high) > 0, high - low
    own = keeps_sign.choose(tolerance * extent.at_most(abs(z)), tolerance * extent + floor)
    return own + (EPSILON * abs(z) + TINY)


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


class _Step:
    """Writes steps in every lane. The field at the end of one judges it, and begins the next."""

    def __init__(self, steps: TaylorSteps, lanes: Lanes, theta: list[Real]) -> None:
        self.steps, self.lanes, self.theta, self.order = steps, lanes, theta, lanes.count(rows.ORDER)
        self.sums = steps.convolutions(lanes.width)
        self.stride, self.series = _spaced(self.sums.end, lanes.width), lanes.after(steps.series, 1)
        self.point = [lanes.load(POINT_ROWS + i) for i in range(steps.dimension)]
        self.tolerance, self.sense, self.shortest = map(
            lanes.load, (rows.TOLERANCE, rows.SENSE, rows.SHORTEST)
        )

    def repeat(self) -> None:
        lanes, builder, steps = self.lanes, self.lanes.builder, self.steps
        most = Real(
            builder,
            builder.load(counter := builder.gep(lanes.memory, [cgutils.intp_t(rows.STEPS * lanes.width)])),
        )
        left, (top, step, after) = Cell(most), (builder.append_basic_block() for _ in range(3))
        builder.branch(top)
        builder.position_at_end(top)
        for i in {*range(steps.d), steps.clock}:
            self.point[i] = lanes.load(POINT_ROWS + i)
        values = Values(steps.motion, lanes, {"z": self.point, "theta": self.theta})
        for i in range(steps.d):
            lanes.store(steps.fields + i, values.outputs[i])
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
        whole, rest = divmod(self.steps.d, size)
        for k in self.lanes.up_to(whole if whole <= MOST_UNROLLED_PACKS else self.lanes.index(whole)):
            yield self.lanes.after(k, size), size
        if rest:
            yield self.lanes.after(whole, size), rest

    def _largest(self) -> Largest:
        size, d = self.lanes.pack, self.steps.d
        return Largest(self.lanes, {min(size, d), d % size or size})

    def _term(self, k: Any, i: int) -> Real:
        return self.series.after(k, self.stride).load(i)

    def _step(self, values: Values) -> None:
        steps, lanes = self.steps, self.lanes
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
        if steps.clock:
            lanes.store(POINT_ROWS + steps.clock, end * self.sense)
        vanished = ~(longest > 2 * EPSILON * now + TINY) | (self._advance(x) > 0)
        verdict = (end >= lanes.load(rows.WANTED)).choose(float(rows.DUE), 0.0)
        lanes.store(rows.VERDICT, verdict + vanished.choose(float(rows.VANISHED), 0.0))

    def _widen(self) -> None:
        """Take the state into the ranges and the series."""
        steps = self.steps
        for at, size in self._packs():
            z = at.load(POINT_ROWS, size)
            low, high = at.load(steps.low, size).at_most(z), at.load(steps.high, size).at_least(z)
            for row, value in ((steps.low, _whole(low)), (steps.high, _whole(high)), (steps.series, z)):
                at.store(row, value)

    def _expand(self, values: Values, rate: Real) -> None:
        """Store the series."""
        steps, lanes, builder, expansion = self.steps, self.lanes, self.lanes.builder, Expansion(values)
        for i, value in enumerate(values.outputs):
            self.series.store(i + self.stride * (i < steps.d), value * rate if i < steps.d else value)
        end = self.order + int(bool(steps.guards))
        if lanes.width > 1 or len(steps.motion.sums) > MOST_UNROLLED:
            for k in lanes.up_to(end, 1):
                self._one_order(expansion, k, rate)
            return
        after = builder.append_basic_block()
        for k in range(1, HIGHEST_ORDER + bool(steps.guards)):
            self._one_order(expansion, k, rate)
            if k + 1 >= LOWEST_ORDER and (k + 1 - bool(steps.guards)) % 2 == 0:
                with builder.if_then(end.equals(k + 1).value):
                    builder.branch(after)
        builder.branch(after)
        builder.position_at_end(after)

    def _one_order(self, expansion: Expansion, k: Any, rate: Real) -> None:
        """Store order k of the guards, and order k + 1 of the coordinates."""
        steps, values, memory = self.steps, expansion.values, self.series.after(k, self.stride)
        sums = Sums(self.sums, values, self.series, self.stride, k)
        factor = rate * (1 / (sums.order + 1))

        def of_point(i: int) -> Real:
            return memory.load(i) if i < steps.d else sums.order.equals(1).choose(rate, 0.0)

        def write(i: int, core: Any) -> None:
            own = values[split(steps.motion.outputs[i])[0]]
            own = factor * own if i < steps.d else own
            memory.store(i + self.stride * (i < steps.d), core * own if core else 0.0)

        expansion.linear_pass(of_point, sums, write)

    def _free_step(self, values: Values, unit: Real) -> Real:
        """The step, in units, at which the last two terms of each series reach its allowed error."""
        steps, lanes, orders = self.steps, self.lanes, (self.order, self.order - 1)

        def longest(ratios: Sequence[Real]) -> Real:
            return paired(
                Real.at_most, [_inverse_root(x, lanes.number(k)) for x, k in zip(ratios, orders, strict=True)]
            )

        first = self._largest()
        for at, size in self._packs():
            for row in range(steps.series, steps.series + 3 * self.stride, self.stride):
                first.add(abs(at.load(row, size)), size)
        floor, worst = WAKING * first.value, [self._largest() for _ in orders]
        for at, size in self._packs():
            ranges = (at.load(row, size) for row in (POINT_ROWS, steps.low, steps.high))
            allowed = _allowed(*ranges, *(lanes.spread(x, size) for x in (self.tolerance, floor)))
            at.store(steps.bounds, allowed)
            weight = (1 / SHARE) / allowed
            for k, largest in zip(orders, worst, strict=True):
                largest.add(abs(at.after(k, self.stride).load(steps.series, size)) * weight, size)
        free, asked = longest([x.value for x in worst]).at_most(MOST_GROWTH), lanes.real(MOST_GROWTH)
        for i in steps.curved:
            size = paired(operator.add, [abs(self._term(k, i)) for k in range(3)])
            ratios = [abs(self._term(k, i)) * (1 / (size * self.tolerance + TINY)) for k in orders]
            asked = (ratios[0] >= 0).choose(asked.at_most(longest(ratios)), asked)
        if walls := [x for x in steps.motion.varying if _hides_a_wall(x)]:  # They must converge.
            tails = Largest(lanes)
            for term in walls:
                last, before = (abs(self._term(self.order - k, self.sums.row_of(term.index))) for k in (1, 2))
                ratio = (last + before) * (1 / abs(values[term]))
                tails.add((ratio < math.inf).choose(ratio, 0.0))
            asked = asked.at_most(NEAREST * _inverse_root(tails.value, lanes.number(self.order - 1)))
        return free.at_most(asked.at_least(self.shortest / unit)) if steps.curved or walls else free

    def _advance(self, x: Real) -> Real:
        """Sum the series, and keep their slopes and allowed defects. Returns whether any is not finite."""
        steps, lanes, broken = self.steps, self.lanes, self._largest()
        for at, size in self._packs():
            end, square, top = (
                lanes.spread(x, size),
                lanes.spread(x * x, size),
                at.after(self.order - 1, self.stride),
            )
            sums = [Cell(top.load(steps.series + parity * self.stride, size)) for parity in (0, 1)]
            slopes = [Cell(lanes.joined([0.0] * size)) for _ in sums]
            for pair in lanes.down_to_one((self.order >> 1) - 1):  # The odd and the even terms, side by side.
                terms = at.after(pair, 2 * self.stride)
                for parity, (total, slope) in enumerate(zip(sums, slopes, strict=True)):
                    slope.value = slope.value * square + total.value
                    total.value = total.value * square + terms.load(
                        steps.series + (parity - 1) * self.stride, size
                    )
            odd, even, odd_slope, even_slope = (cell.value for cell in (*sums, *slopes))
            mean = odd + even * end
            at.store(POINT_ROWS, at.load(steps.series, size) + mean * end)
            at.store(steps.slopes, end * (mean + end * (even + (2 * end) * (odd_slope + end * even_slope))))
            moved = lanes.spread(self.tolerance, size) * abs(mean * end)
            at.store(steps.bounds, DEFECT * (at.load(steps.bounds, size) + moved))
            broken.add((abs(mean) < math.inf).choose(0.0, 1.0), size)
        return broken.value

    def _judge(self, values: Values) -> None:
        """Compare the series at their end with the field there, since terms past the last may be large."""
        steps, lanes, d, suspect = self.steps, self.lanes, self.steps.d, self._largest()
        step = (lanes.load(rows.NOW) - lanes.load(rows.BEFORE)) * self.sense
        for at, size in self._packs():
            defect = abs(at.load(steps.slopes, size) - at.load(steps.fields, size) * lanes.spread(step, size))
            at.store(steps.slopes, defect)
            at.store(steps.defects, _whole(at.load(steps.defects, size).at_least(defect)))
            suspect.add((defect <= at.load(steps.bounds, size)).choose(0.0, 1.0), size)
        is_suspect, guarded, gaps = suspect.value > 0, lanes.real(0.0), []
        for j, (kind, mode, _) in enumerate(steps.guards):
            may_leave, end, moved = self._follow_guard(d + j, kind, self.point[mode])
            guarded, gap = may_leave.choose(float(rows.GUARDED), guarded), abs(end - values.outputs[d + j])
            if d + j not in steps.curved:
                continue
            gap = ((abs(step) > 2 * self.shortest) & (gap < math.inf)).choose(gap, 0.0)
            gaps.append((gap, (DEFECT * self.tolerance * moved).at_least(TINY)))
            is_suspect |= ~(gap <= gaps[-1][1])
        lanes.store(rows.VERDICT, verdict := lanes.load(rows.VERDICT) + guarded)

        with lanes.builder.if_then(lanes.any(is_suspect & (lanes.load(rows.ACTIVE) > 0)), likely=False):
            roundings, worst, of_guards = values.roundings(), self._largest(), Largest(lanes)
            for i in range(d):
                lanes.store(steps.fields + i, roundings[i])
            for at, size in self._packs():
                rounding = at.load(steps.fields, size) * lanes.spread(abs(step), size)
                worst.add(_fault(at.load(steps.slopes, size), at.load(steps.bounds, size), rounding), size)
            for (gap, bound), rounding in zip(gaps, [roundings[i] for i in steps.curved], strict=True):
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


def _settle(steps: TaylorSteps, lanes: Lanes, theta: list[Real]) -> None:
    """One iteration of `project` in each lane. It leaves no `ROOM` where that was the last."""
    d, z = steps.d, [lanes.load(POINT_ROWS + i) for i in range(steps.dimension)]
    values = Values(steps.invariants, lanes, {"z": z, "theta": theta})
    tolerance, room, roundings = lanes.load(rows.TOLERANCE), lanes.load(rows.ROOM), values.roundings()
    allowed = []
    for i, x in enumerate(z[:d]):  # A coordinate whose series have been exact is not moved.
        low, high = lanes.load(steps.low + i).at_most(x), lanes.load(steps.high + i).at_least(x)
        shown = DEFECT * lanes.load(steps.defects + i) + EPSILON * abs(x)
        allowed.append(_allowed(x, low, high, tolerance, 0.0).at_most(shown))
    earlier: list[tuple[dict[int, Real], Real, Real]] = []
    moves, longest = dict[int, Real](), lanes.real(0.0)
    for k, first in enumerate(range(0, len(values.outputs), d + 1)):
        value, target = values.outputs[first], lanes.load(steps.targets + k)
        lanes.store(steps.targets + k, target.equals(target).choose(target, value))
        residual = (abs(value - target) > EPSILON / 2 * roundings[first]).choose(value - target, 0.0)
        partials = enumerate(steps.invariants.outputs[first + 1 : first + d + 1])
        gradient = {i: values[x] * allowed[i] for i, x in partials if isinstance(x, Term) or x}
        if not gradient:
            continue
        whole = paired(operator.add, [x * x for x in gradient.values()])
        for other, reciprocal, mended in earlier:
            if products := [gradient[i] * x for i, x in other.items() if i in gradient]:
                overlap = paired(operator.add, products) * reciprocal
                gradient |= {i: gradient.get(i, 0.0) - overlap * x for i, x in other.items()}
                residual -= overlap * mended
        left = paired(operator.add, [x * x for x in gradient.values()])
        independent = left > DEPENDENT * whole
        reciprocal = independent.choose(1 / left, 0.0)
        gradient = {i: independent.choose(x, 0.0) for i, x in gradient.items()}
        square = residual * reciprocal * residual
        reachable = square <= room * room
        residual, longest = reachable.choose(residual, 0.0), longest.at_least(reachable.choose(square, 0.0))
        earlier.append((gradient, reciprocal, residual))
        moves |= {i: moves.get(i, 0.0) + residual * reciprocal * x for i, x in gradient.items()}
    for i, move in moves.items():
        lanes.store(POINT_ROWS + i, (longest > 0).choose(z[i] - move * allowed[i], z[i]))
    goes_on = longest * tolerance * tolerance >= LAST_CORRECTION**2
    lanes.store(rows.ROOM, goes_on.choose(room.at_most(MOST_CURVATURE * longest * tolerance), 0.0))
