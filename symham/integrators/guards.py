"""Finding the first guard that a step would pass, and passing it.

A state that is on a guard has to go a little past it, by its slack, before that counts. So rounding ends no
step, and by then the field says clearly which way the state is going.
"""

import math
from typing import Any

import numpy as np

from symham.integrators.flow import side_of, widen
from symham.integrators.projection import REACH
from symham.integrators.roots import BINOMIALS, MOST_TERMS, ROUNDING, first_exit, from_powers
from symham.integrators.rows import REACHED
from symham.integrators.trip import (
    APPROACH,
    EDGE,
    EPSILON,
    EVENT,
    FINISHED,
    FLAT,
    GATE,
    GATE_STEP,
    OUTSIDE_CHART,
    POINT,
    SAMPLES,
    SHORTEST_SHARE,
    TAYLOR,
    TINY,
    Trip,
)
from symham.integrators.vectors import copy
from symham.runtime.jit import compiled, inlined
from symham.runtime.pointers import at, scratch

# After a Runge-Kutta step the guards are sampled at Chebyshev's nodes.
NODES = (1 - np.cos(np.linspace(0, np.pi, SAMPLES))) / 2
_POWERS = np.arange(SAMPLES)
_BASIS = BINOMIALS[SAMPLES - 1, :SAMPLES] * NODES[:, None] ** _POWERS * (1 - NODES[:, None]) ** _POWERS[::-1]
TO_BERNSTEIN = np.linalg.inv(_BASIS).ravel()
TO_LAST_TERMS = np.linalg.inv(np.polynomial.chebyshev.chebvander(2 * NODES - 1, SAMPLES - 1))[-2:].ravel()

LONGEST_POLISH = 1e-5
CLEAR = 1e-7  # Of the depth to which a guard would dip past its root: the error at which that root stands.
CLOSER = 0.25  # Of a Runge-Kutta step that ended at a less clear one: the next step.
GATE_ERROR = 1e-3  # Of its first value. A gate only bounds steps, so its roots need not be sharp.
PRECEDENCE = 1 - 1e-12  # An event comes before a switch at the same place, which might hold the state on it.


@inlined
def _unresolved(trip: Trip, j: int) -> float:
    """How much of a guard its samples may miss."""
    last = before = 0.0
    for node in range(SAMPLES):
        last += TO_LAST_TERMS[SAMPLES + node] * trip.samples[2 * trip.guard_count * node + j]
        before += TO_LAST_TERMS[node] * trip.samples[2 * trip.guard_count * node + j]
    return abs(last) + abs(before) / 32


@compiled
def sample(trip: Trip) -> None:
    """Sample the guards over as large a fraction of the last step as resolves them, and set `cut` to that."""
    count, samples = trip.guard_count, trip.samples
    while True:
        for node in range(SAMPLES):
            trip.state_at(trip.cut * NODES[node])
            trip.guard_values(trip.point, at(samples, 2 * count * node))
        resolved = True
        for j in range(count):
            size = terms = 0.0
            for node in range(SAMPLES):
                value = samples[2 * count * node + j]
                size, terms = max(size, abs(value)), max(terms, samples[2 * count * node + count + j])
            allowed = 10 * trip.tolerance * size + 64 * EPSILON * terms + trip.slack[j] + TINY
            allowed += (trip.kinds[3 * j] == GATE) * GATE_ERROR * (1 + abs(samples[j]))
            resolved &= trip.kinds[3 * j] == EDGE or not _unresolved(trip, j) > allowed
        if resolved or trip.cut * trip.last_step < SHORTEST_SHARE * trip.span:
            return
        trip.cut /= 2


@compiled
def _polynomial(trip: Trip, j: int, terms: Any) -> tuple[int, float]:
    """Write the Bernstein coefficients of a guard over the last step. Returns their degree and error."""
    if trip.method != TAYLOR:
        for k in range(SAMPLES):
            terms[k] = first = trip.samples[j]
            for node in range(1, SAMPLES if k else 0):
                terms[k] += TO_BERNSTEIN[k * SAMPLES + node] * (
                    trip.samples[2 * trip.guard_count * node + j] - first
                )
        return SAMPLES - 1, _unresolved(trip, j)
    power = 1.0
    for k in range(trip.order + 1):
        terms[k] = power * trip.lane[(trip.series + k * trip.per_order + trip.coordinates + j) * trip.lanes]
        power *= trip.lane[REACHED * trip.lanes]
    error = abs(terms[trip.order]) + abs(terms[trip.order - 1])
    from_powers(terms, trip.order)
    return trip.order, error


@compiled
def find_exit(trip: Trip, j: int, earliest: float, covered: float) -> float:
    """The fraction of the step's `covered` part at which a guard ends it. If the `earliest`, it is noted.

    A dip may be narrower than the polynomial's error. So where the guard comes that near to zero without
    clearly passing it, the step is only cut, and the next one has a closer look.
    """
    terms, signed = scratch(MOST_TERMS), scratch(MOST_TERMS)
    kind, side, (degree, error) = trip.kinds[3 * j], side_of(trip, j, trip.state), _polynomial(trip, j, terms)
    if not abs(terms[0]) <= trip.slack[j]:
        trip.slack[j] = 0.0
    margin, first, size = trip.slack[j] + 1e3 * TINY * (kind == EDGE), 2.0, 0.0
    if kind == GATE:
        side, margin = (
            math.copysign(1.0, terms[0]),
            GATE_STEP - min(abs(terms[0]), max(FLAT, APPROACH * abs(terms[0]))),
        )
    for k in range(degree + 1):
        size = max(size, abs(terms[k]))
    error = error if kind < EDGE and not trip.slack[j] and error > ROUNDING * size else 0.0
    flawless = degree if trip.method == TAYLOR else 1  # The terms that do not share in the error.
    for turn in range(1 if side else 2):
        sign = side if side else 1.0 - 2 * turn
        for k in range(degree + 1):
            signed[k] = sign * terms[k] + margin - min(error, abs(terms[0]) / 2) * (k >= flawless)
        fraction, slope = first_exit(signed, degree)
        if kind == GATE:  # One with a pole would let no step pass.
            fraction = max(fraction, SHORTEST_SHARE * trip.span / (covered * trip.last_step))
        first = min(first, fraction * PRECEDENCE if kind == EVENT else fraction)
        if first < earliest:
            is_vague = error * fraction**flawless * size > CLEAR * slope**2
            trip.guard, trip.cut, trip.side, trip.slope = -1 if is_vague else j, fraction, sign, sign * slope
            earliest = first
    return first


@compiled
def search(trip: Trip) -> None:
    """Set `cut` to the fraction of the last step that stands, and `guard` to the one that ends it."""
    in_lane, trip.cut, trip.guard = trip.method == TAYLOR, 1.0, -1
    if not in_lane:
        trip.sample()
    resolved, trip.cut = trip.cut, 1.0
    earliest, doubted, shortest = 1.0 + EPSILON, False, SHORTEST_SHARE * trip.span
    for j in range(trip.guard_count):
        kind = trip.kinds[3 * j]
        if not ((kind == POINT and side_of(trip, j, trip.state)) or (kind == EDGE and not in_lane)):
            fraction = trip.find_exit(j, earliest, resolved)
            earliest = min(earliest, fraction)
            doubted |= kind == GATE and not in_lane and min(fraction, resolved) < 1
    is_vague = trip.cut < 1 and trip.guard < 0 and not in_lane
    trip.cut *= resolved
    trip.slope /= resolved
    if resolved < 1 or is_vague:
        trip.next_step = max((CLOSER if is_vague else 1.5) * resolved * trip.last_step, shortest)
    # Stages past a gate may have missed what it lets through, or spoilt the interpolant: try a shorter step.
    if doubted and trip.last_step > 4 * shortest:
        trip.next_step = max(0.9 * max(trip.cut, 0.01) * trip.last_step, shortest)
        trip.cut, trip.guard = 0.0, -1
    if trip.cut < 1 or trip.guard >= 0:
        trip.land()


@compiled
def land(trip: Trip) -> None:
    """Write the point at the cut to `trip.trial`, on the invariants and on the guard."""
    point, j = trip.point, trip.guard
    is_met = j >= 0 and trip.kinds[3 * j] < EDGE
    if is_met:  # Between two bounces there may be no other look at the state.
        trip.state_at(trip.cut / 2)
        widen(trip, point)
        trip.guard_values(point, trip.samples)
        for other in range(trip.guard_count):
            trip.slack[other] *= abs(trip.samples[other]) <= trip.slack[other]
    projects, is_polished = is_met and trip.invariant_count > 0 and trip.cut > 0, False
    while True:
        trip.state_at(trip.cut)
        if projects and trip.method == TAYLOR:
            trip.project_rows(point, 1)
        elif projects:
            trip.project(point, REACH)
        if not is_met:
            break
        trip.guard_values(point, trip.samples)
        move = trip.samples[j] / trip.slope
        if is_polished or trip.slack[j] or not 0 < abs(move) < math.inf:
            break
        if abs(move) < LONGEST_POLISH and 0 < trip.cut - move <= 1:
            trip.cut, is_polished = trip.cut - move, True
        elif projects and trip.kinds[3 * j] != EVENT:  # A loose tolerance may be wider than what lies beyond.
            projects = False
        else:
            break
    copy(trip.trial, point, trip.dimension)


@compiled
def _record(trip: Trip) -> None:
    """Note that the event passed zero, or stop there."""
    if trip.elapsed <= 1e-13 * trip.last_step or trip.side * trip.direction * trip.event_sense > 0:
        return
    if trip.stops:
        trip.status = FINISHED
        return
    row = at(trip.crossings, 1 + int(trip.crossings[0]) * (2 + trip.coordinates))
    trip.crossings[0] += 1
    row[0], row[1] = trip.row, trip.times[0] + trip.direction * trip.elapsed
    copy(at(row, 2), trip.state, trip.coordinates)


@compiled
def cross(trip: Trip) -> None:
    """Pass the guard that ended the last step."""
    j, z = trip.guard, trip.state
    kind, mode, value = trip.kinds[3 * j], int(trip.kinds[3 * j + 1]), trip.samples[j]
    is_on = trip.slope != 0 or trip.slack[j] != 0 or value == 0  # Otherwise the guard has jumped past zero.
    if kind == EDGE:
        trip.status = OUTSIDE_CHART
    elif trip.kinds[3 * j + 2]:
        trip.switch(is_on)
    elif kind <= EVENT:
        if z[mode]:
            _record(trip)
        terms = trip.samples[trip.guard_count + j] + abs(trip.slope * trip.cut)
        z[mode], trip.slack[j] = -trip.side, is_on * (4 * abs(value) + 16 * EPSILON * terms + TINY)
