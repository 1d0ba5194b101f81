"""One thread's share of a batch: a trajectory in each lane, and a new one whenever a lane falls free.

Lanes take their Taylor steps in rounds, and are projected after each. A trajectory joins only when a round
begins, so that its result does not depend on its neighbours.
"""

import math
from typing import Any

import numpy as np

from symham.integrators.course import (
    ACTIVE,
    BEFORE,
    CUT,
    DETOUR,
    DUE,
    EXPLICIT,
    GUARDED,
    IMPLICIT,
    INACCURATE,
    LATEST,
    LIMIT,
    LONGEST,
    METHOD,
    NEXT_CHECK,
    NOW,
    POINT_ROWS,
    PROJECTED,
    ROW,
    SENSE,
    SHORTEST,
    SLIDING,
    STEPS,
    TAYLOR,
    TOLERANCE,
    UNDEFINED,
    UNIT,
    VANISHED,
    VERDICT,
    WANTED,
    Course,
    Trip,
)
from symham.integrators.flow import (
    ATTEMPTS,
    BEGAN,
    DEPARTURE,
    ELAPSED,
    FINISHED,
    LAST_STEP,
    NEW,
    NEXT_STEP,
    RUNNING,
    SINGULAR_START,
    STATUS,
    WRITTEN,
    Flow,
    start_at,
    track_in,
)
from symham.integrators.guards import SAMPLES, SHORTEST_SHARE
from symham.integrators.outcome import REPORTED
from symham.integrators.pieces import project_rows, settle, write_outputs
from symham.integrators.steps import (
    STEPS_PER_CHECK,
    follow_schedule,
    switch_to,
)
from symham.integrators.vectors import claim, keep_small, unpacked
from symham.runtime.addresses import call, holds
from symham.runtime.jit import compiled, entry, inlined
from symham.runtime.pointers import at

ROUND = 8
DETOUR_STEPS = 16  # Runge-Kutta steps, past a place where there is no Taylor series.
MOST_CROSSINGS = 4096  # A queue pauses when it has noted so many.

# Why a queue returns. It may need a method that is not compiled yet.
DONE, NEEDS_EXPLICIT, NEEDS_IMPLICIT, PAUSED = 0, EXPLICIT, IMPLICIT, 3

_FLOW, _COURSE = Flow(0, 0), Course(0, 0)
COURSE_START = len(_FLOW)
GUARDS_START = COURSE_START + len(_COURSE)


def queue_size(course: Course) -> int:
    """The memory of a queue: a cache line to spare, its phase, and the parts that `run_queue` lays out."""
    lanes = course.lane_rows * course.lanes + course.series * course.wide
    return 16 + lanes + course.lanes * course.slot + 3 * SAMPLES * course.guard_count


@compiled
def _begin(trip: Trip, start: Any, row: int) -> None:
    keep_small()
    flow, course, track, scalars = trip.flow, trip.course, trip.track, trip.track.scalars
    start_at(flow, track, start)
    scalars[STATUS], scalars[ROW], scalars[NEXT_CHECK] = RUNNING, row, STEPS_PER_CHECK
    for k in range(flow.invariant_count):
        track.targets[k] = math.nan
    for j in range(course.guard_count):
        trip.slack[j] = 0.0
    switch_to(trip, np.intp(TAYLOR if course.order else EXPLICIT))
    follow_schedule(trip)
    _write_start(trip)
    unwatched = flow.watch and not holds(flow.watch, (track.state, at(trip.data, flow.watch_offset)))
    scalars[DEPARTURE] = 0.0 if unwatched else math.nan
    if flow.inside and not holds(flow.inside, (start, trip.data)):
        scalars[STATUS] = SINGULAR_START


@inlined
def _write_start(trip: Trip) -> None:
    written, scalars = 0, trip.track.scalars
    while written < trip.length and trip.times[written] == trip.times[0]:
        for i in range(trip.course.shown):
            trip.out[written * trip.course.shown + i] = trip.track.state[i]
        written += 1
    scalars[WRITTEN] = scalars[PROJECTED] = written
    scalars[STATUS] = FINISHED if written == trip.length else RUNNING


@compiled
def _load(trip: Trip) -> None:
    """Put a trajectory in its lane."""
    keep_small()
    flow, track, scalars, lane, lanes = (
        trip.flow,
        trip.track,
        trip.track.scalars,
        trip.lane,
        trip.course.lanes,
    )
    d, rows = trip.course.coordinates, at(trip.lane, POINT_ROWS * lanes)
    for i in range(flow.dimension):
        rows[i * lanes] = track.state[i]
    for i in range(d):
        rows[(flow.dimension + i) * lanes] = track.low[i]
        rows[(flow.dimension + d + i) * lanes] = track.high[i]
    targets = at(rows, (flow.dimension + 3 * d) * lanes)
    for k in range(flow.invariant_count):
        targets[k * lanes] = track.targets[k]
    if flow.invariant_count and not scalars[ATTEMPTS]:
        project_rows(trip, track.state, np.intp(1))
        for k in range(flow.invariant_count):
            value = trip.staging[(POINT_ROWS + flow.dimension + 3 * d + k) * trip.course.wide]
            targets[k * lanes] = track.targets[k] = value
    lane[ACTIVE], lane[NOW * lanes], lane[LATEST * lanes] = 1.0, scalars[ELAPSED], scalars[LIMIT]
    lane[UNIT * lanes] = scalars[NEXT_STEP] if scalars[NEXT_STEP] else trip.span / 256
    lane[WANTED * lanes] = min(abs(trip.times[int(scalars[WRITTEN])] - trip.times[0]), scalars[LIMIT])
    lane[SENSE * lanes], lane[LONGEST * lanes] = trip.direction, math.inf
    lane[SHORTEST * lanes], lane[TOLERANCE * lanes] = SHORTEST_SHARE * trip.span, flow.tolerance


@compiled
def _attend(trip: Trip, verdict: int, checks: bool) -> None:
    """Deal with a lane whose last step needs it, or whose progress is due to be checked."""
    keep_small()
    flow, course, track, scalars = trip.flow, trip.course, trip.track, trip.track.scalars
    lane, lanes, d = trip.lane, course.lanes, course.coordinates
    scalars[BEGAN], scalars[ELAPSED] = lane[BEFORE * lanes], lane[NOW * lanes]
    scalars[LAST_STEP], scalars[NEXT_STEP] = scalars[ELAPSED] - scalars[BEGAN], lane[UNIT * lanes]
    if verdict == DUE and scalars[ELAPSED] < scalars[LIMIT] and not checks:
        lane[WANTED * lanes] = min(write_outputs(trip, scalars[ELAPSED], np.False_), scalars[LIMIT])
        return

    rows, lane[ACTIVE] = at(lane, POINT_ROWS * lanes), 0.0
    for i in range(flow.dimension):
        track.state[i] = rows[i * lanes]
    for i in range(d):
        track.low[i] = rows[(flow.dimension + i) * lanes]
        track.high[i] = rows[(flow.dimension + d + i) * lanes]
    searched = verdict & (GUARDED | INACCURATE | VANISHED) == GUARDED
    if searched:
        call(course.search, (trip,))
    # A field may be undefined beyond a switch, where the step is cut anyway.
    is_cut = searched and scalars[CUT] < 1 and math.isfinite(track.trial[0])
    fails = verdict & (INACCURATE | VANISHED) or (verdict & UNDEFINED and not is_cut)
    if fails:
        scalars[ELAPSED] = scalars[BEGAN]
        for i in range(d):
            track.state[i] = lane[(course.series + i) * lanes]
        if course.clock:
            track.state[course.clock] = trip.direction * scalars[ELAPSED]
        write_outputs(trip, -1.0, np.True_)
    else:
        holds(course.conclude, (trip, searched))
    if scalars[SLIDING] or verdict & VANISHED:
        scalars[DETOUR], scalars[NEXT_STEP] = scalars[ATTEMPTS] + DETOUR_STEPS, 0.0
        switch_to(trip, np.intp(EXPLICIT))
    if checks and scalars[STATUS] == RUNNING:
        call(course.check, (trip,))
    if scalars[STATUS] == RUNNING and scalars[METHOD] == TAYLOR:
        _load(trip)
        lane[LONGEST * lanes] = scalars[LAST_STEP] / 3 if fails else math.inf


@inlined
def _report(trip: Trip, report: Any) -> bool:
    """Keep what became of a trajectory. Returns whether there is anything to tell."""
    scalars, shown = trip.track.scalars, trip.course.shown
    for i in range(int(scalars[WRITTEN]) * shown, trip.length * shown):
        trip.out[i] = math.nan
    for i in range(REPORTED):
        report[i] = scalars[i]
    for i in range(trip.course.coordinates):
        report[REPORTED + i] = trip.track.state[i]
    return scalars[STATUS] != FINISHED or not math.isnan(scalars[DEPARTURE])


@entry
def run_queue(
    settings: np.ndarray,
    data: np.ndarray,
    schedule: np.ndarray,
    times: np.ndarray,
    starts: np.ndarray,
    states: np.ndarray,
    reports: np.ndarray,
    counters: np.ndarray,
    memory: np.ndarray,
    crossings: np.ndarray,
    budget: int,
) -> int:
    """Take about `budget` steps, and say why it returned.

    Args:
        settings: The fields of a `Flow`, those of a `Course`, and the table of guards.
        data: (1 or n, k) numbers for the functions. Taylor steps read the first row.
        schedule: The rows of `Trip.schedule`.
        times: (1 or n, m).
        starts: (n, dimension) points.
        states: (n, m, shown), to be written.
        reports: (n, REPORTED + coordinates), likewise.
        counters: What all queues share: the next start, and whether any report has something to tell.
        memory: The queue's own, at first zeros.
        crossings: Likewise.
        budget: The steps to take.
    """
    keep_small()
    flow, course = unpacked(_FLOW, at(settings, 0)), unpacked(_COURSE, at(settings, COURSE_START))
    width, count = course.lanes, times.shape[1]
    lanes = at(memory, 1 + (-np.intp(memory.ctypes.data) // 8 - 1) % 8)
    staging = at(lanes, course.lane_rows * width)
    slots = at(staging, course.series * course.wide)
    for slot in range(course.wide):
        staging[TOLERANCE * course.wide + slot] = flow.tolerance
    capacity = (len(crossings) - 1) // (2 + course.coordinates) - width

    def trip_of(slot: int, row: int) -> Trip:
        work, clock = at(slots, slot * course.slot), at(times, row * count if len(times) > 1 else 0)
        return Trip(
            flow,
            course,
            track_in(work, flow),
            count,
            1.0 if clock[count - 1] >= clock[0] else -1.0,
            abs(clock[count - 1] - clock[0]),
            at(data, row * data.shape[1] if len(data) > 1 else 0),
            clock,
            at(states, row * count * course.shown),
            at(lanes, slot),
            at(work, course.slot - course.guard_count),
            at(settings, GUARDS_START),
            at(schedule, 0),
            staging,
            at(slots, width * course.slot),
            at(crossings, 0),
        )

    while True:
        phase, busy, waiting = int(memory[0]), False, False
        for slot in range(width):
            work = at(slots, slot * course.slot)
            while not lanes[slot]:
                is_new, row = work[STATUS] == NEW, int(work[ROW])
                if budget <= 0 or 0 <= capacity < crossings[0]:
                    return PAUSED
                if is_new:
                    row = claim(counters) if counters[0] < len(starts) else len(starts)
                if row >= len(starts):
                    break
                if work[STATUS] == RUNNING and work[METHOD] == TAYLOR and phase:
                    waiting = True
                    break
                trip = trip_of(slot, row)
                if is_new:
                    _begin(trip, at(starts, row * flow.dimension), row)
                    budget -= 1
                elif work[STATUS] != RUNNING:
                    if _report(trip, at(reports, row * reports.shape[1])):
                        counters[1] = 1
                    work[STATUS] = NEW
                elif work[METHOD] == TAYLOR:
                    for i in range(course.coordinates):
                        lanes[(POINT_ROWS + flow.dimension + 2 * course.coordinates + i) * width + slot] = 0.0
                    _load(trip)
                else:
                    implicit, written = work[METHOD] == IMPLICIT, work[WRITTEN]
                    stepper = course.implicit if implicit else course.explicit
                    if not stepper:
                        return int(work[METHOD])
                    call(course.alone, (trip, stepper))
                    budget -= (8 + course.coordinates**2 // 8 if implicit else 1) + int(
                        work[WRITTEN] - written
                    ) // 8
            busy |= lanes[slot] != 0
        if not busy:
            memory[0] = 0
            if waiting:
                continue
            return DONE
        if budget <= 0 or 0 <= capacity < crossings[0]:
            return PAUSED

        lanes[STEPS * width] = ROUND - phase
        call(course.stride, (lanes, at(data, 0)))
        steps = ROUND - phase - int(lanes[STEPS * width])
        memory[0] = phase = (phase + steps) % ROUND
        budget -= steps
        for slot in range(width):
            if lanes[slot]:
                work, verdict = at(slots, slot * course.slot), int(lanes[VERDICT * width + slot])
                work[ATTEMPTS] += steps
                checks = phase == 0 and work[ATTEMPTS] >= work[NEXT_CHECK]
                if verdict or checks:
                    written = work[WRITTEN]
                    _attend(trip_of(slot, int(work[ROW])), verdict, checks)
                    budget -= int(work[WRITTEN] - written) // 8
        if phase == 0 and flow.invariant_count:
            if width > 1:
                settle(course.settle, lanes, width, at(data, 0))
            elif lanes[ACTIVE]:
                project_rows(trip_of(0, int(slots[ROW])), at(lanes, POINT_ROWS), np.intp(1))
