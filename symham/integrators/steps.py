"""What follows a step of any method: its guards, its outputs, the schedule, and a look at the progress."""

import math

import numpy as np

from symham.integrators.adaptive import adaptive_step, first_step
from symham.integrators.course import (
    CUT,
    DETOUR,
    EXPLICIT,
    GUARD,
    IMPLICIT,
    KNOT,
    LAST_CHECK,
    LIMIT,
    METHOD,
    NEXT_CHECK,
    PACE,
    PATIENCE,
    REACHED,
    SLIDING,
    STALL_CHECK,
    TAYLOR,
    Trip,
)
from symham.integrators.flow import (
    ATTEMPTS,
    BEGAN,
    DEPARTURE,
    ELAPSED,
    FINISHED,
    LAST_STEP,
    NEXT_STEP,
    RUNNING,
    SINGULAR_START,
    STALLED,
    STATUS,
    STEP_VANISHED,
    WRITTEN,
    allow_errors,
    evaluate,
)
from symham.integrators.gauss import gauss_step
from symham.integrators.pieces import write_outputs
from symham.integrators.vectors import keep_small
from symham.runtime.addresses import call, holds
from symham.runtime.jit import compiled
from symham.runtime.pointers import at

STEPS_PER_CHECK = 256
MOST_STEPS = 1e10  # A trajectory has stalled if it would need more, at the pace of its last...
STEPS_PER_STALL = 1 << 15  # ...so many.
FEWEST_STIFF_STEPS = 2e4  # Fewer explicit steps cost less than compiling the implicit method.
QUIET = 1e-7  # Of a coordinate's range. Steps whose cubic term is smaller are held back by stability alone.


@compiled
def follow_schedule(trip: Trip) -> None:
    """Take the next row of the schedule, whose last row has only an infinite time."""
    keep_small()
    course, scalars = trip.course, trip.track.scalars
    row = at(trip.schedule, int(scalars[KNOT]) * (1 + course.schedule_width))
    for i in range(course.schedule_width):
        trip.track.state[course.scheduled + i] = row[1 + i]
    scalars[KNOT] += 1
    scalars[LIMIT] = min(row[1 + course.schedule_width], trip.span)
    if course.align:
        call(course.align, (trip,))


@compiled
def conclude(trip: Trip, searched: bool) -> bool:
    """Finish a step, in which a guard may have been `searched` for. Returns whether the point was changed."""
    keep_small()
    course, track, scalars = trip.course, trip.track, trip.track.scalars
    is_cut = searched and (scalars[CUT] < 1 or scalars[GUARD] >= 0)
    end = scalars[ELAPSED]
    if is_cut and scalars[CUT] < 1:
        end = min(scalars[BEGAN] + scalars[CUT] * scalars[LAST_STEP], end)
    write_outputs(trip, end, np.True_)
    if is_cut:
        scalars[ELAPSED] = end
        for i in range(trip.flow.dimension):
            track.state[i] = track.trial[i]
        if scalars[GUARD] >= 0:
            call(course.cross, (trip,))
    if course.clock:
        track.state[course.clock] = trip.direction * end
    if scalars[WRITTEN] == trip.length:
        scalars[STATUS] = FINISHED
    elif end == scalars[LIMIT]:
        follow_schedule(trip)
        return True
    return is_cut


@compiled
def _is_quiet(trip: Trip) -> bool:
    """Whether the last step was far shorter than the motion itself needs."""
    keep_small()
    flow, course, track = trip.flow, trip.course, trip.track
    for i in range(flow.dimension):
        track.trial[i] = track.state[i]
    noise, rows = allow_errors(flow, track), course.coordinates + course.guard_count
    for i in range(course.coordinates):
        if track.scalars[METHOD] == TAYLOR:
            cubic = trip.lane[(course.series + 3 * rows + i) * course.lanes]
            cubic *= trip.lane[REACHED * course.lanes] ** 3
        else:
            cubic = track.table[2 * track.width + i]
        if abs(cubic) > max(track.allowed[i] * max(300.0, QUIET / flow.tolerance), noise):
            return False
    return True


@compiled
def check_progress(trip: Trip) -> None:
    """Stop a trajectory that has stalled, and move a stiff one to the implicit method and back."""
    scalars, d = trip.track.scalars, trip.course.coordinates
    pace = (scalars[ELAPSED] - scalars[LAST_CHECK]) / STEPS_PER_CHECK
    scalars[LAST_CHECK] = scalars[ELAPSED]
    scalars[NEXT_CHECK] += STEPS_PER_CHECK
    if scalars[NEXT_CHECK] % STEPS_PER_STALL == 0:
        if (scalars[ELAPSED] - scalars[STALL_CHECK]) * MOST_STEPS < trip.span * STEPS_PER_STALL:
            scalars[STATUS] = STALLED
        scalars[STALL_CHECK] = scalars[ELAPSED]
    gain = 4 + d / 4  # By how much an implicit step must be longer to pay.
    if scalars[METHOD] == IMPLICIT:
        if pace < gain * scalars[PACE]:
            scalars[PATIENCE] = scalars[ATTEMPTS] * 1.25
            switch_to(trip, np.intp(EXPLICIT))
    elif (
        trip.course.stiffens
        and not scalars[SLIDING]
        and scalars[ATTEMPTS] >= scalars[PATIENCE]
        and trip.span - scalars[ELAPSED] > FEWEST_STIFF_STEPS * pace
        and scalars[LIMIT] - scalars[ELAPSED] > 4 * gain * pace
        and _is_quiet(trip)
    ):
        scalars[METHOD], scalars[PACE], scalars[NEXT_STEP] = IMPLICIT, pace, max(pace, scalars[LAST_STEP])


@compiled
def switch_to(trip: Trip, method: int) -> None:
    """The explicit method starts from no slope: see `_prepare`."""
    trip.track.scalars[METHOD] = method
    trip.track.slopes[0] = math.nan


@compiled
def _prepare(trip: Trip) -> None:
    """Give the explicit method the slope from which it starts, and at the very start its invariants."""
    keep_small()
    flow, track, scalars = trip.flow, trip.track, trip.track.scalars
    for i in range(flow.stages * track.width):
        track.slopes[i] = 0.0
    status = evaluate(flow, trip.data, track.state, track.slopes)
    if status != RUNNING:
        scalars[STATUS] = status if scalars[ELAPSED] else SINGULAR_START
    if flow.invariant_count and math.isnan(track.targets[0]):
        call(flow.invariants, (track.state, trip.data, track.invariants))
        for k in range(flow.invariant_count):
            track.targets[k] = track.invariants[k * (flow.dimension + 1)]
    if not scalars[NEXT_STEP]:
        scalars[NEXT_STEP] = flow.step if flow.step else first_step(flow, track, trip.span)


@compiled
def explicit_step(trip: Trip) -> None:
    """Try one step of Dormand and Prince's method."""
    scalars = trip.track.scalars
    if math.isnan(trip.track.slopes[0]):
        _prepare(trip)
    if scalars[STATUS] == RUNNING:
        dense = trip.course.guard_count or scalars[ATTEMPTS] + 1 >= scalars[NEXT_CHECK]
        wanted = -1.0 if dense else abs(trip.times[int(scalars[WRITTEN])] - trip.times[0])
        scalars[STATUS] = adaptive_step(
            trip.flow, trip.data, trip.track, trip.direction, wanted, scalars[LIMIT], trip.span
        )


@compiled
def fixed_step(trip: Trip) -> None:
    """Take one step of a Gauss-Legendre method."""
    scalars = trip.track.scalars
    if math.isnan(trip.track.slopes[0]):
        _prepare(trip)
    if scalars[STATUS] == RUNNING:
        wanted = min(abs(trip.times[int(scalars[WRITTEN])] - trip.times[0]), scalars[LIMIT])
        scalars[STATUS] = gauss_step(trip.flow, trip.data, trip.track, trip.direction, wanted)


@compiled
def _watch(trip: Trip) -> None:
    """If the last step ended where `watch` fails, record when its chord got there."""
    keep_small()
    flow, track = trip.flow, trip.track
    numbers = at(trip.data, flow.watch_offset)
    if holds(flow.watch, (track.state, numbers)):
        return
    back, jump = 0.0, 0.5
    while jump > 1e-4:
        for i in range(flow.dimension):
            track.point[i] = track.state[i] + (back + jump) * (track.previous[i] - track.state[i])
        if not holds(flow.watch, (track.point, numbers)):
            back += jump
        jump /= 2
    track.scalars[DEPARTURE] = track.scalars[ELAPSED] - back * track.scalars[LAST_STEP]


@compiled
def step_alone(trip: Trip, stepper: int) -> None:
    """Try one step of a method other than Taylor's, and do all that follows from it."""
    course, scalars = trip.course, trip.track.scalars
    start = scalars[ELAPSED]
    call(stepper, (trip,))
    scalars[ATTEMPTS] += 1
    if scalars[METHOD] == IMPLICIT and scalars[STATUS] == STEP_VANISHED:  # The other method knows why.
        scalars[STATUS], scalars[NEXT_STEP], scalars[PATIENCE] = RUNNING, scalars[PACE], 2 * scalars[ATTEMPTS]
        switch_to(trip, np.intp(EXPLICIT))
    if scalars[ELAPSED] > start:
        if course.guard_count:
            call(course.search, (trip,))
        if trip.flow.watch and math.isnan(scalars[DEPARTURE]):
            _watch(trip)
            if course.guard_count and scalars[DEPARTURE] > start + scalars[CUT] * scalars[LAST_STEP]:
                scalars[DEPARTURE] = math.nan
        if holds(course.conclude, (trip, course.guard_count > 0)):
            switch_to(trip, EXPLICIT if scalars[SLIDING] else int(scalars[METHOD]))
        elif course.renew and scalars[ATTEMPTS] >= scalars[DETOUR]:
            scalars[DETOUR] = scalars[ATTEMPTS] + 4
            call(course.renew, (trip,))
        if scalars[ATTEMPTS] >= scalars[NEXT_CHECK] and scalars[STATUS] == RUNNING:
            call(course.check, (trip,))
    returns = scalars[METHOD] == EXPLICIT and scalars[ATTEMPTS] >= scalars[DETOUR] and not scalars[SLIDING]
    if course.order and returns and scalars[ELAPSED] > start:
        scalars[METHOD] = TAYLOR
