"""Gauss-Legendre collocation with fixed steps: symmetric, symplectic, and exact on quadratic invariants."""

import math
from typing import Any

import numpy as np

from symham.runtime.integration.flow import (
    ELAPSED,
    LAST_STEP,
    NOT_CONVERGED,
    RUNNING,
    Flow,
    Track,
    accept,
    allow_errors,
    evaluate,
)
from symham.runtime.integration.projection import project
from symham.runtime.integration.tableaus import GAUSS, MOST_GAUSS_STAGES
from symham.runtime.integration.vectors import combine
from symham.runtime.jit import compiled
from symham.runtime.pointers import at

MOST_ITERATIONS = 200
PATIENCE = 2  # Iterations in which no component improves, after which the rest is rounding.
SLACK = 1e3  # How far above the usual rounding noise an iteration may come to rest.
RELATIVE_REACH = 0.5  # How far a projection may move a component, relative to its range.


@compiled
def gauss_step(flow: Flow, data: Any, track: Track, direction: float, wanted: float) -> int:
    """Take one of the equal steps that end at the time `wanted`. Returns RUNNING, or the reason to stop.

    The stages, which lie in `track.table`, are found by fixed-point iteration to rounding.
    """
    stages, width = flow.stages, track.width
    rows = at(GAUSS, (stages - 1) * (2 * MOST_GAUSS_STAGES + 1) * MOST_GAUSS_STAGES)
    remaining = wanted - track.scalars[ELAPSED]
    steps_left = np.ceil(remaining / flow.step * (1 - 1e-12) - 1e-6)
    step = remaining / max(steps_left, 1)
    h = direction * step

    # The last step's collocation polynomial predicts these stages, if it was as long.
    predicted = h if abs(step - track.scalars[LAST_STEP]) < 0.01 * step else 0.0
    for s in range(stages):
        weights = at(rows, (stages + 1 + s) * MOST_GAUSS_STAGES)
        combine(at(track.table, s * width), track.state, predicted, weights, stages, track.slopes, width)

    change, least_change = at(track.table, 6 * width), at(track.table, 7 * width)
    for i in range(flow.dimension):
        least_change[i] = math.inf
    idle, largest_change = 0, 0.0
    for iteration in range(MOST_ITERATIONS):
        for s in range(stages):
            status = evaluate(flow, data, at(track.table, s * width), at(track.slopes, s * width))
            if status != RUNNING:
                return NOT_CONVERGED if idle or iteration > 8 else status
        for s in range(stages):
            stage = at(track.table, s * width)
            combine(track.point, track.state, h, at(rows, s * MOST_GAUSS_STAGES), stages, track.slopes, width)
            for i in range(flow.dimension):
                change[i] = max(change[i] if s else 0.0, abs(track.point[i] - stage[i]))
                stage[i] = track.point[i]
        idle, largest_change = idle + 1, 0.0
        for i in range(flow.dimension):
            if 0 < change[i] < least_change[i]:
                idle, least_change[i] = 0, change[i]
            if i < flow.dimension - flow.passengers:
                largest_change = max(largest_change, change[i])
        if largest_change == 0 or idle >= PATIENCE:
            combine(
                track.trial, track.state, h, at(rows, stages * MOST_GAUSS_STAGES), stages, track.slopes, width
            )
            if largest_change <= SLACK * allow_errors(flow, track) and (idle or not flow.passengers):
                break
            if idle > 4 * PATIENCE:
                return NOT_CONVERGED
    else:
        return NOT_CONVERGED

    if flow.invariant_count:
        project(flow, data, track, track.trial, RELATIVE_REACH / flow.tolerance)
    status = evaluate(flow, data, track.trial, track.point)
    if status == RUNNING:
        accept(flow, track, step, wanted if steps_left <= 1 else track.scalars[ELAPSED] + step)
    return status
