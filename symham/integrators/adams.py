"""Adams's predictor and corrector, of variable step and order, for a field that is costly.

A step takes the field twice, where a Runge-Kutta step of three times the length takes it twelve times. The
past is kept as divided differences, scaled so that they are the backward differences of even steps. Whatever
this method finds hard, it leaves to the explicit one.
"""

import math
from typing import Any

import numpy as np

from symham.integrators.flow import accept, allow_errors, end_of_step, evaluate
from symham.integrators.projection import REACH
from symham.integrators.tableaus import SLOPES
from symham.integrators.trip import EXPLICIT, RUNNING, Trip
from symham.integrators.vectors import combine, copy
from symham.runtime.jit import compiled, inlined
from symham.runtime.pointers import at, scratch

HIGHEST, LOWEST = 12, 5  # Orders. Below the second, the field is rough or stiff.
YOUTH = 48  # The steps in which it rises from the first order.
SHARE = 0.08  # Of the tolerance. With it, errors grow as they do under the explicit method.
NOISY = 0.4  # Of the field's noise: high differences magnify that, so no step would err by less.
AIM, INVISIBLE = 0.25, 1e-6  # Of the allowed error.
STEPS_PER_PROJECTION = 16
ONES, RECIPROCALS = np.ones(SLOPES), 1 / np.arange(1.0, SLOPES + 1)


@inlined
def _shift(out: Any, base: Any, factor: float, row: Any, width: int) -> None:
    combine(out, base, factor, at(ONES, 0), 1, row, width)


@compiled
def _integrals(shares: Any, fraction: float, out: Any) -> None:
    """The integrals of Newton's first polynomials, over a fraction of the step.

    Each has one more factor than the last, which rises over the step by its share, and ends at 1.
    """
    moments, power = scratch(SLOPES), 1.0
    for q in range(HIGHEST + 2):  # Loops of constant length are unrolled.
        power *= fraction
        moments[q] = power * RECIPROCALS[q]
    for j in range(HIGHEST + 2):
        out[j], share = moments[0], shares[j]
        for q in range(HIGHEST + 1):
            if q + j <= HIGHEST:
                moments[q] += share * (moments[q + 1] - moments[q])


@compiled
def recall(trip: Trip, fraction: float) -> None:
    """Write the state at this fraction of the last step to `trip.point`."""
    weights, h = scratch(SLOPES), trip.direction * trip.last_step
    _integrals(at(trip.ages, SLOPES), fraction, weights)
    combine(trip.point, trip.previous, h, weights, trip.degree + 1, trip.table, trip.width)


@compiled
def _error(trip: Trip, difference: Any, weight: float) -> float:
    """That of a multiple of a difference, in allowed errors."""
    total = 0.0
    for i in range(trip.moving):
        allowed = SHARE * trip.allowed[i] + NOISY * trip.noise * trip.magnitudes[i]
        total += (weight * difference[i] / allowed) ** 2
    return math.sqrt(total)


@inlined
def _give_way(trip: Trip) -> None:
    trip.method, trip.rejected = EXPLICIT, 0
    trip.detour = trip.attempts + YOUTH + trip.attempts // 2


@compiled
def _advance(trip: Trip, step: float, known: int, weights: Any) -> float:
    """Write the trial, the field there and the corrector's difference. Returns the error, or NaN."""
    k, width, ages, table = trip.level, trip.width, trip.ages, trip.table
    h, shares, stretch, difference = (
        trip.direction * step,
        at(ages, SLOPES),
        1.0,
        at(table, (SLOPES - 1) * width),
    )
    for j in range(known):
        _shift(at(table, j * width), trip.zero, stretch, at(trip.slopes, j * width), width)
        shares[j] = step / (step + ages[j])
        stretch *= (step + ages[j]) / ages[j + 1]
    _integrals(shares, 1.0, weights)
    combine(trip.trial, trip.state, h, weights, k, table, width)
    if evaluate(trip, trip.trial, trip.point) != RUNNING:
        return math.nan
    combine(difference, trip.point, -1.0, at(ONES, 0), k, table, width)
    _shift(trip.trial, trip.trial, h * weights[k], difference, width)
    allow_errors(trip)
    error = _error(trip, difference, step * (weights[k] - weights[k - 1]))
    if error <= 1 and trip.invariant_count and trip.attempts % STEPS_PER_PROJECTION == 0:
        trip.project(trip.trial, REACH)
    return math.nan if error <= 1 and evaluate(trip, trip.trial, trip.point) != RUNNING else error


@compiled
def adams_step(trip: Trip) -> None:
    """Try one step, and choose the next and its order. `slopes` holds the differences."""
    if not trip.history:
        trip.history = trip.level = 1
        trip.pace, trip.detour = trip.next_step, trip.attempts + YOUTH
        trip.next_step *= 0.1 * math.sqrt(trip.tolerance)
    k, width, slopes, weights, end = trip.level, trip.width, trip.slopes, scratch(SLOPES), end_of_step(trip)
    step, known = end - trip.elapsed, min(trip.history, k + 1)
    error = _advance(trip, step, known, weights) if step > 0 else math.nan
    if not error <= 1:
        trip.next_step = step * (max(0.2, (AIM / error) ** (1 / (k + 1))) if error > 1 else 1.0)
        trip.rejected += 1
        if trip.rejected > 3 or not error > 1:
            trip.next_step = max(trip.next_step, 1e-3 * trip.pace)
            _give_way(trip)
        return

    copy(slopes, trip.point, width)
    for j in range(known):
        row = at(slopes, j * width)
        _shift(at(row, width), row, -1.0, at(trip.table, j * width), width)
        trip.ages[known - j] = trip.ages[known - j - 1] + step
    copy(at(trip.table, k * width), at(trip.table, (SLOPES - 1) * width), width)
    accept(trip, step, end)
    trip.history, trip.degree = known + 1, k
    for j in range(max(k - 1, 1), min(known, HIGHEST) + 1):
        other = _error(trip, at(slopes, j * width), step * (weights[j] - weights[j - 1])) if j != k else error
        if other < error:
            trip.level, error = j, other
    growth = (AIM / error) ** (1 / (trip.level + 1))
    trip.next_step = step * min(growth, 1.0 if trip.rejected else 2.0 if k > LOWEST else 4.0)
    trip.rejected, is_young = 0, trip.attempts < trip.detour
    coasts = error < INVISIBLE and step > (trip.pace if is_young else trip.span / trip.coasting_steps)
    if coasts or (trip.level < LOWEST and not is_young):
        _give_way(trip)
