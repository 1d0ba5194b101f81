"""Dormand and Prince's explicit method of order 8, with error control and dense output of order 7."""

import math
from typing import Any

from symham.integrators.flow import (
    ATTEMPTS,
    ELAPSED,
    EPSILON,
    NEXT_STEP,
    OBSTRUCTED_UNTIL,
    OBSTRUCTIONS,
    REJECTED,
    RUNNING,
    STEP_VANISHED,
    TINY,
    Flow,
    Track,
    accept,
    allow_errors,
    evaluate,
)
from symham.integrators.projection import project
from symham.integrators.tableaus import DENSE, ERRORS, SLOPES, STAGES
from symham.integrators.vectors import combine
from symham.runtime.jit import compiled
from symham.runtime.pointers import at, scratch

END = 12  # The slope at the end of a step, with which the next one starts.
SAFETY, MOST_SHRINKING, MOST_GROWTH = 0.85, 0.2, 5.0
ROUGH = 0.02  # Where the field is smooth and resolved, the error of order 5 is far less than this of order 3.
MOST_OBSTRUCTIONS = 200  # Bisection finds an edge to rounding in fewer.
INVISIBLE = 1e-4  # Of the allowed error.
STEPS_PER_PROJECTION = 4
REACH = 1e3  # How many allowed errors a projection may move a state.


@compiled
def first_step(flow: Flow, track: Track, span: float) -> float:
    """A tenth of the shortest time in which a component would change by its own size."""
    shortest = math.inf
    for i in range(flow.dimension - flow.passengers):
        if track.state[i] != 0:
            shortest = min(shortest, abs(track.state[i] / track.slopes[i]))
    return max(0.1 * shortest, 1e-12 * span) if shortest < math.inf else 1e-4 * span


@compiled
def _error(flow: Flow, track: Track, h: float) -> float:
    """The trial's error, in allowed errors.

    A component that is rough, because it is all rounding noise or has only begun to move, would not meet its
    own tolerance with any step. It may err by what counts as noise in the whole state.
    """
    noise = allow_errors(flow, track)
    fifth, third = track.table, at(track.table, track.width)
    combine(fifth, track.zero, h, at(ERRORS, 0), END, track.slopes, track.width)
    combine(third, track.zero, h, at(ERRORS, SLOPES), END, track.slopes, track.width)
    fifth_squared, third_squared = 0.0, 0.0
    for i in range(flow.dimension - flow.passengers):
        rough = abs(fifth[i]) > ROUGH * abs(third[i]) or track.state[i] == 0 == track.slopes[i]
        track.allowed[i] = max(noise, track.allowed[i]) if rough else track.allowed[i]
        weight = 1 / track.allowed[i]
        fifth_squared += (weight * fifth[i]) ** 2
        third_squared += (weight * third[i]) ** 2
    return fifth_squared / math.sqrt(fifth_squared + 0.01 * third_squared + TINY)


@compiled
def _is_coasting(flow: Flow, track: Track, h: float) -> bool:
    """Whether the state moves with no error to see, as in free flight. `_error` must have run."""
    third, moves = at(track.table, track.width), False
    for i in range(flow.dimension - flow.passengers):
        travel = abs(h) * (abs(track.slopes[i]) + abs(track.slopes[(END - 1) * track.width + i]))
        if abs(third[i]) > max(INVISIBLE * track.allowed[i], 64 * EPSILON * travel):
            return False
        moves |= travel > track.allowed[i]
    return moves


@compiled
def _fit_interpolant(flow: Flow, track: Track, h: float) -> None:
    width, table = track.width, track.table
    for i in range(flow.dimension):
        change = track.trial[i] - track.state[i]
        table[i] = change
        table[width + i] = h * track.slopes[i] - change
        table[2 * width + i] = 2 * change - h * (track.slopes[i] + track.slopes[END * width + i])
    for k in range(4):
        combine(at(table, (3 + k) * width), track.zero, h, at(DENSE, k * SLOPES), SLOPES, track.slopes, width)


@compiled
def interpolate(track: Track, fraction: float) -> None:
    """Write the state at this fraction of the last step to `track.point`."""
    weights, weight = scratch(7), 1.0
    for k in range(7):
        weight *= 1 - fraction if k % 2 else fraction
        weights[k] = weight
    combine(track.point, track.previous, 1.0, weights, 7, track.table, track.width)


@compiled
def adaptive_step(
    flow: Flow, data: Any, track: Track, direction: float, wanted: float, limit: float, span: float
) -> int:
    """Try one step, up to the time `limit` at most, and choose the next.

    One that passes the time `wanted` leaves its interpolant behind.

    Returns:
        RUNNING, whether or not the step was accepted, or the reason to stop.
    """
    scalars, width = track.scalars, track.width
    start = scalars[ELAPSED]
    end = limit if start + 1.01 * scalars[NEXT_STEP] >= limit else start + scalars[NEXT_STEP]
    step = end - start
    h = direction * step
    status, error, longest = RUNNING, 0.0, math.inf
    for stage in range(1, SLOPES if wanted < end else END + 1):
        point = track.trial if stage == END else track.point
        combine(point, track.state, h, at(STAGES, stage * SLOPES), stage, track.slopes, width)
        if stage == END:
            error = _error(flow, track, h)
            if not error <= 1:
                break
            # Steps that see no error would grow until one leapt over whatever lies ahead.
            if flow.coasting_steps and _is_coasting(flow, track, h):
                longest = span / flow.coasting_steps
                if step > 2 * longest:
                    scalars[NEXT_STEP] = longest
                    return RUNNING
            if flow.invariant_count and scalars[ATTEMPTS] % STEPS_PER_PROJECTION == 0:
                project(flow, data, track, point, REACH)
        status = evaluate(flow, data, point, at(track.slopes, stage * width))
        if status != RUNNING:
            break

    factor = SAFETY / math.sqrt(math.sqrt(math.sqrt(error)))
    if status == RUNNING and error <= 1:
        if wanted < end:
            _fit_interpolant(flow, track, h)
        accept(flow, track, step, end)
        for i in range(flow.dimension):
            track.slopes[i] = track.slopes[END * width + i]
        longer = step * min(factor, 1.0 if scalars[REJECTED] else MOST_GROWTH)
        scalars[NEXT_STEP] = min(max(longer, scalars[NEXT_STEP]) if end == limit else longer, longest)
        scalars[REJECTED] = 0
    else:
        scalars[NEXT_STEP] = step * (
            factor if status == RUNNING and factor > MOST_SHRINKING else MOST_SHRINKING
        )
        scalars[REJECTED] = 1

    vanished = scalars[ELAPSED] < span and scalars[NEXT_STEP] <= 2 * EPSILON * start + TINY
    if status == RUNNING:
        return STEP_VANISHED if vanished else RUNNING
    if start >= scalars[OBSTRUCTED_UNTIL]:
        scalars[OBSTRUCTIONS], scalars[OBSTRUCTED_UNTIL] = 0, end
    scalars[OBSTRUCTIONS] += 1
    return status if vanished or scalars[OBSTRUCTIONS] > MOST_OBSTRUCTIONS else RUNNING
