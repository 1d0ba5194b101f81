"""Gauss-Legendre collocation with fixed steps: symmetric, symplectic, and exact on quadratic invariants."""

import math
from typing import Any

import numpy as np

from symham.integrators.adaptive import prepare
from symham.integrators.flow import accept, allow_errors, evaluate
from symham.integrators.tableaus import GAUSS, MOST_GAUSS_STAGES
from symham.integrators.trip import NOT_CONVERGED, RUNNING, Trip
from symham.integrators.vectors import combine, fill
from symham.runtime.jit import compiled
from symham.runtime.pointers import at

MOST_ITERATIONS = 200
EARLY = 8  # A stage that fails after more iterations than this has diverged, and met no edge.
PATIENCE = 2  # Iterations in which no component improves, after which the rest is rounding.
SLACK = 1e3  # How far above the usual rounding noise an iteration may come to rest.
RELATIVE_REACH = 0.5  # How far a projection may move a component, relative to its range.


@compiled
def _collocate(trip: Trip, row: int, h: float, out: Any) -> None:
    """Write the state plus h times the slopes, weighted by one row of the method's table."""
    weights = at(GAUSS, ((trip.stages - 1) * GAUSS.shape[1] + row) * GAUSS.shape[2])
    combine(out, trip.state, h, weights, trip.stages, trip.slopes, trip.width)


@compiled
def _update_stages(trip: Trip, h: float, change: Any) -> None:
    """Move the stages to where their slopes put them, and note how far each component moved at most."""
    for s in range(trip.stages):
        stage = at(trip.table, s * trip.width)
        _collocate(trip, s, h, trip.point)
        for i in range(trip.dimension):
            change[i] = max(change[i] if s else 0.0, abs(trip.point[i] - stage[i]))
            stage[i] = trip.point[i]


@compiled
def _solve(trip: Trip, h: float) -> int:
    """Iterate on the stages, which lie in `trip.table`, until only rounding moves them. Writes the trial."""
    width = trip.width
    change = at(trip.table, MOST_GAUSS_STAGES * width)
    least_change = at(change, width)
    fill(least_change, math.inf, trip.dimension)
    idle = 0
    for iteration in range(MOST_ITERATIONS):
        for s in range(trip.stages):
            status = evaluate(trip, at(trip.table, s * width), at(trip.slopes, s * width))
            if status != RUNNING:
                return NOT_CONVERGED if idle or iteration > EARLY else status
        _update_stages(trip, h, change)
        idle, largest_change = idle + 1, 0.0
        for i in range(trip.dimension):
            if 0 < change[i] < least_change[i]:
                idle, least_change[i] = 0, change[i]
            if i < trip.moving:
                largest_change = max(largest_change, change[i])
        if idle >= (PATIENCE if largest_change else 1):
            _collocate(trip, trip.stages, h, trip.trial)
            if largest_change <= SLACK * allow_errors(trip):
                return RUNNING
            if idle > 4 * PATIENCE:
                break
    return NOT_CONVERGED


@compiled
def gauss_step(trip: Trip) -> None:
    """Take one of the equal steps that end at the next output."""
    if not (trip.has_slope or prepare(trip)):
        return
    wanted = min(abs(trip.times[trip.written] - trip.times[0]), trip.limit)
    remaining = wanted - trip.elapsed
    steps_left = np.ceil(remaining / trip.step * (1 - 1e-12) - 1e-6)  # Rounding must not add a step.
    step = remaining / max(steps_left, 1)
    h = trip.direction * step

    # The last step's collocation polynomial predicts these stages, if it was as long.
    ahead = h if abs(step - trip.last_step) < 0.01 * step else 0.0
    for s in range(trip.stages):
        _collocate(trip, trip.stages + 1 + s, ahead, at(trip.table, s * trip.width))
    trip.status = _solve(trip, h)
    if trip.status != RUNNING:
        return

    if trip.invariant_count:
        trip.project(trip.trial, RELATIVE_REACH / trip.tolerance)
    trip.status = evaluate(trip, trip.trial, trip.point)
    if trip.status == RUNNING:
        accept(trip, step, wanted if steps_left <= 1 else trip.elapsed + step)
