"""One thread's share of a batch: a trajectory in each lane, and a new one whenever a lane falls free.

Lanes take their Taylor steps in rounds, and are projected after each. A trajectory joins only when a round
begins, so that its result does not depend on its neighbours.
"""

import math
from typing import Any

import numpy as np

from symham.integrators.outcome import ATTEMPTS, DEPARTURE, ELAPSED, REPORTED, STATUS
from symham.integrators.pieces import next_output, write_series
from symham.integrators.rows import (
    ACTIVE,
    BEFORE,
    DUE,
    GUARDED,
    INACCURATE,
    LATEST,
    LONGEST,
    NOW,
    ORDER,
    POINT_ROWS,
    SENSE,
    SHORTEST,
    STEPS,
    TOLERANCE,
    UNDEFINED,
    UNIT,
    VANISHED,
    VERDICT,
    WANTED,
)
from symham.integrators.steps import STEPS_PER_CHECK, check_progress, end_of_cut, follow_schedule
from symham.integrators.trip import (
    EXPLICIT,
    FINISHED,
    IMPLICIT,
    NEW,
    PROGRESS,
    RUNNING,
    SHORTEST_SHARE,
    SINGULAR_START,
    TAYLOR,
    Trip,
    count_in,
    trip_at,
    words_of,
)
from symham.integrators.vectors import claim, copy, copy_spaced, fill, smaller
from symham.runtime.addresses import call, holds
from symham.runtime.jit import compiled, entry
from symham.runtime.pointers import at

ROUND = 16
DETOUR_STEPS = 16  # Runge-Kutta steps, past a place where there is no Taylor series.
MOST_CROSSINGS = 4096  # A queue pauses when it has noted so many.

# The head of a queue's memory. All queues share the first two entries of the first one's.
CLAIMED, EVENTFUL, PHASE, HEAD = 0, 1, 2, 16

# Why a queue returns, unless it is a method that is not compiled yet.
DONE, PAUSED, BUSY = 0, -1, -2


def queue_size(plan: np.ndarray) -> int:
    """The memory of a queue, up to the count of its crossings."""
    lanes, wide, rows, series, size = (
        count_in(plan, x) for x in ("lanes", "wide", "lane_rows", "series", "size")
    )
    return HEAD + (rows + size) * lanes + series * wide


@compiled
def begin(trip: Trip, start: Any, row: int) -> None:
    fill(words_of(trip), 0.0, PROGRESS)
    trip.row, trip.next_check, trip.cut, trip.guard = row, STEPS_PER_CHECK, 1.0, -1
    trip.method, trip.detour = TAYLOR if trip.order else EXPLICIT, 2 * trip.is_costly
    copy(trip.state, start, trip.dimension)
    copy(trip.low, start, trip.dimension)
    copy(trip.high, start, trip.dimension)
    fill(trip.targets, math.nan, trip.invariant_count)
    fill(trip.slack, 0.0, trip.guard_count)
    fill(trip.met_at, 0.0, trip.guard_count)
    follow_schedule(trip)
    while not next_output(trip):
        copy(at(trip.out, trip.written * trip.shown), start, trip.shown)
        trip.written = trip.projected = trip.written + 1
    trip.status = RUNNING if trip.span else FINISHED
    is_watched = not trip.watch or holds(trip.watch, (trip.state, at(trip.data, trip.watch_offset)))
    trip.departure = math.nan if is_watched else 0.0
    if trip.inside and not holds(trip.inside, (start, trip.data)):
        trip.status = SINGULAR_START
    if trip.tend_cones and trip.status == RUNNING:
        trip.tend_cones()


@compiled
def load(trip: Trip, is_joining: bool) -> None:
    """Put a trajectory in its lane."""
    lane, lanes, d, n = trip.lane, trip.lanes, trip.coordinates, trip.dimension
    rows = at(lane, POINT_ROWS * lanes)
    copy_spaced(rows, lanes, trip.state, 1, n)
    copy_spaced(at(rows, n * lanes), lanes, trip.low, 1, d)
    copy_spaced(at(rows, (n + d) * lanes), lanes, trip.high, 1, d)
    if is_joining:
        copy_spaced(at(rows, (n + 2 * d) * lanes), lanes, trip.zero, 1, d)
        targets, count = at(rows, (n + 3 * d) * lanes), trip.invariant_count
        copy_spaced(targets, lanes, trip.targets, 1, count)
        if count and not trip.attempts:
            trip.project_rows(trip.state, 1)
            copy_spaced(
                trip.targets, 1, at(trip.staging, (POINT_ROWS + n + 3 * d) * trip.wide), trip.wide, count
            )
            copy_spaced(targets, lanes, trip.targets, 1, count)
    lane[ACTIVE] = 1.0
    lane[NOW * lanes] = trip.elapsed
    lane[LATEST * lanes] = trip.limit
    lane[UNIT * lanes] = trip.next_step if trip.next_step else trip.span / 256
    lane[WANTED * lanes] = smaller(next_output(trip), trip.limit)
    lane[LONGEST * lanes] = math.inf


@compiled
def attend(trip: Trip, verdict: int, checks: bool) -> None:
    """Deal with a lane whose last step needs it, or whose progress is due to be checked."""
    lane, lanes, d, n = trip.lane, trip.lanes, trip.coordinates, trip.dimension
    trip.began, trip.elapsed = lane[BEFORE * lanes], lane[NOW * lanes]
    trip.last_step, trip.next_step = trip.elapsed - trip.began, lane[UNIT * lanes]
    trip.cut, trip.guard, fails = 1.0, -1, False
    leaves = verdict != DUE or trip.elapsed >= trip.limit or checks
    if leaves:
        rows, lane[ACTIVE] = at(lane, POINT_ROWS * lanes), 0.0
        copy_spaced(trip.state, 1, rows, lanes, n)
        copy_spaced(trip.low, 1, at(rows, n * lanes), lanes, d)
        copy_spaced(trip.high, 1, at(rows, (n + d) * lanes), lanes, d)
        if verdict & (GUARDED | INACCURATE | VANISHED) == GUARDED:
            trip.search()
        # A field may be undefined beyond a switch, where the step is cut anyway.
        is_cut = trip.cut < 1 and math.isfinite(trip.trial[0])
        fails = verdict & (INACCURATE | VANISHED | (0 if is_cut else UNDEFINED)) > 0
    end = trip.began if fails else end_of_cut(trip)
    write_series(trip, end, leaves)
    if not leaves:
        lane[WANTED * lanes] = smaller(next_output(trip), trip.limit)
        return

    if fails:
        trip.elapsed = end
        copy_spaced(trip.state, 1, at(lane, trip.series * lanes), lanes, d)
        if trip.clock:
            trip.state[trip.clock] = trip.direction * end
    else:
        trip.conclude(end)
    if checks and trip.status == RUNNING:
        check_progress(trip)
    if trip.sliding or verdict & VANISHED:
        trip.method, trip.has_slope, trip.next_step = EXPLICIT, 0, 0.0
        trip.detour = trip.attempts + DETOUR_STEPS
    if trip.status == RUNNING and trip.method == TAYLOR:
        trip.load(False)
        lane[LONGEST * lanes] = trip.last_step / 3 if fails else math.inf


@compiled
def _report(trip: Trip) -> None:
    """Keep what became of a trajectory."""
    report = at(trip.reports, trip.row * (REPORTED + trip.coordinates))
    fill(at(trip.out, trip.written * trip.shown), math.nan, (trip.length - trip.written) * trip.shown)
    report[STATUS], report[ELAPSED] = trip.status, trip.elapsed
    report[DEPARTURE], report[ATTEMPTS] = trip.departure, trip.attempts
    copy(at(report, REPORTED), trip.state, trip.coordinates)
    if trip.status != FINISHED or trip.departure >= 0:
        trip.shared[EVENTFUL] = 1.0
    trip.status = NEW


@compiled
def _serve(trip: Trip, queue: Trip, may_join: bool) -> int:
    """Go on without a lane, until a trajectory needs that and so is `BUSY`, or the queue must return."""
    while not trip.lane[ACTIVE]:
        if queue.budget <= 0 or trip.crossings[0] > MOST_CROSSINGS - trip.lanes:
            return PAUSED
        if trip.status == NEW:
            row = trip.row = trip.count if trip.row >= trip.count else claim(at(trip.shared, CLAIMED))
            if row >= trip.count:
                return DONE
            trip.out = at(trip.states, row * trip.length * trip.shown)
            trip.begin(at(trip.starts, row * trip.dimension), row)
            queue.budget -= 1
        elif trip.status != RUNNING:
            _report(trip)
        elif trip.method == TAYLOR:
            if not may_join:
                break
            trip.load(True)
        else:
            is_implicit, written = trip.method == IMPLICIT, trip.written
            if not trip.methods >> trip.method & 1:
                return trip.method
            trip.step_alone()
            queue.budget -= 1 + is_implicit * (7 + trip.coordinates**2 // 8) + (trip.written - written) // 8
    return BUSY


@compiled
def run_lanes(queue: Trip, phase: Any) -> int:
    """Take about `queue.budget` steps with the trips that begin with this one, and say why it returned."""
    lanes, width = queue.lane, queue.lanes
    while True:
        reason, is_active = DONE, False
        for slot in range(width):
            trip = trip_at(at(words_of(queue), slot * queue.size))
            own = BUSY if lanes[slot] else _serve(trip, queue, not phase[0])
            if own not in (DONE, BUSY):
                return own
            reason, is_active = smaller(reason, own), is_active or lanes[slot] != 0
        if not is_active:
            phase[0] = 0
            if reason == DONE:
                return DONE
            continue
        if queue.budget <= 0 or queue.crossings[0] > MOST_CROSSINGS - width:
            return PAUSED

        lanes[STEPS * width] = most = ROUND - phase[0]
        call(queue.stride, (lanes, queue.data))
        steps, ends_round = int(most - lanes[STEPS * width]), not lanes[STEPS * width]
        phase[0] = 0 if ends_round else phase[0] + steps
        queue.budget -= steps
        for slot in range(width):
            if lanes[slot]:
                trip, verdict = trip_at(at(words_of(queue), slot * queue.size)), lanes[VERDICT * width + slot]
                trip.attempts += steps
                checks, written = ends_round and trip.attempts >= trip.next_check, trip.written
                if verdict or checks:
                    trip.attend(int(verdict), checks)
                    queue.budget -= (trip.written - written) // 8
        if ends_round and queue.invariant_count:
            if width > 1:
                queue.settle_lanes(lanes)
            elif lanes[ACTIVE]:
                queue.project_rows(at(lanes, POINT_ROWS), 1)


@entry
def run_queue(
    plan: np.ndarray,
    data: np.ndarray,
    schedule: np.ndarray,
    times: np.ndarray,
    starts: np.ndarray,
    states: np.ndarray,
    reports: np.ndarray,
    shared: np.ndarray,
    memory: np.ndarray,
    budget: int,
) -> int:
    """Take about `budget` steps, and say why it returned.

    Args:
        plan: As from `plan_of`.
        data: The numbers that the equation's functions read.
        schedule: The rows of `Trip.schedule`.
        times: (m,).
        starts: (n, dimension) points.
        states: (n, m, shown), to be written.
        reports: (n, REPORTED + coordinates), likewise.
        shared: The memory of the first queue.
        memory: This queue's, at first zeros. The count of its crossings and their rows come last.
        budget: The steps to take.
    """
    given, span = trip_at(at(plan, 0)), times[-1] - times[0]
    width, lanes = given.lanes, at(memory, 8 + -np.intp(memory.ctypes.data) // 8 % 8)
    staging = at(lanes, given.lane_rows * width)
    slots = at(staging, given.series * given.wide)
    for slot in range(width):
        copy(at(slots, slot * given.size + PROGRESS), at(plan, PROGRESS), len(plan) - PROGRESS)
        trip = trip_at(at(slots, slot * given.size))
        trip.count, trip.length, trip.budget = len(starts), len(times), budget
        trip.direction, trip.span = -1.0 if span < 0 else 1.0, abs(span)
        trip.data, trip.schedule, trip.times = at(data, 0), at(schedule, 0), at(times, 0)
        trip.starts, trip.states, trip.reports = at(starts, 0), at(states, 0), at(reports, 0)
        trip.shared, trip.lane, trip.staging = at(shared, 0), at(lanes, slot), staging
        trip.crossings = at(memory, HEAD + (given.lane_rows + given.size) * width + given.series * given.wide)
        trip.out = at(states, trip.row * len(times) * trip.shown)
        lanes[SENSE * width + slot] = trip.direction
        lanes[SHORTEST * width + slot] = SHORTEST_SHARE * trip.span
    lanes[ORDER * width] = given.order
    fill(at(lanes, TOLERANCE * width), given.tolerance, width)
    fill(at(staging, TOLERANCE * given.wide), given.tolerance, given.wide)
    return trip_at(slots).run_lanes(at(memory, PHASE))
