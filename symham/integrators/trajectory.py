"""One trajectory, for compiled callers. All vectors are float64 pointers."""

import math
from typing import Any

from symham.integrators.adaptive import REACH, adaptive_step, first_step, interpolate
from symham.integrators.flow import (
    ATTEMPTS,
    CHECKPOINT,
    DEPARTURE,
    ELAPSED,
    FINISHED,
    LAST_STEP,
    NEW,
    NEXT_STEP,
    RUNNING,
    SCALARS,
    STALLED,
    STATUS,
    WRITTEN,
    Flow,
    Track,
    evaluate,
    track_in,
)
from symham.integrators.gauss import gauss_step
from symham.integrators.projection import project
from symham.integrators.tableaus import SLOPES
from symham.runtime.addresses import call, holds
from symham.runtime.jit import compiled
from symham.runtime.pointers import at

MOST_STEPS = 1e10  # A trajectory has stalled if it would need more, at the pace of its last...
STEPS_PER_CHECK = 1 << 15  # ...so many.


@compiled
def _begin(flow: Flow, data: Any, track: Track, start: Any, span: float) -> int:
    for i in range(SCALARS):
        track.scalars[i] = 0
    for i in range(SLOPES * track.width):
        track.slopes[i] = 0
    for i in range(flow.dimension):
        track.state[i] = track.low[i] = track.high[i] = start[i]
    unwatched = flow.watch and not holds(flow.watch, (start, at(data, flow.watch_offset)))
    track.scalars[DEPARTURE] = 0.0 if unwatched else math.nan
    status = evaluate(flow, data, track.state, track.slopes)
    if status == RUNNING and flow.invariant_count:
        call(flow.invariants, (start, data, track.invariants))
        for k in range(flow.invariant_count):
            track.targets[k] = track.invariants[k * (flow.dimension + 1)]
    track.scalars[NEXT_STEP] = flow.step if flow.step else first_step(flow, track, span)
    return status


@compiled
def _watch(flow: Flow, numbers: Any, track: Track) -> None:
    """If the last step ended where `watch` fails, record when its chord got there."""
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
def advance(flow: Flow, data: Any, times: Any, count: int, states: Any, work: Any, budget: int) -> None:
    """Go on with a trajectory for at most `budget` steps and outputs. `work[STATUS]` tells how it stands.

    Args:
        flow: The equation and the method.
        data: The numbers that its functions read.
        times: `count` times, rising or falling. Repeats are allowed.
        count: At least 1.
        states: `count` rows of `flow.dimension`. The first holds the start, and the others are written.
        work: A `workspace(flow)`. Set `work[STATUS] = NEW` to begin, and leave it as it is to resume.
        budget: The most steps and outputs in this call.
    """
    track = track_in(work, flow)
    span = abs(times[count - 1] - times[0])
    direction = 1.0 if times[count - 1] >= times[0] else -1.0
    status = _begin(flow, data, track, states, span) if work[STATUS] == NEW else int(work[STATUS])
    while status == RUNNING and budget > 0:
        budget -= 1
        written, elapsed = int(work[WRITTEN]), work[ELAPSED]
        wanted = abs(times[written] - times[0])
        if wanted <= elapsed:
            output = track.state
            if wanted < elapsed:
                output = track.point
                interpolate(track, wanted)
                if flow.invariant_count:
                    project(flow, data, track, output, REACH)
            for i in range(flow.dimension):
                states[written * flow.dimension + i] = output[i]
            work[WRITTEN] += 1
            status = FINISHED if written + 1 == count else RUNNING
            continue

        if flow.stages:
            status = gauss_step(flow, data, track, direction, wanted)
        else:
            status = adaptive_step(flow, data, track, direction, wanted, span)
        if flow.watch and work[ELAPSED] > elapsed and math.isnan(work[DEPARTURE]):
            _watch(flow, at(data, flow.watch_offset), track)
        work[ATTEMPTS] += 1
        if status == RUNNING and int(work[ATTEMPTS]) % STEPS_PER_CHECK == 0:
            if (work[ELAPSED] - work[CHECKPOINT]) * MOST_STEPS < span * STEPS_PER_CHECK:
                status = STALLED
            work[CHECKPOINT] = work[ELAPSED]
    work[STATUS] = status
