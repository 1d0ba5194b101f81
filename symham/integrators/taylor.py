"""Taylor steps and their projection, written in vector instructions for one equation."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

import symham.integrators.course as rows
from symham.integrators.convolutions import Convolutions
from symham.integrators.course import EVENT, FLAT, GATE, GATE_STEP, POINT, POINT_ROWS
from symham.integrators.flow import EPSILON, TINY
from symham.integrators.lanes import NATIVE, PACK, FusingBuilder, Lanes, paired
from symham.integrators.projection import DEPENDENT, LAST_CORRECTION, MOST_CURVATURE
from symham.integrators.recurrences import Expansion, Program, Values
from symham.integrators.terms import POWER, QUOTIENT, SUM, Term, degree
from symham.runtime.jit import jit
from symham.runtime.pointers import POINTER
from symham.runtime.tracing import DOUBLE, WIDEST_VECTORS, Real, polynomial

MOST_UNROLLED = 10  # Inner sums. With more, the orders are a loop, which compiles far faster.
MOST_GROWTH = 256.0
WAKING = 1e-60  # Of the largest coordinate. One that starts from zero may err by this.
DEFECT = 100.0  # The defect of a step, in allowed errors, is about its order times its error.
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
        guards: As `Trip.guards`.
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
        moving = [i < coordinates or i == clock for i in range(dimension)]
        self.motion, self.invariants = (
            Program(motion, moving, parameters),
            Program(invariants, moving, parameters),
        )
        self.low, self.high = POINT_ROWS + dimension, POINT_ROWS + dimension + coordinates
        self.defects, self.targets = self.high + coordinates, self.high + 2 * coordinates
        self.series = self.targets + len(self.invariants.outputs) // (coordinates + 1)
        self.per_order = coordinates + len(guards)
        self.is_rolled = len(self.motion.sums) > MOST_UNROLLED
        self.order, self.wide = 16 if self.is_rolled else 18, NATIVE

    def convolutions(self, width: int) -> Convolutions:
        """Their rows follow the series, and some rows that sums of the series may read past its end."""
        first = self.series + (self.order + 2) * self.per_order + PACK
        return Convolutions(self.motion, PACK if width == 1 else 1, self.order, first + -first % PACK)

    def layout(self, is_lone: bool) -> dict[str, int]:
        """The fields of a `Course` that describe these steps."""
        lanes = 1 if is_lone else self.wide
        sizes = {"series": self.series, "lane_rows": self.convolutions(lanes).end}
        return {"lanes": lanes, "wide": self.wide, "order": self.order, **sizes}

    def stride(self, width: int) -> Any:
        """`stride(lanes, data)` for compiled callers. It steps until a lane needs attention."""
        return _instructions(lambda lanes, theta: _Step(self, lanes, theta).repeat(), width, self.parameters)

    def settle(self) -> Any:
        """`settle(lanes, data)` for compiled callers."""
        return _instructions(lambda lanes, theta: _settle(self, lanes, theta), self.wide, self.parameters)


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
    spans_zero, extent = (low <= 0) & (high >= 0), high - low
    scale = spans_zero.choose(extent, extent.at_most(abs(z)))
    return tolerance * scale + (EPSILON * abs(z) + (spans_zero.choose(floor, 0.0) + TINY))


def _inverse_root(x: Real, k: int) -> Real:
    """x to the power -1/k, to a few percent: a float's bits are nearly its logarithm."""
    scaled = (x.bits >> 12).as_real() * (-1 / k) + (2.0**52 + (1023 * (1 + 1 / k) - 0.06) * 2.0**40)
    return (scaled.bits << 12).real


def _hides_a_wall(term: Term) -> bool:
    """Whether a term falls off so fast from its poles that, far from them, it moves no coordinate."""
    if term.rule == POWER:
        return not isinstance(term.operands[1], Term) and term.operands[1] < -1.5
    below = term.operands[1] if term.rule == QUOTIENT else None
    return below is not None and (2 if below.rule == SUM else 4) <= below.degree < math.inf


class _Step:
    """Writes one step in every lane."""

    def __init__(self, steps: TaylorSteps, lanes: Lanes, theta: list[Real]) -> None:
        self.steps, self.lanes, self.theta, self.order = steps, lanes, theta, steps.order
        self.packs, self.last = lanes.packs(steps.d), steps.order - (not steps.guards)
        self.point = [lanes.load(POINT_ROWS + i) for i in range(steps.dimension)]
        self.tolerance, self.sense, self.shortest = map(
            lanes.load, (rows.TOLERANCE, rows.SENSE, rows.SHORTEST)
        )

    def repeat(self) -> None:
        lanes, builder = self.lanes, self.lanes.builder
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        self._step()
        counter = builder.gep(lanes.memory, [cgutils.intp_t(rows.STEPS * lanes.width)])
        builder.store((left := Real(builder, builder.load(counter)) - 1).value, counter)
        needed = lanes.any((lanes.load(rows.VERDICT) > 0) & (lanes.load(rows.ACTIVE) > 0))
        builder.cbranch(builder.or_(needed, (left < 1).value), after, body)
        builder.position_at_end(after)

    def _row(self, k: int, i: int) -> int:
        return self.steps.series + k * self.steps.per_order + i

    def _terms(self, pack: range) -> list[Real]:
        return [self.lanes.load(self._row(k, pack[0]), len(pack)) for k in range(self.order + 1)]

    def _values(self) -> Values:
        """At the point that is in memory."""
        steps = self.steps
        for i in {*range(steps.d), steps.clock}:
            self.point[i] = self.lanes.load(POINT_ROWS + i)
        return Values(steps.motion, self.lanes, {"z": self.point, "theta": self.theta})

    def _step(self) -> None:
        steps, lanes = self.steps, self.lanes
        now, unit = lanes.load(rows.NOW), lanes.load(rows.UNIT)
        self.rate = unit * self.sense
        allowed, values = self._allow(), self._values()
        walls = self._expand(values)
        free = self._free_step(allowed, walls, unit) * unit
        longest = free.at_most(lanes.load(rows.LONGEST))
        end = (now + longest).at_most(lanes.load(rows.LATEST))
        x = (end - now) * (1 / unit)
        for row, value in ((rows.BEFORE, now), (rows.NOW, end), (rows.REACHED, x), (rows.LONGEST, math.inf)):
            lanes.store(row, value)
        lanes.store(rows.UNIT, free.at_most(unit.at_least(2 * (end - now))))
        if steps.clock:
            lanes.store(POINT_ROWS + steps.clock, end * self.sense)
        slopes, bounds, broken = self._advance(x, allowed)
        verdict = (end >= lanes.load(rows.WANTED)).choose(float(rows.DUE), 0.0)
        vanished = ~(longest > 2 * EPSILON * now + TINY) | (broken > 0)
        self._judge(verdict + vanished.choose(float(rows.VANISHED), 0.0), x, slopes, bounds)

    def _allow(self) -> list[Real]:
        """Widen the ranges by the state, and return the error that each pack of coordinates may have."""
        steps, lanes, allowed = self.steps, self.lanes, []
        states = [lanes.load(POINT_ROWS + pack[0], len(pack)) for pack in self.packs]
        floor = WAKING * lanes.largest([abs(z) for z in states])
        for pack, z in zip(self.packs, states, strict=True):
            low = lanes.load(steps.low + pack[0], len(pack)).at_most(z)
            high = lanes.load(steps.high + pack[0], len(pack)).at_least(z)
            for row, value in ((steps.low, low), (steps.high, high), (steps.series, z)):
                lanes.store(row + pack[0], value)
            allowed.append(
                _allowed(z, low, high, *(lanes.spread(x, len(pack)) for x in (self.tolerance, floor)))
            )
        return allowed

    def _keep(self, memory: Lanes, outputs: Sequence[Any], factor: Any, k: int) -> dict[int, Any]:
        """Store order k of the guards, and order k + 1 of the coordinates, which it returns."""
        d = self.steps.d
        following = {i: x and x * factor for i, x in enumerate(outputs[:d])}
        for i, x in enumerate(outputs):
            memory.store(self._row(k + (i < d), i), (following[i] if i < d else x) or 0.0)
        return following

    def _outputs(self, found: dict[int, Any]) -> list[Any]:
        return [found[x.index] if degree(x) else None for x in self.steps.motion.outputs]

    def _expand(self, values: Values) -> list[Real]:
        """Store the series. Returns, for terms that hide a wall, the last coefficient over the first."""
        lanes, clock, expansion = self.lanes, self.steps.clock, Expansion(values)
        walls = [term for term in self.steps.motion.varying if _hides_a_wall(term)]

        def tails(found: dict[int, Any]) -> Real:
            return lanes.largest([lanes.real(0.0), *(abs(found[x.index] * (1 / values[x])) for x in walls)])

        z = self._keep(lanes, values.outputs, self.rate, 0)
        if self.steps.is_rolled:
            with lanes.loop(cgutils.intp_t(1), cgutils.intp_t(self.last + 1)) as index:
                lanes.store(rows.VERDICT, tails(self._any_order(expansion, index)))  # That row is free now.
            return [lanes.load(rows.VERDICT)] * bool(walls)
        sums, known = self.steps.convolutions(lanes.width), list[dict[Any, Any]]([{}])
        for k in range(1, self.last + 1):
            z = {clock: self.rate if k == 1 else None} | z
            found = expansion.linear_pass(float(k), z, sums.unrolled(values, k, known))
            known.append(sums.packed(lanes, found))
            z = self._keep(lanes, self._outputs(found), self.rate * (1 / (k + 1)), k)
        return [tails(found)] * bool(walls)

    def _any_order(self, expansion: Expansion, index: Any) -> dict[int, Any]:
        """The body of the loop over the orders."""
        steps, lanes, sums = self.steps, self.lanes, self.steps.convolutions(self.lanes.width)
        k, memory = lanes.broadcast(lanes.builder.sitofp(index, DOUBLE)), lanes.after(index, steps.per_order)
        inner = sums.rolled(expansion.values, index)
        z = {steps.clock: k.equals(1).choose(self.rate, 0.0)}
        z |= {i: memory.load(self._row(0, i)) for i in range(steps.d)}
        found = expansion.linear_pass(k, z, inner)
        sums.keep(lanes, index, found)
        self._keep(memory, self._outputs(found), self.rate * (1 / (k + 1)), 0)
        return found

    def _free_step(self, allowed: list[Real], walls: list[Real], unit: Real) -> Real:
        """The step, in units, at which the last two terms of each series reach its allowed error."""
        lanes, order, d = self.lanes, self.order, self.steps.d
        weights = [1 / x for x in allowed]

        def longest(packs: Sequence[range], weights: Sequence[Real]) -> Real:
            def root(k: int) -> Real:
                terms = (abs(lanes.load(self._row(k, pack[0]), len(pack))) for pack in packs)
                worst = lanes.largest([x * weight for x, weight in zip(terms, weights, strict=True)])
                return _inverse_root(worst, k)

            return root(order).at_most(root(order - 1))

        free, asked = longest(self.packs, weights).at_most(MOST_GROWTH), lanes.real(MOST_GROWTH)
        guards = [range(d + j, d + j + 1) for j in range(len(self.steps.guards))]
        for pack in guards:
            size = reduce(operator.add, map(abs, self._terms(pack)[:3]))
            own = longest([pack], [1 / (size * self.tolerance + TINY)])
            asked = (size + abs(self._terms(pack)[-1]) >= 0).choose(asked.at_most(own), asked)
        for ratio in walls:  # Their series must converge.
            asked = (ratio < math.inf).choose(asked.at_most(_inverse_root(ratio, self.last)), asked)
        return free.at_most(asked.at_least(self.shortest / unit)) if guards or walls else free

    def _advance(self, x: Real, allowed: list[Real]) -> tuple[list[Real], list[Real], Real]:
        """Sum the series. Returns their slopes, the defects allowed, and whether any is not finite."""
        lanes, slopes, bounds, broken = self.lanes, [], [], []
        for pack, error in zip(self.packs, allowed, strict=True):
            first, *terms = self._terms(pack)
            at, square = lanes.spread(x, len(pack)), lanes.spread(x * x, len(pack))
            halves = [_with_slope(terms[parity::2], square) for parity in (0, 1)]
            (odd, odd_slope), (even, even_slope) = halves
            mean = odd + even * at
            lanes.store(POINT_ROWS + pack[0], first + mean * at)
            slopes.append(mean + at * (even + (2 * at) * (odd_slope + at * even_slope)))
            bounds.append(DEFECT * (error + lanes.spread(self.tolerance, len(pack)) * abs(mean * at)))
            broken.append((abs(mean) < math.inf).choose(0.0, 1.0))
        return slopes, bounds, lanes.largest(broken)

    def _judge(self, verdict: Real, x: Real, slopes: list[Real], bounds: list[Real]) -> None:
        """Compare the series at their end with the field there, since terms past the last may be large."""
        lanes, d, values = self.lanes, self.steps.d, self._values()
        places, defects = list(self.packs), []
        for pack, slope in zip(self.packs, slopes, strict=True):
            field = lanes.joined([values.outputs[i] for i in pack])
            defects.append(
                abs(slope - field * lanes.spread(self.rate, len(pack))) * lanes.spread(x, len(pack))
            )
            row = self.steps.defects + pack[0]
            lanes.store(row, lanes.load(row, len(pack)).at_least(defects[-1]))
        guarded, is_long = lanes.real(0.0), abs(x * self.rate) > 2 * self.shortest
        for j, (kind, mode, _) in enumerate(self.steps.guards):
            terms = self._terms(range(d + j, d + j + 1))
            tail = polynomial(x, [abs(term) for term in terms[HEAD + 1 :]]) * math.prod([x] * (HEAD + 1))
            moved = polynomial(x, [abs(term) for term in terms[1 : HEAD + 1]]) * x + tail
            guarded = _may_leave(kind, self.point[mode], terms, x, moved, tail).choose(
                float(rows.GUARDED), guarded
            )
            gap = abs(polynomial(x, terms) - values.outputs[d + j])
            places.append(range(d + j, d + j + 1))
            defects.append((is_long & (gap < math.inf)).choose(gap, 0.0))
            bounds.append((DEFECT * self.tolerance * (abs(terms[0]) + moved)).at_least(TINY))

        def exceeds(limits: Sequence[Real]) -> Real:
            pairs = list(zip(defects, limits, strict=True))
            large = [(defect > limit).choose(float(rows.INACCURATE), 0.0) for defect, limit in pairs]
            undefined = [(defect < math.inf).choose(0.0, float(rows.UNDEFINED)) for defect, _ in pairs]
            return lanes.largest([*large, *undefined])

        verdict += guarded
        lanes.store(rows.VERDICT, verdict)
        pairs = zip(defects, bounds, strict=True)
        suspect = lanes.largest([(defect <= bound).choose(0.0, 1.0) for defect, bound in pairs])
        with lanes.builder.if_then(lanes.any((suspect > 0) & (lanes.load(rows.ACTIVE) > 0)), likely=False):
            roundings = [r * (abs(x * self.rate) if i < d else 1.0) for i, r in enumerate(values.roundings())]
            noises = [lanes.joined([64 * EPSILON * roundings[i] for i in pack]) for pack in places]
            limits = [bound.at_least(noise) for bound, noise in zip(bounds, noises, strict=True)]
            lanes.store(rows.VERDICT, verdict + exceeds(limits))


def _with_slope(terms: Sequence[Real], x: Real) -> tuple[Real, Real]:
    """A polynomial of degree 1 or more, and its derivative."""
    value, slope = terms[-1] * x + terms[-2], terms[-1]
    for term in terms[-3::-1]:
        value, slope = value * x + term, slope * x + value
    return value, slope


def _may_leave(kind: int, mode: Real, terms: Sequence[Real], x: Real, moved: Real, tail: Real) -> Any:
    """Whether a guard may leave its side within the step. It has `moved` by so much at most."""
    if kind == GATE:
        return moved > (abs(terms[0]) - FLAT).at_least(0.0) + GATE_STEP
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
