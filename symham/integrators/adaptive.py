"""Dormand and Prince's explicit method of order 8, with error control and dense output of order 7."""

import math

from symham.integrators.flow import accept, allow_errors, end_of_step, evaluate
from symham.integrators.projection import REACH
from symham.integrators.tableaus import DENSE, ERRORS, SLOPES, STAGES
from symham.integrators.trip import EPSILON, RUNNING, SINGULAR_START, STEP_VANISHED, TINY, Trip
from symham.integrators.vectors import combine, copy, copy_spaced, fill
from symham.runtime.addresses import call
from symham.runtime.jit import compiled
from symham.runtime.pointers import at, scratch

END = 12  # The slope at the end of a step, with which the next one starts.
SAFETY, MOST_SHRINKING, MOST_GROWTH = 0.85, 0.2, 5.0
ROUGH = 0.02  # Where the field is smooth and resolved, the error of order 5 is far less than this of order 3.
UNREACHED = 1e-40  # Of the noise. Far ahead of a pulse on a chain, sites leave zero as high powers of time.
MOST_OBSTRUCTIONS = 200  # Bisection finds an edge to rounding in fewer.
INVISIBLE = 1e-4  # Of the allowed error.
STEPS_PER_PROJECTION = 4
SLIGHT = 10.0


@compiled
def prepare(trip: Trip) -> bool:
    """Find the slope from which a step starts, and at first the invariants. Returns whether there is one."""
    fill(trip.slopes, 0.0, trip.stages * trip.width)
    status = evaluate(trip, trip.state, trip.slopes)
    if status != RUNNING:
        trip.status = status if trip.elapsed else SINGULAR_START
        return False
    if trip.invariant_count and math.isnan(trip.targets[0]):
        call(trip.invariants, (trip.state, trip.data, trip.gradients))
        copy_spaced(trip.targets, 1, trip.gradients, trip.coordinates + 1, trip.invariant_count)
    if not trip.next_step:  # A tenth of the shortest time in which a component would change by its own size.
        shortest = math.inf
        for i in range(trip.moving):
            if trip.state[i] != 0:
                shortest = min(shortest, abs(trip.state[i] / trip.slopes[i]))
        own = max(0.1 * shortest, 1e-12 * trip.span) if shortest < math.inf else 1e-4 * trip.span
        trip.next_step = trip.step if trip.step else own
    trip.has_slope = 1
    return True


@compiled
def _error(trip: Trip, h: float) -> float:
    """The trial's error, in allowed errors.

    A component that is rough, because it is all rounding noise or has only begun to move, would not meet its
    own tolerance with any step. It may err by what counts as noise in the whole state.
    """
    noise = allow_errors(trip)
    fifth, third = trip.table, at(trip.table, trip.width)
    combine(fifth, trip.zero, h, at(ERRORS, 0), END, trip.slopes, trip.width)
    combine(third, trip.zero, h, at(ERRORS, SLOPES), END, trip.slopes, trip.width)
    fifth_squared, third_squared = 0.0, 0.0
    for i in range(trip.moving):
        rough = abs(fifth[i]) > ROUGH * abs(third[i]) or trip.state[i] == 0 == trip.slopes[i]
        least = noise if rough else UNREACHED * noise * (trip.low[i] <= 0 <= trip.high[i])
        trip.allowed[i] = max(least, trip.allowed[i])
        weight = 1 / trip.allowed[i]
        fifth_squared += (weight * fifth[i]) ** 2
        third_squared += (weight * third[i]) ** 2
    return fifth_squared / math.sqrt(fifth_squared + 0.01 * third_squared + TINY)


@compiled
def _is_coasting(trip: Trip, h: float) -> bool:
    """Whether the state moves with no error to see, as in free flight. `_error` must have run."""
    third, moves = at(trip.table, trip.width), False
    for i in range(trip.moving):
        travel = abs(h) * (abs(trip.slopes[i]) + abs(trip.slopes[(END - 1) * trip.width + i]))
        if abs(third[i]) > max(INVISIBLE * trip.allowed[i], 64 * EPSILON * travel):
            return False
        moves |= travel > trip.allowed[i]
    return moves


@compiled
def _fit_interpolant(trip: Trip, h: float) -> None:
    width, table = trip.width, trip.table
    for i in range(trip.dimension):
        change = trip.trial[i] - trip.state[i]
        table[i] = change
        table[width + i] = h * trip.slopes[i] - change
        table[2 * width + i] = 2 * change - h * (trip.slopes[i] + trip.slopes[END * width + i])
    for k in range(4):
        combine(at(table, (3 + k) * width), trip.zero, h, at(DENSE, k * SLOPES), SLOPES, trip.slopes, width)


@compiled
def interpolate(trip: Trip, fraction: float) -> None:
    """Write the state at this fraction of the last step to `trip.point`."""
    weights, weight = scratch(7), 1.0
    for k in range(7):
        weight *= 1 - fraction if k % 2 else fraction
        weights[k] = weight
    combine(trip.point, trip.previous, 1.0, weights, 7, trip.table, trip.width)


@compiled
def explicit_step(trip: Trip) -> None:
    """Try one step, and choose the next. It leaves its interpolant behind, if anything will read that."""
    if not (trip.has_slope or prepare(trip)):
        return
    start, end, width = trip.elapsed, end_of_step(trip), trip.width
    step, h = end - start, trip.direction * (end - start)
    is_checked = trip.guard_count > 0 or trip.attempts + 1 >= trip.next_check > 0
    is_dense = is_checked or abs(trip.times[trip.written] - trip.times[0]) < end
    status, error, longest = RUNNING, 0.0, math.inf
    for stage in range(1, SLOPES if is_dense else END + 1):
        point = trip.trial if stage == END else trip.point
        combine(point, trip.state, h, at(STAGES, stage * SLOPES), stage, trip.slopes, width)
        if stage == END:
            error = _error(trip, h)
            if not error <= 1:
                break
            # Steps that see no error would grow until one leapt over whatever lies ahead.
            if trip.coasting_steps and _is_coasting(trip, h):
                longest = trip.span / trip.coasting_steps
                if step > 2 * longest:
                    trip.next_step = longest
                    return
            # Tangents are not moved along, so projection must be slight beside a step in a narrow feature.
            for i in range(trip.coordinates if trip.moving > trip.coordinates else 0):
                slight = SLIGHT * trip.tolerance * abs(point[i] - trip.state[i]) + EPSILON * abs(point[i])
                trip.allowed[i] = min(trip.allowed[i], slight + TINY)
            if trip.invariant_count and trip.attempts % STEPS_PER_PROJECTION == 0:
                trip.project(point, REACH)
        status = evaluate(trip, point, at(trip.slopes, stage * width))
        if status != RUNNING:
            break

    factor = SAFETY / math.sqrt(math.sqrt(math.sqrt(error)))
    if status == RUNNING and error <= 1:
        if is_dense:
            _fit_interpolant(trip, h)
        accept(trip, step, end)
        copy(trip.slopes, at(trip.slopes, END * width), width)
        longer = step * min(factor, 1.0 if trip.rejected else MOST_GROWTH)
        trip.next_step = min(max(longer, trip.next_step) if end == trip.limit else longer, longest)
        trip.rejected = 0
    else:
        shrinking = factor if status == RUNNING and factor > MOST_SHRINKING else MOST_SHRINKING
        trip.next_step = min(step, trip.next_step) * shrinking  # Rounding may have lengthened the step.
        trip.rejected = 1

    vanished = trip.elapsed < trip.span and trip.next_step <= 2 * EPSILON * start + TINY
    if status == RUNNING:
        trip.status = STEP_VANISHED if vanished else RUNNING
        return
    if start >= trip.obstructed_until:
        trip.obstructions, trip.obstructed_until = 0, end
    trip.obstructions += 1
    if vanished or trip.obstructions > MOST_OBSTRUCTIONS:
        trip.status = status
