"""Which of the switches that a state is on hold it, and on which side of the others it goes on.

They are decided together. Each either has a weight between 0 and 1 and no rate, or has the weight of one side
and moves into that side. Switches may depend on each other, as the three contacts of two stacked blocks do.
Then only independent ones slide, and the others stay on a side, with a guard that cannot move.
"""

import math
from typing import Any

import numpy as np

from symham.integrators.flow import group_weights, mode_across, put_mode, side_of, sliding_order
from symham.integrators.sliding import DEPENDENT, row_size, set_modes
from symham.integrators.trip import DOWN, EPSILON, TINY, UP, Trip
from symham.integrators.vectors import add_multiple, copy, fill
from symham.runtime.addresses import call
from symham.runtime.jit import compiled
from symham.runtime.pointers import at

DRIFT = 1e3  # Allowed errors. A sliding state that is further from its switch has been left by it.
UNDECIDED = 1e-13  # Of its terms: a smaller rate leaves a switch as it is.
OVERSTAY = 1e-12  # The slack of a weight, beyond the field's noise.
LONGEST_FLIGHT = 8.0  # In speeds over pulls. A free bounce takes 2.
MOST_TURNS = 1024  # At finding the sides from which a group of switches can be decided.

# What `samples` holds of each guard here, after its value and the size of its terms.
SPREAD = 2  # How far it moves over the ranges of the coordinates.
MARGIN = 3  # How high a bounce may go that only its slack has caused.
SPEED = 4  # Its rate, where the switch does not act on that.


@compiled
def _flip(trip: Trip, j: int) -> int:
    """Take the far side of guard j. Returns the guard that then faces back."""
    kind, slack = trip.kinds[3 * j], trip.slack[j]
    facing = j + (kind == DOWN) - (kind == UP)
    put_mode(trip, trip.state, j, mode_across(trip, j, trip.state))
    trip.slack[j] = 0.0
    trip.slack[facing] = slack
    return facing


@compiled
def _gather(trip: Trip, met: int) -> None:
    """Flag the switches that the state is on: the one that it has `met`, and those that it never left."""
    z, count, values = trip.state, trip.guard_count, trip.samples
    call(trip.guards, (z, trip.data, values))
    for i in range(trip.coordinates):
        trip.change[i] = max(trip.high[i], z[i]) - min(trip.low[i], z[i])
    call(trip.rates, (z, trip.data, trip.change, trip.speeds))
    copy(at(values, SPREAD * count), at(trip.speeds, 2 * count), count)
    for j in range(count):
        flag, trip.groups[j] = int(trip.kinds[3 * j + 2]), j
        if flag:
            allowed = trip.tolerance * values[SPREAD * count + j] + 64 * EPSILON * values[count + j] + TINY
            is_on = j == met or abs(values[j]) < (DRIFT * allowed if z[flag] else trip.slack[j])
            values[MARGIN * count + j] = 8 * abs(values[j]) + (allowed if z[flag] else 0.0)
            trip.gap = 0.0
            if is_on and trip.measure_gap:
                trip.measure_gap(j, mode_across(trip, j, z))
            z[flag] = is_on and trip.gap >= 0 and side_of(trip, j, z) != 0
            trip.slack[j], trip.ramps[j] = is_on * TINY, trip.gap > 0


@compiled
def _sort_out(trip: Trip, field: Any) -> int:
    """Keep a switch that acts only on its guard's acceleration if the state would bounce by no allowed error.

    That ends bounces that come ever faster. Returns the number of members, whose tableau is then written.
    """
    z, count, values = trip.state, trip.guard_count, trip.samples
    for stage in range(3):
        m, is_final = trip.linearise(z, field), True
        for k in range(m if stage < 2 else 0):
            j, rate = int(trip.members[k]), trip.residuals[k]
            flag, jump = int(trip.kinds[3 * j + 2]), trip.tableau[k * (2 * m + 2)]
            if stage == 0 and not row_size(trip, k, m):
                z[flag], values[SPEED * count + j], is_final = 2.0, rate, False
            elif stage == 1 and z[flag] == 2:
                own, far = abs(rate), abs(rate if trip.ramps[j] else rate + jump)
                pull = min(own, far, own if trip.ramps[j] else abs(jump))
                speed, flight = abs(values[SPEED * count + j]), trip.elapsed - trip.met_at[j]
                # A narrow well's pull ends within an allowed error, so only a real bounce shows its reach.
                has_bounced = flight * pull <= LONGEST_FLIGHT * speed
                lift = has_bounced * trip.tolerance * values[SPREAD * count + j] * pull
                lift += values[MARGIN * count + j] * max(own, far)
                z[flag], is_final = 2.0 * (speed**2 <= 2 * lift), False
                if trip.ramps[j] and 0 < own / abs(jump) < math.inf:
                    trip.ramps[j] = own / abs(jump)
        if is_final or not m:
            break
    return m


@compiled
def _complement(trip: Trip, m: int) -> int:
    """Lemke's method. Every rate is first raised until each switch keeps its side, and then let down.

    On the way, a rate that reaches zero frees its weight, and a weight that reaches a bound frees its rate.
    The unknowns are those of the tableau's columns. They follow it, with their bounds and the basic ones.
    Returns -1, or a group if a switch has changed sides: its jumps may no longer be those of the tableau.
    """
    length, tableau, raised = 2 * m + 1, trip.tableau, 2 * m
    x, low, high = at(tableau, m * length), at(tableau, (m + 1) * length), at(tableau, (m + 2) * length)
    basis = at(high, length)
    fill(x, 0.0, 2 * length)
    fill(high, math.inf, length)
    for k in range(m):
        row, size = at(tableau, k * length), row_size(trip, k, m) + abs(trip.residuals[k]) + TINY
        for column in range(m):
            row[column] /= -size
        row[m + k], row[raised] = 1.0, -1 - 1 / math.sqrt(k + math.pi)  # Uneven, so that no two tie.
        x[m + k], basis[k] = trip.residuals[k] / size - 2 * row[raised], m + k
        high[k] = math.inf if trip.ramps[int(trip.members[k])] else 1.0
    x[raised], low[raised], entering, sense = 2.0, UNDECIDED, raised, -1.0
    for _ in range(20 * length):
        room, blocking = (high[entering] if sense > 0 else low[entering]) - x[entering], -1
        for k in range(m):
            rate, basic = -tableau[k * length + entering], int(basis[k])
            own = ((high[basic] if rate * sense > 0 else low[basic]) - x[basic]) / rate
            if abs(rate) > DEPENDENT and own * sense < room * sense:
                room, blocking = own, k
        if not math.isfinite(room):
            break
        x[entering] += room
        for k in range(m):
            x[int(basis[k])] -= room * tableau[k * length + entering]
        leaving = entering
        if blocking >= 0:
            leaving, basis[blocking] = int(basis[blocking]), entering
            trip.pivot(blocking, entering, m)
        if leaving == raised:
            break
        k = leaving % m
        is_far = x[k] > 0.5 and high[k] == 1
        x[k], x[m + k], entering, sense = is_far, 0.0, (leaving + m) % raised, 1.0 - 2 * is_far
        low[m + k], high[m + k] = -math.inf if is_far else 0.0, 0.0 if is_far else math.inf
    for k in range(m):
        if basis[k] < m:
            x[int(basis[k])] = math.nan
    leader = flipped = -1
    for k in range(m):
        j = int(trip.members[k])
        trip.sliding += math.isnan(x[k])
        trip.state[int(trip.kinds[3 * j + 2])] *= math.isnan(x[k])
        if x[k] == 1:
            flipped = int(trip.groups[j])
            _flip(trip, j)
    for j in range(trip.guard_count if flipped >= 0 else 0):
        if trip.groups[j] != j and leader != flipped:
            leader = int(trip.groups[j])
    return leader


@compiled
def _overweight(trip: Trip) -> int:
    """A group whose weights add up to more than 1, or -1."""
    call(trip.field, (trip.state, trip.data, trip.spare))
    trip.slide(trip.state, trip.spare, True)
    totals = group_weights(trip, trip.state)
    for j in range(trip.guard_count):
        leader = int(trip.groups[j])
        if leader != j and totals[leader] > 1 + UNDECIDED:
            return leader
    return -1


@compiled
def _reopen(trip: Trip, leader: int, turn: int) -> None:
    """Undo a decision. On odd turns, a group's switches take sides that are as good as random."""
    for j in range(trip.guard_count):
        flag = int(trip.kinds[3 * j + 2])
        if flag:
            trip.state[flag], trip.slack[j] = 0.0, math.inf if trip.slack[j] else 0.0
        if turn % 2 and trip.groups[j] == leader and math.sin(turn * turn * (j + 1.0)) > 0:
            _flip(trip, j)


@compiled
def _return(trip: Trip, field: Any) -> None:
    """Put a sliding state on its switches, by as much of their jumps as an instant's slip would add."""
    z, d, m, values, point = trip.state, trip.coordinates, trip.sliding, trip.samples, trip.point
    moment = trip.direction * max(trip.last_step, trip.next_step)
    call(trip.field, (z, trip.data, field))
    copy(trip.trial, field, trip.dimension)
    trip.slide(z, trip.trial, True)
    copy(point, z, trip.dimension)
    for turn in range(2):  # Where the jumps change only a guard's rate, a moment at that rate moves it.
        for k in range(m):
            j = int(trip.members[k])
            is_second, value = sliding_order(trip, j, z) == 2, side_of(trip, j, z) * values[j]
            speed = values[SPEED * trip.guard_count + j]
            own = trip.direction * (speed if is_second else value)
            trip.residuals[k] = own if turn else is_second * value / moment
        trip.add_jumps(z if turn else point, d, m, trip.speeds)
    call(trip.field, (point, trip.data, trip.trial))
    add_multiple(trip.trial, -1.0, field, d)
    add_multiple(z, moment, trip.trial, d)


@compiled
def resolve(trip: Trip, met: int) -> None:
    """Decide the switches that the state is on, and give each its slack."""
    z, count, values, field = trip.state, trip.guard_count, trip.samples, trip.slopes
    for turn in range(MOST_TURNS):
        _gather(trip, -1 if turn else met)
        call(trip.field, (z, trip.data, field))
        trip.sliding = trip.has_slope = 0
        m = _sort_out(trip, field)
        if m > 1:
            trip.group(field, m)
        unsettled = _complement(trip, m) if m else -1
        if unsettled < 0 and trip.sliding > 1:
            unsettled = _overweight(trip)
        if unsettled < 0 or turn == MOST_TURNS - 1:
            break
        _reopen(trip, unsettled, turn)
    if trip.sliding:
        _return(trip, field)
    trip.guard_values(z, values)
    for j in range(count):
        if trip.kinds[3 * j + 2] and trip.slack[j]:
            depth = -side_of(trip, j, z) * values[j]  # A slack that decided nothing grows.
            rounding = 64 * EPSILON * (values[SPREAD * count + j] + values[count + j]) + TINY
            own = OVERSTAY + 300 * trip.noise if sliding_order(trip, j, z) else rounding + 2 * abs(depth)
            trip.slack[j] = own + 6 * max(depth, 0.0)


@compiled
def switch(trip: Trip, is_on: bool) -> None:
    """Pass the switch that ended the last step, or turn back at it, or start or end a slide along it."""
    j, z = trip.guard, trip.state
    mode, side = int(trip.kinds[3 * j + 1]), side_of(trip, j, z)
    is_free = not sliding_order(trip, j, z)
    has_arrived = is_free and side != 0 and trip.slope != 0 and not trip.slack[j]
    copy(trip.previous, z, trip.dimension)
    trip.switchings += 1
    trip.gap = trip.amount = 0.0
    if trip.measure_gap and is_on and is_free:
        trip.measure_gap(j, mode_across(trip, j, z) if side else -trip.side)
    gap = trip.gap
    if not side:  # From a start on the switch, an energy that jumps has the side that it agrees with.
        z[mode] = trip.side if gap else -trip.side
    elif is_free:
        if gap > 0:
            trip.resolve(j)
        if not sliding_order(trip, j, z) and not (gap and trip.bounces(j, gap)):
            j = _flip(trip, j)
    trip.resolve(j if is_on or not is_free else -1)
    trip.met_at[j] = trip.elapsed
    if trip.carry_tangents:
        trip.carry_tangents(has_arrived)


@compiled
def align(trip: Trip) -> None:
    """Set the modes by the point, as at the start or after an input has jumped."""
    set_modes(trip, trip.state, np.False_)
    if trip.sliding:
        trip.resolve(-1)
