"""What follows a step of any method: its guards, its outputs, the schedule, and a look at the progress."""

import math

from symham.integrators.flow import allow_errors
from symham.integrators.pieces import write_states
from symham.integrators.rows import REACHED
from symham.integrators.trip import (
    CHATTERS,
    EXPLICIT,
    FINISHED,
    IDLES,
    IMPLICIT,
    MULTISTEP,
    RUNNING,
    STALLED,
    STEP_VANISHED,
    TAYLOR,
    Trip,
)
from symham.integrators.vectors import copy, smaller
from symham.runtime.addresses import holds
from symham.runtime.jit import compiled, inlined
from symham.runtime.pointers import at

STEPS_PER_CHECK = 256
MOST_STEPS = 1e10  # A trajectory has stalled if it would need more, at the pace of its last...
STEPS_PER_STALL = 1 << 15  # ...so many.
MOST_CHATTER, CHATTER = 1e8, 2e6  # The same once it has switched so often, in every few steps.
MOST_IDLE_STEPS = 1e7  # The same for steps that are quiet under both methods.
FEWEST_STIFF_STEPS = 2e4  # Fewer explicit steps cost less than compiling the implicit method.
QUIET = 1e-7  # Of a coordinate's range. Steps whose cubic term is smaller are held back by stability alone.
CALM, FEWEST_CALM_STEPS = 6, 16  # Explicit steps after a jump, and before a knot, to pay for Adams's start.
STEPS_PER_RETURN = 16  # After so many, a sliding state is put back on its switches.


@inlined
def follow_schedule(trip: Trip) -> None:
    """Take the next row of the schedule, whose last row has only an infinite time."""
    row = at(trip.schedule, trip.knot * (1 + trip.schedule_width))
    copy(at(trip.state, trip.scheduled), at(row, 1), trip.schedule_width)
    trip.knot += 1
    trip.limit = smaller(row[1 + trip.schedule_width], trip.span)
    if trip.align:
        trip.align()


@inlined
def end_of_cut(trip: Trip) -> float:
    """The time up to which the last step stands."""
    return smaller(trip.began + trip.cut * trip.last_step, trip.elapsed) if trip.cut < 1 else trip.elapsed


@compiled
def conclude(trip: Trip, end: float) -> bool:
    """Finish a step whose outputs are written up to its `end`. Returns whether the point was changed."""
    is_cut = trip.cut < 1 or trip.guard >= 0
    if is_cut:
        trip.elapsed = end
        copy(trip.state, trip.trial, trip.dimension)
        if trip.guard >= 0:
            trip.cross()
    if trip.clock:
        trip.state[trip.clock] = trip.direction * end
    if trip.written == trip.length:
        trip.status = FINISHED
        return is_cut
    is_changed = is_cut or end == trip.limit
    if end == trip.limit:
        follow_schedule(trip)
    if trip.tend_cones:
        is_changed |= trip.tend_cones()
    return is_changed


@inlined
def _loudness(trip: Trip) -> float:
    """0 if the last step was far shorter than the motion itself needs, or else its cubic term over noise."""
    copy(trip.trial, trip.state, trip.dimension)
    noise, margin, loudest = allow_errors(trip), max(300.0, QUIET / trip.tolerance), 0.0
    for i in range(trip.coordinates):
        if trip.method == TAYLOR:
            cubic = trip.lane[(trip.series + 3 * trip.per_order + i) * trip.lanes]
            cubic *= trip.lane[REACHED * trip.lanes] ** 3
        else:
            cubic = trip.table[2 * trip.width + i]
        if abs(cubic) > trip.allowed[i] * margin:
            loudest = max(loudest, abs(cubic) / noise)
    return loudest


@compiled
def check_stiffness(trip: Trip, pace: float) -> None:
    """Move a stiff trajectory to the implicit method, and back if that does not pay."""
    gain, loudness = 4 + trip.coordinates / 4, math.inf if trip.degree else _loudness(trip)
    trip.quiet += loudness <= 1
    if trip.method == IMPLICIT:
        if pace < gain * trip.pace:
            trip.method, trip.has_slope, trip.patience = EXPLICIT, 0, trip.attempts + trip.attempts // 4
    elif (
        loudness <= (1 if trip.method == TAYLOR else 300)  # A Runge-Kutta step may err by the noise.
        and trip.attempts >= trip.patience
        and trip.span - trip.elapsed > FEWEST_STIFF_STEPS * pace
        and trip.limit - trip.elapsed > 4 * gain * pace
    ):
        trip.method, trip.pace, trip.next_step = IMPLICIT, pace, max(pace, trip.last_step)


@inlined
def check_progress(trip: Trip) -> None:
    """Stop a trajectory that has stalled, and move a stiff one to the implicit method and back."""
    if trip.check_stiffness:
        trip.check_stiffness((trip.elapsed - trip.last_check) / STEPS_PER_CHECK)
    trip.last_check = trip.elapsed
    trip.next_check += STEPS_PER_CHECK
    if trip.next_check % STEPS_PER_STALL == 0:
        rate, chatters = (
            STEPS_PER_STALL / (trip.elapsed - trip.stall_check),
            8 * trip.switchings > trip.attempts,
        )
        most = MOST_CHATTER if chatters and trip.switchings > CHATTER else MOST_STEPS
        if rate * (trip.span - trip.elapsed) > most:
            trip.status = CHATTERS if chatters else STALLED
        is_idle = 2 * trip.quiet * STEPS_PER_CHECK > STEPS_PER_STALL and not chatters
        if is_idle and rate * (trip.limit - trip.elapsed) > MOST_IDLE_STEPS:
            trip.status = IDLES
        trip.stall_check, trip.quiet = trip.elapsed, 0


@compiled
def _watch(trip: Trip) -> None:
    """If the last step ended where `watch` fails, record when its chord got there."""
    numbers = at(trip.data, trip.watch_offset)
    if holds(trip.watch, (trip.state, numbers)):
        return
    back, jump = 0.0, 0.5
    while jump > 1e-4:
        for i in range(trip.dimension):
            trip.point[i] = trip.state[i] + (back + jump) * (trip.previous[i] - trip.state[i])
        if not holds(trip.watch, (trip.point, numbers)):
            back += jump
        jump /= 2
    if 1 - back <= trip.cut:
        trip.departure = trip.elapsed - back * trip.last_step


@compiled
def _follow_up(trip: Trip) -> None:
    """Do all that follows from an accepted step, and choose the method of the next."""
    if trip.guard_count:
        trip.search()
    if trip.watch and math.isnan(trip.departure):
        _watch(trip)
    end = end_of_cut(trip)
    if trip.orthonormalise and end == trip.span:
        trip.orthonormalise()
    write_states(trip, end)
    is_changed = trip.conclude(end)
    if trip.sliding and trip.attempts % STEPS_PER_RETURN == 0 and not is_changed:
        trip.align()
        is_changed = True
    if is_changed:
        trip.has_slope = 0
        trip.method = EXPLICIT if trip.method == MULTISTEP else trip.method
        trip.detour = max(trip.detour, trip.attempts + CALM * trip.is_costly)
    if trip.orthonormalise and trip.attempts >= trip.detour and end < trip.span:
        trip.detour = trip.attempts + 4
        trip.orthonormalise()
    if trip.attempts >= trip.next_check and trip.status == RUNNING:
        check_progress(trip)
    if trip.method == EXPLICIT and trip.attempts >= trip.detour and not trip.sliding:
        if trip.order:
            trip.method = TAYLOR
        elif trip.is_costly and trip.has_slope and trip.limit - end > FEWEST_CALM_STEPS * trip.next_step:
            trip.method, trip.history = MULTISTEP, 0


@compiled
def step_alone(trip: Trip) -> None:
    """Try one step of a method other than Taylor's."""
    start, trip.degree = trip.elapsed, 0
    if trip.method == IMPLICIT:
        trip.implicit_step()
    elif trip.method == MULTISTEP:
        trip.adams_step()
    elif trip.stages:
        trip.gauss_step()
    else:
        trip.explicit_step()
    trip.attempts += 1
    if trip.method == IMPLICIT and trip.status == STEP_VANISHED:  # The other method knows why.
        trip.status, trip.method, trip.has_slope = RUNNING, EXPLICIT, 0
        trip.next_step, trip.patience = trip.pace, 2 * trip.attempts
    if trip.elapsed > start:
        _follow_up(trip)
