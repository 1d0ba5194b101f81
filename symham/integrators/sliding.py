"""The field along the switches that a state slides on.

By Filippov's rule it is the mixture of the sides' fields that keeps the state there. Each of the m switches
adds a weight times the field's jump across it, and has one equation: that its guard's rate is zero, or, where
the jump acts only on that rate's own rate, that this is. The tableau has a row for each, and columns for the
weights, for the rates, and for one more number.

Where jumps do not add up, as in the largest of three, their switches are a group. The mixture is then of the
state's own side and of those one jump away, so the group's weights add up to 1 at most.
"""

import math
from typing import Any

import numpy as np

from symham.integrators.flow import mode_across, put_mode, side_of, sliding_order
from symham.integrators.trip import DOWN, EPSILON, EVENT, SWITCH, TINY, Trip
from symham.integrators.vectors import add_multiple, copy, copy_spaced, fill
from symham.runtime.addresses import call
from symham.runtime.jit import compiled
from symham.runtime.pointers import at

DEPENDENT = 1e-12  # Of its row: a smaller entry is rounding.
LEAST_JUMP = 1e-6  # Of its terms. A guard that changes by less has a kink there.
ADDITIVE = 1e-9  # Of their terms: jumps that miss their joint effect by less add up.


@compiled
def set_modes(trip: Trip, z: Any, is_strict: bool) -> None:
    """Put each mode on the side where z is, unless z is on the switch. Modes may depend on each other.

    If `is_strict`, the modes have failed: no slack counts, and a switch within rounding takes its other side.
    """
    values = trip.speeds
    for sweep in range(trip.guard_count + 1):
        call(trip.guards, (z, trip.data, values))
        changed = False
        for j in range(trip.guard_count):
            kind, mode, value = trip.kinds[3 * j], int(trip.kinds[3 * j + 1]), values[j]
            old, slack = z[mode], 0.0 if is_strict else trip.slack[j]
            if sliding_order(trip, j, z) or not math.isfinite(value):
                continue
            if kind < EVENT and is_strict and abs(value) <= 64 * EPSILON * values[trip.guard_count + j]:
                z[mode] = old if sweep else -old
            elif kind < EVENT and abs(value) >= slack:
                z[mode] = (value > 0) - (value < 0)
            elif kind == DOWN and not sliding_order(trip, j + 1, z):
                is_out = value < -slack or values[j + 1] <= (0.0 if is_strict else -trip.slack[j + 1])
                z[mode] += is_out * (value // 1)
            changed |= z[mode] != old
        if not changed:
            break


@compiled
def follow(trip: Trip, z: Any, j: int, mode: float) -> None:
    """Change the mode of guard j, and then those of the later guards that this makes jump."""
    count, own = trip.guard_count, int(trip.kinds[3 * j + 1])
    before, after, is_stale = trip.chained, at(trip.chained, 2 * count), True
    call(trip.guards, (z, trip.data, before))
    z[own] = mode
    for other in range(j + 1, count):
        if is_stale:
            call(trip.guards, (z, trip.data, after))
        kind, place, value = trip.kinds[3 * other], int(trip.kinds[3 * other + 1]), after[other]
        has_jumped = abs(value - before[other]) > LEAST_JUMP * (before[count + other] + after[count + other])
        is_stale = has_jumped and place != own and kind in (SWITCH, DOWN)
        if is_stale:
            z[place] = z[place] + value // 1 if kind == DOWN else (value > 0) - (value < 0)


@compiled
def take_rates(trip: Trip, z: Any, vector: Any, clock: float, m: int) -> None:
    """Set `speeds` along a change of the coordinates and of the clock, and the residuals of m members."""
    copy(trip.change, vector, trip.coordinates)
    trip.change[trip.coordinates] = clock
    call(trip.rates, (z, trip.data, trip.change, trip.speeds))
    for k in range(m):
        j, count = int(trip.members[k]), trip.guard_count
        is_second = sliding_order(trip, j, z) == 2
        rate = trip.speeds[j + count * is_second]
        is_real = is_second or abs(rate) > 16 * EPSILON * trip.speeds[2 * count + j]
        trip.residuals[k] = side_of(trip, j, z) * (1.0 if is_second else trip.direction) * rate * is_real


@compiled
def linearise(trip: Trip, z: Any, field: Any) -> int:
    """List the members, and write their jumps and their tableau. Returns their number.

    The residuals are then the rates under `field`, which is that of z's own modes.
    """
    m, width = 0, trip.width
    for j in range(trip.guard_count):
        if sliding_order(trip, j, z):
            jump, trip.members[m] = at(trip.jumps, m * width), j
            if trip.ramps[j]:
                kick, kick[0] = trip.change, j
                call(trip.kick, (z, trip.data, kick))
                fill(jump, 0.0, width)
                add_multiple(jump, -side_of(trip, j, z) * trip.ramps[j], kick, trip.coordinates)
            else:
                copy(trip.far, z, trip.dimension)
                put_mode(trip, trip.far, j, mode_across(trip, j, z))
                call(trip.field, (trip.far, trip.data, jump))
                add_multiple(jump, -1.0, field, trip.dimension)
            m += 1
    fill(trip.tableau, 0.0, m * (2 * m + 1))
    for k in range(m):
        trip.take_rates(z, at(trip.jumps, k * width), 0.0, m)
        copy_spaced(at(trip.tableau, k), 2 * m + 1, trip.residuals, 1, m)
    trip.take_rates(z, field, 1.0, m)
    return m


@compiled
def _add_up(trip: Trip, field: Any, first: int, end: int, step: int) -> bool:
    """Whether the jumps of a range of members add up to the jump across all of them."""
    point, across, adds = trip.point, trip.trial, True
    copy(point, trip.state, trip.dimension)
    for k in range(first, end, step):
        j = int(trip.members[k])
        if not trip.ramps[j]:
            put_mode(trip, point, j, mode_across(trip, j, trip.state))
    call(trip.field, (point, trip.data, across))
    for i in range(trip.coordinates):
        missed, terms = across[i] - field[i], abs(field[i])
        for k in range(first, end, step):
            jump = 0.0 if trip.ramps[int(trip.members[k])] else trip.jumps[k * trip.width + i]
            missed, terms = missed - jump, terms + abs(jump)
        adds &= not abs(missed) > ADDITIVE * terms
    return adds


@compiled
def group(trip: Trip, field: Any, m: int) -> None:
    """Join the `groups` of the m members that `linearise` has listed."""
    for last in range(0 if _add_up(trip, field, np.intp(0), m, np.intp(1)) else m):
        for first in range(last):
            if not _add_up(trip, field, first, last + 1, last - first):
                old, new = trip.groups[int(trip.members[last])], trip.groups[int(trip.members[first])]
                for j in range(trip.guard_count):
                    trip.groups[j] = new if trip.groups[j] == old else trip.groups[j]


@compiled
def row_size(trip: Trip, k: int, m: int) -> float:
    size = 0.0
    for column in range(m):
        size += abs(trip.tableau[k * (2 * m + 1) + column])
    return size


@compiled
def pivot(trip: Trip, k: int, column: int, m: int) -> None:
    """Make a column of the tableau the unit vector of row k."""
    length = 2 * m + 1
    row = at(trip.tableau, k * length)
    scale = 1 / row[column]
    for i in range(length):
        row[i] *= scale
    for other in range(m):
        entry = trip.tableau[other * length + column]
        if entry and other != k:
            add_multiple(at(trip.tableau, other * length), -entry, row, length)


@compiled
def _invert(trip: Trip, m: int) -> None:
    """Solve the tableau for the weights. After it comes, for each row, the member whose weight it gives."""
    length, tableau = 2 * m + 1, trip.tableau
    for k in range(m):
        row, scale = at(tableau, k * length), 1 / (row_size(trip, k, m) + TINY)
        row[m + k] = -1.0
        for i in range(2 * m):
            row[i] *= scale
    owners = at(tableau, m * length)
    fill(owners, -1.0, m)
    for column in range(m):
        best, largest = -1, DEPENDENT
        for k in range(m):
            if owners[k] < 0 and abs(tableau[k * length + column]) > largest:
                best, largest = k, abs(tableau[k * length + column])
        if best >= 0:
            trip.pivot(best, column, m)
            owners[best] = column


@compiled
def add_jumps(trip: Trip, vector: Any, count: int, m: int, weights: Any) -> None:
    """Add to a vector the jumps that cancel the residuals, and write their weights."""
    length = 2 * m + 1
    fill(weights, 0.0, m)
    for k in range(m):
        owner = int(trip.tableau[m * length + k])
        if owner >= 0:
            for other in range(m):
                weights[owner] += trip.tableau[k * length + m + other] * trip.residuals[other]
    for i in range(count):
        total, terms = vector[i], abs(vector[i])
        for k in range(m):
            term = weights[k] * trip.jumps[k * trip.width + i]
            total, terms = total + term, terms + abs(term)
        vector[i] = 0.0 if abs(total) <= 8 * EPSILON * terms else total  # What sticks does not creep.


@compiled
def slide(trip: Trip, z: Any, out: Any, is_finite: bool) -> None:
    """Turn the field of z's own modes into that along its switches, and set `weights`."""
    d = trip.coordinates
    if not is_finite:  # A root, say, cannot be continued past its switch.
        point = at(trip.spare, trip.width)
        copy(point, z, trip.dimension)
        set_modes(trip, point, not is_finite)
        call(trip.field, (point, trip.data, out))
        z = point
    m = trip.linearise(z, out)
    _invert(trip, m)
    trip.add_jumps(out, trip.moving, m, trip.speeds)
    for k in range(m):
        trip.weights[int(trip.members[k])] = trip.speeds[k]

    # The weights change with the state, by just as much as keeps each tangent along the switches.
    for first in range(d, trip.moving if m else 0, d):
        copy(at(trip.change, d + 1), out, d)
        copy(at(trip.change, 2 * d + 1), at(z, first), d)
        trip.take_rates(z, at(out, first), 0.0, m)
        fill(at(trip.change, d + 1), 0.0, 2 * d)
        trip.add_jumps(at(out, first), d, m, trip.speeds)


@compiled
def confine(trip: Trip, vectors: Any) -> None:
    """Move d changes of the state along the jumps, until they lie along the switches."""
    d = trip.coordinates
    call(trip.field, (trip.state, trip.data, trip.spare))
    trip.slide(trip.state, trip.spare, True)
    for first in range(0, d * d, d):
        trip.take_rates(trip.state, at(vectors, first), 0.0, trip.sliding)
        trip.add_jumps(at(vectors, first), d, trip.sliding, trip.speeds)
