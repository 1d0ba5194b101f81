"""The polynomial that the last step left, whichever method took it, and the outputs that are read off it."""

import math
from typing import Any

from symham.integrators.adaptive import REACH, interpolate
from symham.integrators.course import METHOD, POINT_ROWS, PROJECTED, REACHED, ROOM, TAYLOR, Trip
from symham.integrators.flow import BEGAN, ELAPSED, LAST_STEP, WRITTEN
from symham.integrators.projection import MOST_ITERATIONS
from symham.integrators.vectors import keep_small
from symham.runtime.addresses import call
from symham.runtime.jit import compiled, inlined
from symham.runtime.pointers import at

BATCH = 8  # Outputs of Taylor steps wait until so many can be projected together.


@inlined
def _sum_series(series: Any, lanes: int, rows: int, order: int, x: float, out: Any, count: int) -> None:
    """Four coordinates at a time, since each sum waits for itself."""
    for first in range(0, count, 4):
        a = b = c = d = 0.0
        for k in range(order, -1, -1):
            terms = at(series, (k * rows + first) * lanes)
            a, b = a * x + terms[0], b * x + terms[lanes]
            c, d = c * x + terms[2 * lanes], d * x + terms[3 * lanes]
        out[min(first + 3, count - 1)] = d
        out[min(first + 2, count - 1)] = c
        out[min(first + 1, count - 1)] = b
        out[first] = a


@compiled
def state_at(trip: Trip, fraction: float) -> None:
    """Write the point at this fraction of the last step to `track.point`."""
    keep_small()
    course, track, scalars = trip.course, trip.track, trip.track.scalars
    if scalars[METHOD] == TAYLOR:
        for i in range(course.coordinates, trip.flow.dimension):
            track.point[i] = track.state[i]
        series, rows = at(trip.lane, course.series * course.lanes), course.coordinates + course.guard_count
        x = fraction * trip.lane[REACHED * course.lanes]
        _sum_series(series, course.lanes, rows, course.order, x, track.point, course.coordinates)
    else:
        interpolate(track, fraction)
    if course.clock:
        track.point[course.clock] = trip.direction * (scalars[BEGAN] + fraction * scalars[LAST_STEP])


@compiled
def settle(function: int, lanes: Any, width: int, data: Any) -> None:
    """Project the states in some lanes."""
    keep_small()
    for lane in range(width):
        lanes[ROOM * width + lane] = REACH
    for _ in range(MOST_ITERATIONS):
        call(function, (lanes, data))
        room = 0.0
        for lane in range(width):
            room += lanes[ROOM * width + lane]
        if not room > 0:
            break


@compiled
def project_rows(trip: Trip, rows: Any, count: int) -> None:
    """Project states of the last step. In a lane, targets that are NaN become the first state's values."""
    keep_small()
    flow, course, staging = trip.flow, trip.course, trip.staging
    if trip.track.scalars[METHOD] != TAYLOR:
        call(course.project, (flow, trip.data, trip.track, rows, REACH))
        return
    d, wide = course.coordinates, course.wide
    for row in range(POINT_ROWS + d, course.series):
        for lane in range(wide):
            staging[row * wide + lane] = trip.lane[row * course.lanes]
    for first in range(0, count, wide):
        for lane in range(min(wide, count - first)):
            for i in range(d):
                staging[(POINT_ROWS + i) * wide + lane] = rows[(first + lane) * d + i]
        for lane in range(count - first, wide):
            for i in range(d):
                staging[(POINT_ROWS + i) * wide + lane] = rows[first * d + i]
        settle(course.settle, staging, wide, trip.data)
        for lane in range(min(wide, count - first)):
            for i in range(d):
                rows[(first + lane) * d + i] = staging[(POINT_ROWS + i) * wide + lane]


@compiled
def write_outputs(trip: Trip, end: float, last: bool) -> float:
    """Write the states of the last step, up to the time `end`. Returns the time of the next, or infinity.

    Unless these are the `last` before the lane changes, some may be left to be projected with later ones.
    """
    keep_small()
    flow, course, track, scalars = trip.flow, trip.course, trip.track, trip.track.scalars
    in_lane, written = scalars[METHOD] == TAYLOR, int(scalars[WRITTEN])
    series, rows = at(trip.lane, course.series * course.lanes), course.coordinates + course.guard_count
    scale = trip.lane[REACHED * course.lanes] / scalars[LAST_STEP]
    while True:
        wanted = abs(trip.times[written] - trip.times[0]) if written < trip.length else math.inf
        if wanted > end:
            break
        out, since = at(trip.out, written * course.shown), wanted - scalars[BEGAN]
        if in_lane:
            _sum_series(series, course.lanes, rows, course.order, since * scale, out, course.shown)
        else:
            if wanted < scalars[ELAPSED]:
                state_at(trip, since / scalars[LAST_STEP])
            else:
                for i in range(flow.dimension):
                    track.point[i] = track.state[i]
            if flow.invariant_count:
                call(course.project, (flow, trip.data, track, track.point, REACH))
            for i in range(course.shown):
                out[i] = track.point[i]
        written += 1
    scalars[WRITTEN], done = written, int(scalars[PROJECTED])
    waiting = written - done if last or not in_lane else (written - done) // BATCH * BATCH
    if in_lane and waiting and flow.invariant_count:
        project_rows(trip, at(trip.out, done * course.shown), waiting)
    scalars[PROJECTED] += waiting
    return wanted
