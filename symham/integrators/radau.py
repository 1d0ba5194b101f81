"""Radau's implicit method of order 9, for stiff equations."""

import math
from typing import Any

import numpy as np

from symham.integrators.flow import accept, allow_errors, end_of_step, evaluate
from symham.integrators.projection import REACH
from symham.integrators.trip import EPSILON, RUNNING, STEP_VANISHED, TINY, Trip
from symham.integrators.vectors import add_multiple, as_complex, combine, copy, fill, keep_small
from symham.runtime.addresses import call
from symham.runtime.jit import compiled
from symham.runtime.pointers import at

STAGES, MODES = 5, 3
# Between two nodes, where the polynomial errs most, and at the start, which no node sees. There it errs more.
PROBES, PROBE_WEIGHTS = (0.43, 0.0), (1.0, 0.1)
MOST_ITERATIONS, CONVERGED = 10, 0.02
SAFETY, MOST_SHRINKING, MOST_GROWTH = 0.8, 0.2, 8.0


def _tables() -> tuple[np.ndarray, ...]:
    """The method's matrix, a pair of each two conjugate eigenvectors of it, and its interpolant."""
    nodes = (np.polynomial.Legendre([0] * (STAGES - 1) + [-1, 1]).roots().real + 1) / 2
    nodes[-1], powers = 1.0, np.arange(STAGES)
    matrix = nodes[:, None] ** (powers + 1) / (powers + 1) @ np.linalg.inv(nodes[:, None] ** powers)
    values, vectors = np.linalg.eig(matrix)
    kept = np.argsort(values.imag)[STAGES // 2 :]  # The real one comes first.
    # The basis of `interpolate`.
    basis = [np.polynomial.Polynomial.fromroots([0] * (k // 2 + 1) + [1] * ((k + 1) // 2)) for k in powers]
    basis = [b * np.sign(b(0.5)) for b in basis]
    table = np.linalg.inv(np.transpose([b(nodes) for b in basis]))
    probes = np.array([[b.deriv(k)(x) for b in basis] for x in PROBES for k in (0, 1)]) @ table
    out_of = vectors[:, kept] * [1, *[2] * (MODES - 1)]
    tables = matrix, values[kept], np.linalg.inv(vectors)[kept], out_of, table, probes
    return tuple(np.ascontiguousarray(x).view(np.float64) for x in tables)


MATRIX, VALUES, INTO, OUT_OF, TABLE, AT_PROBES = _tables()


@compiled
def _factor(memory: Any, d: int) -> None:
    """Eliminate in a complex matrix, after which the pivots go. It skips zeros, so a band costs little."""
    keep_small()
    a, pivots = as_complex(memory), at(memory, 2 * d * d)
    for k in range(d):
        best, largest = k, 0.0
        for i in range(k, d):
            size = abs(a[i * d + k].real) + abs(a[i * d + k].imag)
            if size > largest:
                best, largest = i, size
        pivots[k] = best
        for j in range(k, d):
            a[k * d + j], a[best * d + j] = a[best * d + j], a[k * d + j]
        unit = a[k * d + k] * (1 / largest)
        a[k * d + k] = inverse = unit.conjugate() * (1 / (unit * unit.conjugate()).real / largest)
        for i in range(k + 1, d):
            if a[i * d + k] != 0:
                ratio = a[i * d + k] = a[i * d + k] * inverse
                for j in range(k + 1, d):
                    a[i * d + j] -= ratio * a[k * d + j]


@compiled
def _solve(memory: Any, d: int, vectors: Any, length: int) -> None:
    """For the state and for each tangent, which all have the field's derivative."""
    keep_small()
    a, pivots = as_complex(memory), at(memory, 2 * d * d)
    for first in range(0, length, d):
        x = as_complex(at(vectors, 2 * first))
        for k in range(d):
            value = x[int(pivots[k])]
            x[int(pivots[k])], x[k] = x[k], value
            for i in range(k + 1, d):
                x[i] -= a[i * d + k] * value
        for k in range(d - 1, -1, -1):
            value = x[k]
            for j in range(k + 1, d):
                value -= a[k * d + j] * x[j]
            x[k] = value * a[k * d + k]


@compiled
def _linearise(trip: Trip, h: float, factors: Any, noise: Any) -> None:
    """Factor Newton's matrix for each mode, and write what the others' rounding does to each entry."""
    d = trip.coordinates
    derivative = at(factors, MODES * d * (2 * d + 1))
    for i in range(d):
        factors[i * (d + 1)] = 1.0
    call(trip.carried, (trip.state, trip.data, factors, derivative))
    if trip.sliding:
        trip.confine(derivative)
    for mode in range(MODES):
        memory, value = at(factors, mode * d * (2 * d + 1)), as_complex(at(VALUES, 0))[mode]
        for k in range(d * d):
            as_complex(memory)[k] = (k % (d + 1) == 0) - h * value * derivative[k % d * d + k // d]
        _factor(memory, d)
    for i in range(trip.moving):
        own, total = i % d, 0.0
        for j in range(d):
            total += abs(derivative[j * d + own] * trip.state[i - own + j])
        noise[i] = total * 64 * EPSILON / max(abs(derivative[own * (d + 1)]), 1 / abs(h))


@compiled
def _correct(trip: Trip, factors: Any, residuals: Any, moves: Any) -> None:
    """Add Newton's correction to the stages' moves."""
    d, n, width = trip.coordinates, trip.moving, trip.width
    into, out_of, vector = as_complex(at(INTO, 0)), as_complex(at(OUT_OF, 0)), as_complex(trip.table)
    for mode in range(MODES):
        fill(trip.table, 0.0, 2 * n)
        for s in range(STAGES):
            for i in range(n):
                vector[i] += into[mode * STAGES + s] * residuals[s * width + i]
        _solve(at(factors, mode * d * (2 * d + 1)), d, trip.table, n)
        for s in range(STAGES):
            for i in range(n):
                moves[s * width + i] += (out_of[s * MODES + mode] * vector[i]).real


@compiled
def _attempt(trip: Trip, h: float, moves: Any, factors: Any) -> float:
    """Solve for the stages' moves, and write the trial. Returns its error in allowed errors, or infinity."""
    n, width, last = trip.moving, trip.width, math.inf
    noise, residuals, end = (
        at(trip.table, 2 * width),
        at(moves, STAGES * width),
        at(moves, (STAGES - 1) * width),
    )
    _linearise(trip, h, factors, noise)
    fill(moves, 0.0, STAGES * width)
    for iteration in range(MOST_ITERATIONS + 1):
        for s in range(STAGES):
            copy(trip.point, trip.state, width)
            add_multiple(trip.point, 1.0, at(moves, s * width), width)
            if evaluate(trip, trip.point, at(trip.slopes, s * width)) != RUNNING:
                return math.inf
        for s in range(STAGES):
            residual, move = at(residuals, s * width), at(moves, s * width)
            combine(residual, trip.zero, h, at(MATRIX, s * STAGES), STAGES, trip.slopes, width)
            copy(at(move, n), at(residual, n), width - n)
            add_multiple(residual, -1.0, move, n)
        copy(trip.point, end, n)
        _correct(trip, factors, residuals, moves)
        copy(trip.trial, trip.state, width)
        add_multiple(trip.trial, 1.0, end, width)
        stray, change = EPSILON * allow_errors(trip), 0.0
        for i in range(n):
            if trip.sliding or not trip.slopes[i]:  # Elimination leaves a trace in what stands still.
                trip.allowed[i] += stray
            change += ((end[i] - trip.point[i]) / (trip.allowed[i] + noise[i])) ** 2
        if (iteration and change <= CONVERGED**2) or (iteration > 1 and last <= change < 1):
            break
        if iteration == MOST_ITERATIONS or (iteration > 1 and not change < last):
            return math.inf
        last = change

    # A defect, damped as the equation damps it, is the interpolant's error.
    error = 0.0
    for probe in range(len(PROBES)):
        combine(trip.point, trip.state, 1.0, at(AT_PROBES, 2 * probe * STAGES), STAGES, moves, width)
        if evaluate(trip, trip.point, trip.slopes) != RUNNING:
            return math.inf
        combine(trip.point, trip.zero, 1.0, at(AT_PROBES, (2 * probe + 1) * STAGES), STAGES, moves, width)
        for i in range(n):
            as_complex(trip.table)[i] = VALUES[0] * (h * trip.slopes[i] - trip.point[i])
        _solve(factors, trip.coordinates, trip.table, n)
        for i in range(n):
            error += (PROBE_WEIGHTS[probe] * trip.table[2 * i] / (trip.allowed[i] + noise[i])) ** 2
    return math.sqrt(error)


@compiled
def implicit_step(trip: Trip) -> None:
    """Try one step, and choose the next. It leaves its interpolant behind."""
    d, width = trip.coordinates, trip.width
    start, end, moves = trip.elapsed, end_of_step(trip), at(trip.slopes, STAGES * width)
    factors = np.zeros(MODES * d * (2 * d + 1) + d * d)
    error = _attempt(trip, trip.direction * (end - start), moves, at(factors, 0))
    factors[0] = 0.0  # Its last use, until which Numba keeps it.
    factor = SAFETY * error ** (-1 / (STAGES + 1))
    if error <= 1:
        for k in range(7):
            rows = STAGES if k < STAGES else 0
            combine(at(trip.table, k * width), trip.zero, 1.0, at(TABLE, k * rows), rows, moves, width)
        if trip.invariant_count:
            trip.project(trip.trial, REACH)
        accept(trip, end - start, end)
        longer = (end - start) * min(factor, 1.0 if trip.rejected else MOST_GROWTH)
        trip.next_step = max(longer, trip.next_step) if end == trip.limit else longer
    else:
        trip.next_step = min(end - start, trip.next_step) * (
            factor if factor > MOST_SHRINKING else MOST_SHRINKING
        )
    trip.rejected = not error <= 1
    if trip.next_step <= 2 * EPSILON * start + TINY:
        trip.status = STEP_VANISHED
