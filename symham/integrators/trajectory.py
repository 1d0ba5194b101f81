"""One plain trajectory, for compiled callers. All vectors are float64 pointers."""

from typing import Any

from numba import typeof, types

from symham.integrators.adaptive import adaptive_step, first_step, interpolate
from symham.integrators.flow import (
    ATTEMPTS,
    BEGAN,
    ELAPSED,
    FINISHED,
    LAST_STEP,
    NEW,
    NEXT_STEP,
    RUNNING,
    STATUS,
    WRITTEN,
    Flow,
    evaluate,
    start_at,
    track_in,
)
from symham.runtime.addresses import address
from symham.runtime.jit import compiled
from symham.runtime.pointers import POINTER


def advance_address() -> int:
    """The address of `advance`. Compiled code that `call`s it there compiles seconds faster than by name."""
    return address(advance, (typeof(Flow(0, 0)), POINTER, POINTER, types.intp, POINTER, POINTER, types.intp))


@compiled
def advance(flow: Flow, data: Any, times: Any, count: int, states: Any, work: Any, budget: int) -> None:
    """Go on with a trajectory for at most `budget` steps and outputs. `work[STATUS]` tells how it stands.

    Args:
        flow: The equation, which has no invariants, and the settings of the adaptive method.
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
    status = int(work[STATUS])
    if status == NEW:
        start_at(flow, track, states)
        status = evaluate(flow, data, track.state, track.slopes)
        work[NEXT_STEP] = flow.step if flow.step else first_step(flow, track, span)
    while status == RUNNING and budget > 0:
        budget -= 1
        written = int(work[WRITTEN])
        wanted = abs(times[written] - times[0])
        if wanted > work[ELAPSED]:
            status = adaptive_step(flow, data, track, direction, wanted, span, span)
            work[ATTEMPTS] += 1
            continue
        output = track.state
        if wanted < work[ELAPSED]:
            output = track.point
            interpolate(track, (wanted - work[BEGAN]) / work[LAST_STEP])
        for i in range(flow.dimension):
            states[written * flow.dimension + i] = output[i]
        work[WRITTEN] += 1
        status = FINISHED if written + 1 == count else RUNNING
    work[STATUS] = status
