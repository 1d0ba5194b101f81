"""The vectors that a flow carries along: across its switches, and kept apart for Lyapunov's exponents."""

import math
from typing import Any

from symham.integrators.course import Trip
from symham.integrators.flow import IMPULSE, STATUS, evaluate
from symham.integrators.vectors import keep_small
from symham.runtime.addresses import call
from symham.runtime.jit import compiled
from symham.runtime.pointers import at
from symham.runtime.small import dot


@compiled
def carry_tangents(trip: Trip, j: int, before: Any) -> None:
    """A neighbour meets guard j earlier or later, and so spends that time on the other side's field."""
    keep_small()
    d, track, rates = trip.course.coordinates, trip.track, trip.course.rates
    if trip.course.shown == d:
        return
    for i in range(d):
        if before[i] != track.state[i]:
            track.scalars[STATUS] = IMPULSE
    old, new, vector = track.slopes, at(track.slopes, track.width), at(track.slopes, 2 * track.width)
    values = at(trip.samples, 3 * trip.course.guard_count)
    call(trip.flow.field, (before, trip.data, old))
    call(trip.flow.field, (track.state, trip.data, new))
    speed = 0.0
    for column in range(d + 1):
        tangent = at(track.state, column * d) if column else old
        for i in range(3 * d + 1):
            vector[i] = tangent[i] if i < d else 1.0 if i == d and not column else 0.0
        call(rates, (before, trip.data, vector, values))
        if not column:
            speed = values[j]
        elif speed:
            for i in range(d):
                tangent[i] += (new[i] - old[i]) * values[j] / speed


@compiled
def orthonormalise(trip: Trip) -> None:
    """Gram and Schmidt's process. The lengths' logarithms add up in the d entries after the tangents."""
    keep_small()
    d, track = trip.course.coordinates, trip.track
    for k in range(1, d + 1):
        tangent = at(track.state, k * d)
        for earlier in range(1, k):
            overlap = dot(tangent, at(track.state, earlier * d), d)
            for i in range(d):
                tangent[i] -= overlap * track.state[earlier * d + i]
        length = math.sqrt(dot(tangent, tangent, d))
        track.state[d * (d + 1) + k - 1] += math.log(length)
        for i in range(d):
            tangent[i] /= length
            track.low[k * d + i], track.high[k * d + i] = -0.5, 0.5
    evaluate(trip.flow, trip.data, track.state, track.slopes)
