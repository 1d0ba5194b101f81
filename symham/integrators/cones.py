"""Friction such as w/|w| in several directions, which holds w at zero with any force in a disc.

A cone's guard is followed by one for each axis of w. While w moves, the first guards a tiny ball about zero.
There w comes to rest: it slides along all the axes, and the guard is the room that its force has left in the
disc. When none is left, w is put just outside the ball. A point holds whether w rests, and then that radius.
"""

import math

from symham.integrators.flow import axis_force, sliding_order
from symham.integrators.trip import AXIS, BOX, CONE, EPSILON, EXPLICIT, Trip
from symham.integrators.vectors import add_multiple, copy
from symham.runtime.addresses import call
from symham.runtime.jit import compiled, inlined

SHARE = 0.01  # Of the tolerance, for steps. The ball must be far wider than their errors, which turn w.
TIGHTEST = 1e-13  # A slow w is driven by forces that nearly cancel, and their rounding allows no less.
RADIUS = 50.0  # In allowed errors.
CLEARANCE = 8.0  # In radii: where w starts. It may fall back a little while it turns into its direction.
BRIEFEST = 1e-13  # Of the whole time. Friction takes at least so long to undo that, so steps can follow it.
ZERO = 2e-150  # The length of a w that is zero is softened to less.
OVERLOAD = 1e-12  # A force may leave the disc by so much, beyond the field's noise.


@compiled
def _end_of_axes(trip: Trip, j: int) -> int:
    end = j + 1
    while end < trip.guard_count and trip.kinds[3 * end] == AXIS:
        end += 1
    return end


@compiled
def _spread(trip: Trip, j: int) -> float:
    """What the errors in w are in proportion to."""
    z, total = trip.state, 0.0
    for i in range(trip.coordinates):
        trip.point[i] = max(trip.high[i], z[i]) - min(trip.low[i], z[i]) + abs(z[i])
    trip.take_rates(z, trip.point, 0.0, 0)
    for guard in range(j, _end_of_axes(trip, j)):
        total += trip.speeds[2 * trip.guard_count + guard]
    return total


@compiled
def _set_mode(trip: Trip, j: int, rests: bool) -> None:
    """Let cone j rest or move, and decide all switches anew."""
    trip.state[int(trip.kinds[3 * j + 1])] = rests
    for axis in range(j + 1, _end_of_axes(trip, j)):
        trip.state[int(trip.kinds[3 * axis + 1])], trip.state[int(trip.kinds[3 * axis + 2])] = 1.0, 0.0
        trip.slack[axis] = math.inf if rests else 0.0
    trip.next_step = BRIEFEST * trip.span
    trip.resolve(-1)
    trip.switchings += 1
    trip.method, trip.next_step, trip.slack[j] = EXPLICIT, 0.0, 0.0


@compiled
def _is_held(trip: Trip, j: int) -> bool:
    """Whether a force in the disc keeps w at rest. It leaves the `weights` of the force that would."""
    z, holds = trip.state, True
    for axis in range(j + 1, _end_of_axes(trip, j)):
        if not sliding_order(trip, axis, z):
            holds, trip.sliding = False, trip.sliding + 1
        z[int(trip.kinds[3 * axis + 2])] = 1.0
    trip.guard_values(z, trip.samples)
    trip.slack[j] = OVERLOAD + 300 * trip.noise
    return holds and trip.samples[j] >= -trip.slack[j]


@compiled
def _release(trip: Trip, j: int) -> None:
    """Move the state against the force that failed to hold it, until w is clear of the ball."""
    z, point, kick, end = trip.state, trip.point, trip.change, _end_of_axes(trip, j)
    radius, load, rate = int(trip.kinds[3 * j + 1]) + 1, math.sqrt(1 - trip.samples[j]), 0.0
    clearance = CLEARANCE * RADIUS * trip.tolerance * _spread(trip, j)
    copy(point, z, trip.dimension)
    for turn in range(2):
        for axis in range(j + 1, end):
            point[int(trip.kinds[3 * axis + 1])] = turn * axis_force(trip, axis, z) / (BOX * load)
        call(trip.field, (point, trip.data, trip.trial if turn else trip.spare))
    add_multiple(trip.spare, -1.0, trip.trial, trip.coordinates)
    trip.take_rates(z, trip.spare, 0.0, 0)
    for axis in range(j + 1, end):
        rate += trip.speeds[axis] ** 2
    if rate > 0:
        duration = max(clearance / math.sqrt(rate), BRIEFEST * trip.span)
        add_multiple(z, trip.direction * duration, kick, trip.coordinates)
    z[radius] = 0.0
    _set_mode(trip, j, False)
    z[radius] = trip.samples[j] / CLEARANCE


@compiled
def _has_stopped(trip: Trip, j: int) -> bool:
    """Whether w is in the ball. If not, the ball grows with the errors that are allowed."""
    z, radius = trip.state, int(trip.kinds[3 * j + 1]) + 1
    call(trip.guards, (z, trip.data, trip.samples))
    length, spread = trip.samples[j] + z[radius], _spread(trip, j)
    if length <= max(z[radius], 64 * EPSILON * spread, ZERO):
        return True
    z[radius] = max(z[radius], min(RADIUS * trip.tolerance * spread, length / CLEARANCE))
    trip.blur = max(trip.blur, 4 * EPSILON * spread / length)
    return False


@inlined
def _is_cone(trip: Trip, j: int, rests: bool) -> bool:
    return trip.kinds[3 * j] == CONE and trip.state[int(trip.kinds[3 * j + 1])] == rests


@compiled
def tend_cones(trip: Trip) -> bool:
    """After a step, let each w come to rest or start. Returns whether any did."""
    switchings, met, trip.blur = trip.switchings, trip.guard, 0.0
    for j in range(trip.guard_count):
        if _is_cone(trip, j, False) and (j == met or _has_stopped(trip, j)):
            copy(trip.previous, trip.state, trip.dimension)
            _set_mode(trip, j, True)
            if not _is_held(trip, j):
                _release(trip, j)
            if trip.carry_tangents:
                trip.amount = 0.0
                trip.carry_tangents(j == met)
            met = -1 if j == met else met
    for j in range(trip.guard_count):  # What one does may overload another.
        if _is_cone(trip, j, True) and (not _is_held(trip, j) or j == met):
            _release(trip, j)
    return trip.switchings > switchings
