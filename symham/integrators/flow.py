"""What all methods share: the field, the guards, the errors that are allowed, and the end of a step."""

import math
from typing import Any

from symham.integrators.trip import (
    AXIS,
    BOX,
    CONE,
    DOWN,
    EPSILON,
    EVENT,
    NOT_FINITE,
    OUTSIDE_CHART,
    RUNNING,
    TINY,
    UP,
    Trip,
)
from symham.integrators.vectors import fill
from symham.runtime.addresses import call, holds
from symham.runtime.jit import compiled, inlined

NOISE_SHARE = 1e-3  # Of the tolerance, on the largest component.
ROUGH_WEIGHT = 1e-8  # What counts as noise in a weight. A slide that ends so late errs by its square.


@inlined
def _is_finite(z: Any, out: Any, count: int) -> bool:
    finite = True
    for i in range(count):
        finite &= math.isfinite(out[i] + z[i])
    return finite


@compiled
def evaluate(trip: Trip, z: Any, out: Any) -> int:
    """Write the field at z. Returns RUNNING, or the status that says why there is none."""
    if trip.inside and not holds(trip.inside, (z, trip.data)):
        return OUTSIDE_CHART
    call(trip.field, (z, trip.data, out))
    finite = _is_finite(z, out, trip.dimension)
    if trip.slide and (trip.sliding or not finite):
        trip.slide(z, out, finite)
        finite = _is_finite(z, out, trip.dimension)
    return RUNNING if finite else NOT_FINITE


@compiled
def allow_errors(trip: Trip) -> float:
    """Set the error that each component of the trial may have, and return the error that counts as noise.

    A component is measured against the range that it has covered, which depends on neither its unit nor its
    origin. Until it changes sign it is measured against its own size too, so that a decay is followed.
    """
    largest = magnitude = 0.0
    for i in range(trip.moving):
        old, new = trip.state[i], trip.trial[i]
        low, high = min(trip.low[i], min(old, new)), max(trip.high[i], max(old, new))
        size = max(abs(old), abs(new))
        scale = high - low if low <= 0 <= high else min(high - low, size)
        trip.allowed[i] = trip.tolerance * scale + EPSILON * size + TINY
        largest = max(largest, max(high, -low))
        magnitude = max(magnitude, trip.magnitudes[min(i, trip.coordinates - 1)])
    # All tangents obey one linear equation, so their largest entries show how long a step may be.
    for first in range(trip.coordinates, trip.moving, trip.coordinates):
        size = 0.0
        for i in range(first, first + trip.coordinates):
            size = max(size, abs(trip.trial[i]))
        for i in range(first, first + trip.coordinates):
            trip.allowed[i] += (NOISE_SHARE * trip.tolerance + trip.blur) * size
    return (NOISE_SHARE * trip.tolerance + 16 * EPSILON) * largest + trip.tolerance * magnitude + TINY


@inlined
def end_of_step(trip: Trip) -> float:
    """The time at which the next step ends. It leaves no sliver before the limit."""
    return trip.limit if trip.elapsed + 1.01 * trip.next_step >= trip.limit else trip.elapsed + trip.next_step


@inlined
def widen(trip: Trip, z: Any) -> None:
    """Take a point into the ranges."""
    for i in range(trip.moving):
        trip.low[i] = min(trip.low[i], z[i])
        trip.high[i] = max(trip.high[i], z[i])


@compiled
def accept(trip: Trip, step: float, elapsed: float) -> None:
    """Move on to the trial state."""
    trip.last_step, trip.began, trip.elapsed = step, trip.elapsed, elapsed
    widen(trip, trip.state)
    for i in range(trip.dimension):
        trip.previous[i] = trip.state[i]
        trip.state[i] = trip.trial[i]


@inlined
def side_of(trip: Trip, j: int, z: Any) -> float:
    """The sign that guard j keeps."""
    return z[int(trip.kinds[3 * j + 1])] if trip.kinds[3 * j] <= EVENT else 1.0


@inlined
def mode_across(trip: Trip, j: int, z: Any) -> float:
    """The mode on the far side of guard j."""
    kind, mode = trip.kinds[3 * j], z[int(trip.kinds[3 * j + 1])]
    return mode - 1 if kind == DOWN else mode + 1 if kind == UP else -mode


@inlined
def put_mode(trip: Trip, z: Any, j: int, mode: float) -> None:
    """Give z this mode for guard j, and whatever other modes follow from that."""
    if trip.is_chained:
        trip.follow(z, j, mode)
    z[int(trip.kinds[3 * j + 1])] = mode


@inlined
def sliding_order(trip: Trip, j: int, z: Any) -> float:
    """1 if z slides along guard j, 2 if it rests on it as a ball does on a floor, or else 0."""
    flag = int(trip.kinds[3 * j + 2])
    return z[flag] if flag else 0.0


@inlined
def axis_force(trip: Trip, j: int, z: Any) -> float:
    """That which holds a cone's axis at zero, in units of the disc's radius."""
    return BOX * side_of(trip, j, z) * (1 - 2 * trip.weights[j])


@compiled
def group_weights(trip: Trip, z: Any) -> Any:
    """For each guard that stands for a group, the sum of the group's weights."""
    totals = trip.residuals
    fill(totals, 0.0, trip.guard_count)
    for j in range(trip.guard_count):
        totals[int(trip.groups[j])] += trip.weights[j] if sliding_order(trip, j, z) else 0.0
    return totals


@compiled
def guard_values(trip: Trip, z: Any, out: Any) -> None:
    """As `Trip.guards`. One that is slid along stands for the weight of its far side, which has bounds."""
    call(trip.guards, (z, trip.data, out))
    if trip.sliding:
        call(trip.field, (z, trip.data, trip.spare))
        trip.slide(z, trip.spare, _is_finite(z, trip.spare, trip.dimension))
        cone, noise = 0, (ROUGH_WEIGHT + 30 * trip.noise) / EPSILON
        totals = group_weights(trip, z)
        for j in range(trip.guard_count):
            cone = j if trip.kinds[3 * j] == CONE else cone
            if sliding_order(trip, j, z):
                weight = trip.weights[j]
                out[j] = (
                    side_of(trip, j, z) * weight * (1.0 if trip.ramps[j] else 1 - totals[int(trip.groups[j])])
                )
                out[trip.guard_count + j] = noise + weight * weight
                if trip.kinds[3 * j] == AXIS:
                    out[cone] -= axis_force(trip, j, z) ** 2
                    out[trip.guard_count + cone] = noise
