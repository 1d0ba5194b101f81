"""Radau's implicit method of order 9, for stiff equations."""

import math
from typing import Any

import numpy as np

from symham.integrators.adaptive import REACH
from symham.integrators.course import LIMIT, Trip
from symham.integrators.flow import (
    ELAPSED,
    EPSILON,
    NEXT_STEP,
    REJECTED,
    RUNNING,
    STATUS,
    STEP_VANISHED,
    TINY,
    accept,
    allow_errors,
    evaluate,
)
from symham.integrators.vectors import combine, keep_small
from symham.runtime.addresses import call
from symham.runtime.jit import compiled
from symham.runtime.pointers import at

STAGES, MODES = 5, 3
PROBE = 0.43  # Between two nodes, where the polynomial errs most.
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
    probe = np.array([[b(PROBE) for b in basis], [b.deriv()(PROBE) for b in basis]]) @ table
    out_of = vectors[:, kept] * [1, *[2] * (MODES - 1)]
    return tuple(
        map(np.ascontiguousarray, (matrix, values[kept], np.linalg.inv(vectors)[kept], out_of, table, probe))
    )


MATRIX, VALUES, INTO, OUT_OF, TABLE, AT_PROBE = _tables()


@compiled
def _factor(a: np.ndarray, pivots: np.ndarray) -> None:
    """Elimination with row exchanges. It skips zeros, so a banded matrix costs little."""
    for k in range(len(a)):
        best = k
        for i in range(k + 1, len(a)):
            if abs(a[i, k].real) + abs(a[i, k].imag) > abs(a[best, k].real) + abs(a[best, k].imag):
                best = i
        pivots[k] = best
        for j in range(k, len(a)):
            a[k, j], a[best, j] = a[best, j], a[k, j]
        size = abs(a[k, k])
        a[k, k] = a[k, k].conjugate() * (1 / size) * (1 / size)
        for i in range(k + 1, len(a)):
            if a[i, k] != 0:
                ratio = a[i, k] = a[i, k] * a[k, k]
                for j in range(k + 1, len(a)):
                    a[i, j] -= ratio * a[k, j]


@compiled
def _solve(a: np.ndarray, pivots: np.ndarray, vectors: np.ndarray) -> None:
    """For the state and for each tangent, which all have the field's derivative."""
    d = len(a)
    for first in range(0, len(vectors), d):
        for k in range(d):
            value = vectors[first + pivots[k]]
            vectors[first + pivots[k]], vectors[first + k] = vectors[first + k], value
            for i in range(k + 1, d):
                vectors[first + i] -= a[i, k] * value
        for k in range(d - 1, -1, -1):
            value = vectors[first + k]
            for j in range(k + 1, d):
                value -= a[k, j] * vectors[first + j]
            vectors[first + k] = value * a[k, k]


@compiled
def _attempt(trip: Trip, h: float, moves: Any) -> float:
    """Solve for the stages' moves, and write the trial. Returns its error in allowed errors, or infinity."""
    keep_small()
    flow, track, d, width = trip.flow, trip.track, trip.course.coordinates, trip.track.width
    n = flow.dimension - flow.passengers
    derivative, noise, vector = np.empty((d, d)), np.zeros(n), np.empty(n, np.complex128)
    factors, pivots = np.empty((MODES, d, d), np.complex128), np.empty((MODES, d), np.intp)
    units = np.zeros(d * d)
    for i in range(d):
        units[i * (d + 1)] = 1.0
    call(trip.course.carried, (track.state, trip.data, at(units, 0), at(derivative, 0)))
    units[0] = 0.0  # Its last use, until which Numba keeps it.
    for mode in range(MODES):
        for i in range(d):
            for j in range(d):
                factors[mode, i, j] = (i == j) - h * VALUES[mode] * derivative[j, i]
        _factor(factors[mode], pivots[mode])
    for i in range(n):  # What the rounding of the other entries does to this one.
        for j in range(d):
            noise[i] += abs(derivative[j, i % d] * track.state[i - i % d + j])
        noise[i] *= 64 * EPSILON / max(abs(derivative[i % d, i % d]), 1 / abs(h))

    residuals, last = at(moves, STAGES * width), math.inf
    for i in range(STAGES * width):
        moves[i] = 0.0
    for iteration in range(MOST_ITERATIONS + 1):
        for s in range(STAGES):
            for i in range(flow.dimension):
                track.point[i] = track.state[i] + moves[s * width + i]
            if evaluate(flow, trip.data, track.point, at(track.slopes, s * width)) != RUNNING:
                return math.inf
        for s in range(STAGES):
            combine(track.point, track.zero, h, at(MATRIX, s * STAGES), STAGES, track.slopes, width)
            for i in range(flow.dimension):
                residuals[s * width + i] = track.point[i] - moves[s * width + i]
                moves[s * width + i] = moves[s * width + i] if i < n else track.point[i]
        for i in range(n):
            track.trial[i] = -moves[(STAGES - 1) * width + i]
        for mode in range(MODES):
            for i in range(n):
                vector[i] = 0
                for s in range(STAGES):
                    vector[i] += INTO[mode, s] * residuals[s * width + i]
            _solve(factors[mode], pivots[mode], vector)
            for s in range(STAGES):
                for i in range(n):
                    moves[s * width + i] += (OUT_OF[s, mode] * vector[i]).real
        for i in range(flow.dimension):
            track.point[i] = track.trial[i] + moves[(STAGES - 1) * width + i]
            track.trial[i] = track.state[i] + moves[(STAGES - 1) * width + i]
        allow_errors(flow, track)
        change = 0.0
        for i in range(n):
            change += (track.point[i] / (track.allowed[i] + noise[i])) ** 2
        if (iteration and change <= CONVERGED**2) or (iteration > 1 and last <= change < 1):
            break
        if iteration == MOST_ITERATIONS or (iteration > 1 and not change < last):
            return math.inf
        last = change

    # The defect between two nodes, damped as the equation damps it, is the interpolant's error.
    combine(track.point, track.state, 1.0, at(AT_PROBE, 0), STAGES, moves, width)
    if evaluate(flow, trip.data, track.point, track.slopes) != RUNNING:
        return math.inf
    combine(track.point, track.zero, 1.0, at(AT_PROBE, STAGES), STAGES, moves, width)
    for i in range(n):
        vector[i] = VALUES[0] * (h * track.slopes[i] - track.point[i])
    _solve(factors[0], pivots[0], vector)
    error = 0.0
    for i in range(n):
        error += (vector[i].real / (track.allowed[i] + noise[i])) ** 2
    return math.sqrt(error)


@compiled
def implicit_step(trip: Trip) -> None:
    """Try one step, and choose the next. It leaves its interpolant behind."""
    keep_small()
    flow, track, scalars, width = trip.flow, trip.track, trip.track.scalars, trip.track.width
    start, moves = scalars[ELAPSED], at(track.slopes, STAGES * width)
    end = (
        scalars[LIMIT] if start + 1.01 * scalars[NEXT_STEP] >= scalars[LIMIT] else start + scalars[NEXT_STEP]
    )
    error = _attempt(trip, trip.direction * (end - start), moves)
    factor = SAFETY * error ** (-1 / (STAGES + 1))
    if error <= 1:
        for k in range(7):
            rows = STAGES if k < STAGES else 0
            combine(at(track.table, k * width), track.zero, 1.0, at(TABLE, k * rows), rows, moves, width)
        if flow.invariant_count:
            call(trip.course.project, (flow, trip.data, track, track.trial, REACH))
        accept(flow, track, end - start, end)
        longer = (end - start) * min(factor, 1.0 if scalars[REJECTED] else MOST_GROWTH)
        scalars[NEXT_STEP] = max(longer, scalars[NEXT_STEP]) if end == scalars[LIMIT] else longer
    else:
        scalars[NEXT_STEP] = (end - start) * (factor if factor > MOST_SHRINKING else MOST_SHRINKING)
    scalars[REJECTED] = not error <= 1
    if scalars[NEXT_STEP] <= 2 * EPSILON * start + TINY:
        scalars[STATUS] = STEP_VANISHED
