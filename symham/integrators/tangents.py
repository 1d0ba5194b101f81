"""The vectors that a flow carries along: across its switches, and kept apart for Lyapunov's exponents."""

import math

from symham.integrators.trip import EPSILON, Trip
from symham.integrators.vectors import add_multiple, copy, fill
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
    """Gram and Schmidt's process. The lengths' logarithms add up in the d entries after the tangents."""
    d = trip.coordinates
    for k in range(1, d + 1):
        tangent = at(trip.state, k * d)
        whole = dot(tangent, tangent, d)
        for earlier in range(d, k * d, d):
            add_multiple(tangent, -dot(tangent, at(trip.state, earlier), d), at(trip.state, earlier), d)
        length = math.sqrt(dot(tangent, tangent, d))
        if trip.switchings and length <= 64 * EPSILON * math.sqrt(whole):  # Sticking forgets a direction.
            length = 0.0
        trip.state[d * (d + 1) + k - 1] += math.log(length) if length else 0.0
        for i in range(d):
            tangent[i] = tangent[i] / length if length else 0.0
    fill(at(trip.low, d), -0.5, d * d)
    fill(at(trip.high, d), 0.5, d * d)
    trip.has_slope = 0
