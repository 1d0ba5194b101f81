"""Gauss-Legendre collocation with fixed steps: symmetric, symplectic, and exact on quadratic invariants."""

import math
from typing import Any

import numpy as np

from symham.integrators.flow import (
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
from symham.integrators.projection import project
from symham.integrators.tableaus import GAUSS, MOST_GAUSS_STAGES
from symham.integrators.vectors import combine
from symham.runtime.jit import compiled
from symham.runtime.pointers import at

MOST_ITERATIONS = 200
EARLY = 8  # A stage that fails after more iterations than this has diverged, and met no edge.
PATIENCE = 2  # Iterations in which no component improves, after which the rest is rounding.
SLACK = 1e3  # How far above the usual rounding noise an iteration may come to rest.
RELATIVE_REACH = 0.5  # How far a projection may move a component, relative to its range.


@compiled
def _collocate(flow: Flow, track: Track, row: int, h: float, out: Any) -> None:
    """Write the state plus h times the slopes, weighted by one row of the method's table."""
    weights = at(GAUSS, ((flow.stages - 1) * GAUSS.shape[1] + row) * GAUSS.shape[2])
    combine(out, track.state, h, weights, flow.stages, track.slopes, track.width)


@compiled
def _update_stages(flow: Flow, track: Track, h: float, change: Any) -> None:
    """Move the stages to where their slopes put them, and note how far each component moved at most."""
    for s in range(flow.stages):
        stage = at(track.table, s * track.width)
        _collocate(flow, track, s, h, track.point)
        for i in range(flow.dimension):
            change[i] = max(change[i] if s else 0.0, abs(track.point[i] - stage[i]))
            stage[i] = track.point[i]


@compiled
def _solve(flow: Flow, data: Any, track: Track, h: float) -> int:
    """Iterate on the stages, which lie in `track.table`, until only rounding moves them. Writes the trial."""
    width = track.width
    change = at(track.table, MOST_GAUSS_STAGES * width)
    least_change = at(change, width)
    for i in range(flow.dimension):
        least_change[i] = math.inf
    idle = 0
    for iteration in range(MOST_ITERATIONS):
        for s in range(flow.stages):
            status = evaluate(flow, data, at(track.table, s * width), at(track.slopes, s * width))
            if status != RUNNING:
                return NOT_CONVERGED if idle or iteration > EARLY else status
        _update_stages(flow, track, h, change)
        idle, largest_change = idle + 1, 0.0
        for i in range(flow.dimension):
            if 0 < change[i] < least_change[i]:
                idle, least_change[i] = 0, change[i]
            if i < flow.dimension - flow.passengers:
                largest_change = max(largest_change, change[i])
        if idle >= (PATIENCE if largest_change else 1):
            _collocate(flow, track, flow.stages, h, track.trial)
            if largest_change <= SLACK * allow_errors(flow, track):
                return RUNNING
            if idle > 4 * PATIENCE:
                break
    return NOT_CONVERGED


@compiled
def gauss_step(flow: Flow, data: Any, track: Track, direction: float, wanted: float) -> int:
    """Take one of the equal steps that end at the time `wanted`. Returns RUNNING, or the reason to stop."""
    remaining = wanted - track.scalars[ELAPSED]
    steps_left = np.ceil(remaining / flow.step * (1 - 1e-12) - 1e-6)  # Rounding must not add a step.
    step = remaining / max(steps_left, 1)
    h = direction * step

    # The last step's collocation polynomial predicts these stages, if it was as long.
    ahead = h if abs(step - track.scalars[LAST_STEP]) < 0.01 * step else 0.0
    for s in range(flow.stages):
        _collocate(flow, track, flow.stages + 1 + s, ahead, at(track.table, s * track.width))
    status = _solve(flow, data, track, h)
    if status != RUNNING:
        return status

    if flow.invariant_count:
        project(flow, data, track, track.trial, RELATIVE_REACH / flow.tolerance)
    status = evaluate(flow, data, track.trial, track.point)
    if status == RUNNING:
        accept(flow, track, step, wanted if steps_left <= 1 else track.scalars[ELAPSED] + step)
    return status
