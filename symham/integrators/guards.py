"""Finding the first guard that a step would pass, and passing it."""

import math
from typing import Any

import numpy as np

from symham.integrators.course import (
    CUT,
    DOWN,
    EDGE,
    EVENT,
    FLAT,
    GATE,
    GATE_STEP,
    GUARD,
    METHOD,
    POINT,
    REACHED,
    ROW,
    SIDE,
    SLIDING,
    SLOPE,
    TAYLOR,
    UP,
    Trip,
    mode_across,
    side_of,
    slides,
)
from symham.integrators.flow import (
    BEGAN,
    ELAPSED,
    EPSILON,
    FINISHED,
    LAST_STEP,
    NEXT_STEP,
    OUTSIDE_CHART,
    STATUS,
    TINY,
)
from symham.integrators.pieces import project_rows, state_at
from symham.integrators.roots import BINOMIALS, MOST_TERMS, first_exit, from_powers
from symham.integrators.sliding import set_modes
from symham.integrators.tangents import carry_tangents
from symham.integrators.vectors import keep_small
from symham.runtime.addresses import call, holds
from symham.runtime.jit import compiled
from symham.runtime.pointers import at, scratch

# After a Runge-Kutta step the guards are sampled at Chebyshev's nodes.
SAMPLES = 9
NODES = (1 - np.cos(np.linspace(0, np.pi, SAMPLES))) / 2
_POWERS = np.arange(SAMPLES)
_BASIS = BINOMIALS[SAMPLES - 1, :SAMPLES] * NODES[:, None] ** _POWERS * (1 - NODES[:, None]) ** _POWERS[::-1]
TO_BERNSTEIN = np.linalg.inv(_BASIS)
TO_CHEBYSHEV = np.linalg.inv(np.polynomial.chebyshev.chebvander(2 * NODES - 1, SAMPLES - 1))

SHORTEST_SHARE = 1e-11  # Of the whole time. A guard with a pole or a jump asks for no shorter step.
OVERSTAY = 1e-12  # Sliding ends this late, so that the field then points clearly away from the switch.
LONGEST_POLISH = 1e-5


@compiled
def _evaluate(trip: Trip, z: Any, out: Any) -> None:
    """The guards. One that is slid along stands for the share of its far side, which must stay in [0, 1]."""
    keep_small()
    count = trip.course.guard_count
    call(trip.course.guards, (z, trip.data, out))
    if trip.track.scalars[SLIDING]:
        shares = at(out, 2 * count)
        call(trip.course.shares, (z, trip.data, shares))
        for j in range(count):
            if slides(trip.guards, j, z):
                out[j] = side_of(trip.guards, j, z) * (shares[j] * (1 - shares[j]) + OVERSTAY)
                out[count + j] = 1e3 + shares[j] ** 2


@compiled
def _sample(trip: Trip) -> float:
    """Sample the guards over as large a fraction of the last step as resolves them, and return that."""
    keep_small()
    count, samples, fraction = trip.course.guard_count, trip.samples, 1.0
    while True:
        for node in range(SAMPLES):
            state_at(trip, fraction * NODES[node])
            _evaluate(trip, trip.track.point, at(samples, 3 * count * node))
        resolved = True
        for j in range(count):
            last = before = size = terms = 0.0
            for node in range(SAMPLES):
                value = samples[3 * count * node + j]
                last += TO_CHEBYSHEV[SAMPLES - 1, node] * value
                before += TO_CHEBYSHEV[SAMPLES - 2, node] * value
                size, terms = max(size, abs(value)), max(terms, samples[3 * count * node + count + j])
            allowed = 10 * trip.flow.tolerance * size + 64 * EPSILON * terms + TINY
            resolved &= trip.guards[3 * j] == EDGE or not abs(last) + abs(before) / 32 > allowed
        if resolved or fraction * trip.track.scalars[LAST_STEP] < SHORTEST_SHARE * trip.span:
            return fraction
        fraction /= 2


@compiled
def _polynomial(trip: Trip, j: int, terms: Any) -> int:
    """Write the Bernstein coefficients of a guard over the last step. Returns their degree."""
    keep_small()
    course = trip.course
    if trip.track.scalars[METHOD] != TAYLOR:
        for k in range(SAMPLES):
            terms[k] = first = trip.samples[j]
            for node in range(1, SAMPLES if k else 0):
                terms[k] += TO_BERNSTEIN[k, node] * (trip.samples[3 * course.guard_count * node + j] - first)
        return SAMPLES - 1
    rows, power = course.coordinates + course.guard_count, 1.0
    for k in range(course.order + 1):
        terms[k] = power * trip.lane[(course.series + k * rows + course.coordinates + j) * course.lanes]
        power *= trip.lane[REACHED * course.lanes]
    from_powers(terms, course.order)
    return course.order


@compiled
def search(trip: Trip) -> None:
    """Set `CUT` to the fraction of the last step that stands, and `GUARD` to the guard that ends it."""
    keep_small()
    scalars, z, in_lane = trip.track.scalars, trip.track.state, trip.track.scalars[METHOD] == TAYLOR
    resolved = 1.0 if in_lane else _sample(trip)
    terms, signed = scratch(MOST_TERMS), scratch(MOST_TERMS)
    earliest, guard, gated, doubted = 1.0 + EPSILON, -1, False, False
    for j in range(trip.course.guard_count):
        kind, side = trip.guards[3 * j], side_of(trip.guards, j, z)
        if (kind == POINT and side) or (kind == EDGE and not in_lane):
            continue
        degree = _polynomial(trip, j, terms)
        level, slack = 0.0, abs(trip.slack[j]) + 1e3 * TINY * (kind == EDGE)
        if kind == GATE:
            side = math.copysign(1.0, terms[0])
            level = side * (min(abs(terms[0]), FLAT) - GATE_STEP)
        elif abs(terms[0]) <= abs(trip.slack[j]):
            level = terms[0]
        else:
            trip.slack[j] = slack = 1e3 * TINY * (kind == EDGE)
        for sign in (side, 0.0) if side else (1.0, -1.0):
            for k in range(degree + 1):
                signed[k] = sign * (terms[k] - level)
            fraction, slope = first_exit(signed, degree, slack)
            gated |= kind == GATE and not in_lane
            doubted |= kind == GATE and not in_lane and fraction < 1
            # Of two guards that end the step at once, the one that was just passed comes last.
            if fraction + TINY * (trip.slack[j] > 0) < earliest:
                earliest, guard = fraction + TINY * (trip.slack[j] > 0), j
                scalars[SIDE], scalars[SLOPE] = sign, sign * slope / resolved
    cut = min(earliest, 1.0) * resolved
    shortest = SHORTEST_SHARE * trip.span
    if resolved < 1:
        scalars[NEXT_STEP] = max(1.5 * cut * scalars[LAST_STEP], shortest)
    # Stages past a gate may have missed what it lets through, or spoilt the interpolant: try a shorter step.
    if (doubted or (gated and resolved < 1)) and scalars[LAST_STEP] > 4 * shortest:
        scalars[NEXT_STEP] = max(0.9 * max(cut, 0.01) * scalars[LAST_STEP], shortest)
        cut, guard = 0.0, -1
    scalars[CUT], scalars[GUARD] = cut if cut > TINY else 0.0, guard
    if cut < 1 or guard >= 0:
        _land(trip)


@compiled
def _land(trip: Trip) -> None:
    """Write the point at the cut to `track.trial`, on the invariants and on the guard."""
    keep_small()
    scalars, point, j = trip.track.scalars, trip.track.point, int(trip.track.scalars[GUARD])
    for attempt in range(2):
        state_at(trip, scalars[CUT])
        if trip.flow.invariant_count and scalars[CUT]:
            project_rows(trip, point, np.intp(1))
        if j < 0 or trip.guards[3 * j] >= EDGE:
            break
        _evaluate(trip, point, trip.samples)
        move = trip.samples[j] / scalars[SLOPE]
        if attempt or not (0 < abs(move) < LONGEST_POLISH and 0 < scalars[CUT] - move <= 1):
            break
        scalars[CUT] -= move
    for i in range(trip.flow.dimension):
        trip.track.trial[i] = point[i]


@compiled
def _record(trip: Trip) -> None:
    """Note that the event passed zero, or stop there."""
    keep_small()
    course, scalars = trip.course, trip.track.scalars
    rising = -scalars[SIDE] * trip.direction
    if scalars[ELAPSED] <= 1e-13 * scalars[LAST_STEP] or rising * course.event_sense < 0:
        return
    if course.stops:
        scalars[STATUS] = FINISHED
        return
    row = at(trip.crossings, 1 + int(trip.crossings[0]) * (2 + course.coordinates))
    trip.crossings[0] += 1
    row[0], row[1] = scalars[ROW], trip.times[0] + trip.direction * scalars[ELAPSED]
    for i in range(course.coordinates):
        row[2 + i] = trip.track.state[i]


@compiled
def cross(trip: Trip) -> None:
    """Pass the guard on which the state has landed."""
    keep_small()
    scalars, z, guards, count = trip.track.scalars, trip.track.state, trip.guards, trip.course.guard_count
    j = int(scalars[GUARD])
    kind, mode, flag = guards[3 * j], int(guards[3 * j + 1]), int(guards[3 * j + 2])
    if kind >= EDGE:
        scalars[STATUS] = OUTSIDE_CHART if kind == EDGE else scalars[STATUS]
        return
    before, facing = trip.track.previous, j + 1 if kind == DOWN else j - 1 if kind == UP else j
    for i in range(trip.flow.dimension):
        before[i] = z[i]
    at_once = scalars[ELAPSED] - scalars[BEGAN] <= 64 * EPSILON * scalars[ELAPSED]
    landed = scalars[SLOPE] != 0 or trip.slack[j] != 0 or trip.samples[j] == 0
    if slides(guards, j, z):
        z[flag], scalars[SLIDING], landed = 0.0, scalars[SLIDING] - 1, True
        if trip.samples[2 * count + j] > 0.5:
            z[mode] = mode_across(guards, j, z)
        else:
            facing = j
        call(trip.course.guards, (z, trip.data, trip.samples))
        trip.samples[j] = trip.samples[facing]
    elif flag and at_once and trip.slack[j] > 0 and side_of(guards, j, z):  # Both sides point at the switch.
        z[flag], scalars[SLIDING], landed = 1.0, scalars[SLIDING] + 1, False
        carry_tangents(trip, j, before)
    elif kind >= DOWN or z[mode]:
        rate = trip.direction * scalars[SLOPE] / scalars[LAST_STEP]
        if flag and trip.course.bounces and holds(trip.course.bounces, (trip, j, rate)):
            facing = j
        else:
            z[mode] = mode_across(guards, j, z)
        if kind == EVENT:
            _record(trip)
        elif landed:
            carry_tangents(trip, j, before)
    else:
        z[mode] = -scalars[SIDE]
    trip.slack[j] = 0.0
    trip.slack[facing] = landed * (2 * abs(trip.samples[j]) + 16 * EPSILON * trip.samples[count + j] + TINY)


@compiled
def align(trip: Trip) -> None:
    """Set the modes by the point, as at the start or after an input has jumped."""
    course = trip.course
    set_modes(
        course.guards, trip.guards, course.guard_count, trip.track.state, trip.data, trip.samples, trip.slack
    )
