"""The field of a system with switches: on one side of each, or sliding along those that both sides point at.

A sliding state follows Filippov's rule. It takes the mixture of the two sides' fields that keeps it there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from symham.integrators.course import DOWN, EVENT, mode_across, side_of, slides
from symham.integrators.flow import EPSILON
from symham.integrators.vectors import keep_small
from symham.runtime.addresses import call
from symham.runtime.jit import compiled
from symham.runtime.pointers import at

DEPENDENT = 1e-9  # Of its first size: a smaller pivot belongs to a switch that others already hold.


class Switched(NamedTuple):
    """A field whose modes are held, as generated code hands it over."""

    velocity: int  # `velocity(z, data, out)`, of a whole point.
    guards: int  # As in a `Course`...
    rates: int  # ...but for each guard it also writes the rate of what sliding keeps constant.
    table: Any  # As `Trip.guards`.
    guard_count: int
    dimension: int
    coordinates: int
    tangents: int  # How many vectors follow the coordinates.


@compiled
def set_modes(guards: int, table: Any, count: int, z: Any, data: Any, values: Any, slack: Any) -> None:
    """Put each mode on the side where z is, unless z is on the switch. Modes may depend on each other."""
    keep_small()
    for _ in range(count + 1):
        call(guards, (z, data, values))
        changed = False
        for j in range(count):
            kind, mode, value = table[3 * j], int(table[3 * j + 1]), values[j]
            old = z[mode]
            if slides(table, j, z) or not math.isfinite(value):
                continue
            if kind < EVENT and (value == 0 or abs(value) > abs(slack[j])):
                z[mode] = np.sign(value)
            elif kind == DOWN and not (slides(table, j + 1, z) or slack[j] or slack[j + 1]):
                z[mode] += np.floor(value)
            changed |= z[mode] != old
        if not changed:
            break


@compiled
def switched_field(field: Switched, z: Any, data: Any, out: Any, shares: Any) -> None:
    """Write the velocity, and for each guard that is slid along the share of its far side."""
    keep_small()
    call(field.velocity, (z, data, out))
    total, sliding = 0.0, 0
    for i in range(field.coordinates):
        total += out[i]
    for j in range(field.guard_count):
        sliding += slides(field.table, j, z)
    if math.isfinite(total) and not sliding:
        return
    memory = np.zeros(field.dimension + 3 * field.guard_count)
    point, values = at(memory, 0), at(memory, field.dimension)
    for i in range(field.dimension):
        point[i] = z[i]
    if not math.isfinite(total):  # A root, say, cannot be continued past its switch.
        set_modes(
            field.guards,
            field.table,
            field.guard_count,
            point,
            data,
            values,
            at(values, 2 * field.guard_count),
        )
        call(field.velocity, (point, data, out))
    if sliding:
        _slide(field, point, data, out, shares, np.intp(sliding))
    memory[0] = 0.0  # Its last use, until which Numba keeps it.


@compiled
def _slide(field: Switched, z: Any, data: Any, out: Any, shares: Any, m: int) -> None:
    """Add to `out` as much of each of the m jumps of the field as keeps every sliding guard constant."""
    keep_small()
    n, d, count, table = field.dimension, field.coordinates, field.guard_count, field.table
    jumps, rates, matrix = np.zeros((m, n)), np.zeros(2 * count), np.zeros((m, m + 1))
    which, vectors, k = np.zeros(m, np.intp), np.zeros(3 * d + 1), 0
    for j in range(count):
        if slides(table, j, z):
            mode, which[k] = int(table[3 * j + 1]), j
            own, z[mode] = z[mode], mode_across(table, j, z)
            call(field.velocity, (z, data, at(jumps, k * n)))
            z[mode] = own
            for i in range(n):
                jumps[k, i] -= out[i]
            k += 1

    for column in range(m + 1):
        for i in range(d):
            vectors[i] = jumps[column, i] if column < m else out[i]
        vectors[d] = column == m
        call(field.rates, (z, data, at(vectors, 0), at(rates, 0)))
        for k in range(m):
            matrix[k, column] = side_of(table, which[k], z) * rates[count + which[k]]
    weights = _weights(matrix)
    for k in range(m):
        shares[which[k]] = weights[k]
    for i in range(n):
        terms = abs(out[i])
        for k in range(m):
            out[i] += weights[k] * jumps[k, i]
            terms += abs(weights[k] * jumps[k, i])
        if abs(out[i]) <= 4 * EPSILON * terms:  # What sticks does not creep.
            out[i] = 0.0

    # The shares change with the state, by just as much as keeps each tangent along the switches.
    for tangent in range(1, field.tangents + 1):
        for i in range(d):
            vectors[i], vectors[d + 1 + i], vectors[2 * d + 1 + i] = (
                out[tangent * d + i],
                out[i],
                z[tangent * d + i],
            )
        vectors[d] = 0.0
        call(field.rates, (z, data, at(vectors, 0), at(rates, 0)))
        for k in range(m):
            matrix[k, m] = side_of(table, which[k], z) * rates[count + which[k]]
        weights = _weights(matrix)
        for k in range(m):
            for i in range(d):
                out[tangent * d + i] += weights[k] * jumps[k, i]
    vectors[0] = 0.0  # Its last use, until which Numba keeps it.


@compiled
def _weights(system: np.ndarray) -> np.ndarray:
    """The x for which each row, times x followed by 1, is zero.

    A switch that does not attract gets a weight outside [0, 1], on the side to which the state leaves.
    """
    keep_small()
    m = len(system)
    rows, weights = system.copy(), np.zeros(m)
    for k in range(m):
        if rows[k, k] > DEPENDENT * abs(system[k, k]):
            for other in range(k + 1, m):
                ratio = rows[other, k] / rows[k, k]
                for column in range(k, m + 1):
                    rows[other, column] -= ratio * rows[k, column]
    for k in range(m - 1, -1, -1):
        rest = rows[k, m]
        for column in range(k + 1, m):
            rest += rows[k, column] * weights[column]
        if rows[k, k] > DEPENDENT * abs(system[k, k]):
            weights[k] = -rest / rows[k, k]
        elif abs(rest) > DEPENDENT * (abs(system[k, m]) + abs(system[k, k])):
            weights[k] = 2.0 if rest < 0 else -1.0
        else:
            weights[k] = 0.5
    return weights
