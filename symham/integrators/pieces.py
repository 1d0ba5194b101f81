"""The polynomial that the last step left, whichever method took it, and the outputs that are read off it."""

import math
from typing import Any

from symham.integrators.projection import MOST_ITERATIONS, REACH
from symham.integrators.rows import POINT_ROWS, REACHED, ROOM
from symham.integrators.trip import TAYLOR, Trip
from symham.integrators.vectors import copy, copy_spaced, fill, smaller
from symham.runtime.addresses import call
from symham.runtime.jit import compiled, inlined
from symham.runtime.pointers import at

BATCH = 8  # Outputs of Taylor steps wait until so many can be projected together.


@inlined
def _sum_series(trip: Trip, fraction: float, out: Any) -> None:
    """Four coordinates at a time, since each sum waits for itself."""
    lanes, last, first = trip.lanes, trip.coordinates - 1, 0
    x, stride = fraction * trip.lane[REACHED * lanes], trip.per_order * lanes
    while first <= last:
        a = b = c = d = 0.0
        terms = at(trip.lane, (trip.series + first) * lanes + trip.order * stride)
        for _ in range(trip.order + 1):
            a, b = a * x + terms[0], b * x + terms[lanes]
            c, d = c * x + terms[2 * lanes], d * x + terms[3 * lanes]
            terms = at(terms, -stride)
        out[smaller(first + 3, last)] = d
        out[smaller(first + 2, last)] = c
        out[smaller(first + 1, last)] = b
        out[first] = a
        first += 4


@compiled
def state_at(trip: Trip, fraction: float) -> None:
    """Write the point at this fraction of the last step to `trip.point`."""
    if trip.method == TAYLOR:
        copy(trip.point, trip.state, trip.dimension)
        _sum_series(trip, fraction, trip.point)
    elif trip.degree:
        trip.recall(fraction)
    else:
        trip.interpolate(fraction)
    if trip.clock:
        trip.point[trip.clock] = trip.direction * (trip.began + fraction * trip.last_step)


@compiled
def settle_lanes(trip: Trip, lanes: Any) -> None:
    """Project the states in `trip.wide` lanes."""
    rooms = at(lanes, ROOM * trip.wide)
    fill(rooms, REACH, trip.wide)
    for _ in range(MOST_ITERATIONS):
        call(trip.settle, (lanes, trip.data))
        room = 0.0
        for lane in range(trip.wide):
            room += rooms[lane]
        if not room > 0:
            break


@compiled
def project_rows(trip: Trip, rows: Any, count: int) -> None:
    """Project states of a Taylor step. Targets that are NaN become the first state's values."""
    d, wide = trip.coordinates, trip.wide
    staged, own = at(trip.staging, POINT_ROWS * wide), at(trip.lane, POINT_ROWS * trip.lanes)
    for row in range(d, trip.dimension + 3 * d + trip.invariant_count):
        fill(at(staged, row * wide), own[row * trip.lanes], wide)
    while count > 0:
        for lane in range(wide):
            copy_spaced(at(staged, lane), wide, at(rows, smaller(lane, count - 1) * d), 1, d)
        trip.settle_lanes(trip.staging)
        for lane in range(smaller(wide, count)):
            copy_spaced(at(rows, lane * d), 1, at(staged, lane), wide, d)
        rows, count = at(rows, wide * d), count - wide


@inlined
def next_output(trip: Trip) -> float:
    return abs(trip.times[trip.written] - trip.times[0]) if trip.written < trip.length else math.inf


@compiled
def write_series(trip: Trip, end: float, is_last: bool) -> None:
    """Write the states of a Taylor step, up to the time `end`.

    Unless these are the last before the lane changes, some may be left to be projected with later ones.
    """
    while next_output(trip) <= end:
        wanted = next_output(trip)
        _sum_series(trip, (wanted - trip.began) / trip.last_step, at(trip.out, trip.written * trip.shown))
        trip.written += 1
    waiting = trip.written - trip.projected
    waiting -= 0 if is_last else waiting % BATCH
    if waiting and trip.invariant_count:
        trip.project_rows(at(trip.out, trip.projected * trip.shown), waiting)
    trip.projected += waiting


@compiled
def write_states(trip: Trip, end: float) -> None:
    """The same for the other methods."""
    while next_output(trip) <= end:
        wanted = next_output(trip)
        if wanted < trip.elapsed:
            trip.state_at((wanted - trip.began) / trip.last_step)
        else:
            copy(trip.point, trip.state, trip.dimension)
        if trip.invariant_count:
            trip.project(trip.point, REACH)
        copy(at(trip.out, trip.written * trip.shown), trip.point, trip.shown)
        trip.written = trip.projected = trip.written + 1
