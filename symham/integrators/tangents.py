"""The vectors that a flow carries along: across its switches, and kept apart for Lyapunov's exponents."""

import math

from symham.integrators.trip import EPSILON, TINY, Trip
from symham.integrators.vectors import add_multiple, copy
from symham.runtime.addresses import call
from symham.runtime.jit import compiled
from symham.runtime.pointers import at
from symham.runtime.small import dot


@compiled
def carry_tangents(trip: Trip, has_arrived: bool) -> None:
    """A neighbour meets the last switch earlier or later, and spends that time in the other side's field."""
    d, j, old, new = trip.coordinates, trip.guard, trip.table, at(trip.table, trip.width)
    for side in range(2 if has_arrived else 0):
        z, field = (trip.state, new) if side else (trip.previous, old)
        call(trip.field, (z, trip.data, field))
        trip.slide(z, field, True)
    speed = 0.0
    for column in range(d + 1 if has_arrived else 0):
        tangent = at(trip.state, column * d)
        copy(trip.change, tangent if column else old, d)
        trip.change[d] = column == 0
        call(trip.rates, (trip.previous, trip.data, trip.change, trip.speeds))
        if not column:
            speed = trip.speeds[j]
        elif speed:
            delay = -trip.speeds[j] / speed
            add_multiple(tangent, delay, old, d)
            if trip.amount:
                trip.rebound(tangent, delay)
            add_multiple(tangent, -delay, new, d)
    if trip.sliding:
        trip.confine(at(trip.state, d))


@compiled
def orthonormalise(trip: Trip) -> None:
    """Gram and Schmidt's process. The lengths' logarithms add up in the d entries after the tangents.

    Each coordinate is measured by its range, and at the end so are the first vectors, so no unit matters.
    """
    d, units, largest = trip.coordinates, trip.point, 0.0
    logarithms = at(trip.state, d * (d + 1))
    for i in range(d):
        units[i] = trip.high[i] - trip.low[i] + 16 * EPSILON * abs(trip.state[i])
        largest = max(largest, units[i])
    for i in range(d):
        units[i] = units[i] if units[i] > 1e-100 * largest else largest if largest else 1.0
        logarithms[i] += math.log(units[i]) if trip.elapsed == trip.span else 0.0
    for i in range(d, trip.moving):
        trip.state[i] /= units[i % d]
    for k in range(d):
        tangent, largest = at(trip.state, (k + 1) * d), TINY
        for i in range(d):
            largest = max(largest, abs(tangent[i]))
        for earlier in range(d, (k + 1) * d, d):
            add_multiple(tangent, -dot(tangent, at(trip.state, earlier), d), at(trip.state, earlier), d)
        for i in range(d):
            tangent[i] /= largest
        length = math.sqrt(dot(tangent, tangent, d))
        is_lost = length <= 64 * EPSILON * (trip.switchings > 0)  # Sticking forgets a direction.
        logarithms[k] += 0.0 if is_lost else math.log(length * largest)
        for i in range(d):
            tangent[i] = 0.0 if is_lost else tangent[i] / length
    for i in range(d, trip.moving):
        trip.state[i] *= units[i % d]
        trip.low[i], trip.high[i] = -0.5 * units[i % d], 0.5 * units[i % d]
    trip.has_slope = 0
