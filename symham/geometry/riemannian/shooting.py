"""The geodesic between two points, by shooting from both ends to meet half-way.

Two shots of half the length are far less sensitive than one, and neither has to land on a point at the edge
of the chart. The unknowns are the two velocities, in orthonormal frames. Broyden's method finds them, and
where it does not converge from a first guess, the far end is moved out to its place in stages.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from symham.geometry.riemannian.aiming import aim
from symham.geometry.riemannian.detours import arc_length
from symham.geometry.riemannian.space import Space, frame_on_line, stretched_metric
from symham.integrators.trip import FINISHED, trip_at
from symham.runtime.addresses import call
from symham.runtime.jit import compiled, entry
from symham.runtime.pointers import at, scratch
from symham.runtime.small import copy, dot, factor, multiply_upper, norm, solve, solve_upper

STAGE_MISS = 1e-2
NOISIEST_MISS = 1e-4  # A skew metric has lost digits, so its shots cannot meet as closely.
ROUGH = 1e-5  # The integrator's tolerance for first shots and for Jacobians.
TIGHTEST = 1e-13
MOST_JACOBIANS = 8
MET, SLOWED, FAILED = range(3)
STEPS_PER_SHOT = 400


class Pair(NamedTuple):
    """Pointers to the memory for one pair of points. With n = 2m:"""

    axes: Any
    ends: Any  # Both points, in stretched coordinates (n).
    gap: Any  # From the first to the second (m).
    frames: Any  # The metric's factor at each end and in the middle (3 m m).
    point: Any  # (n)
    landed: Any  # The end of the shot from each point (2 n).
    x: Any  # The unknowns (n).
    kept: Any  # Their values at the last stage that converged (n).
    trial: Any  # (n)
    step: Any  # (n)
    residual: Any  # (n)
    new_residual: Any  # (n)
    jacobian: Any  # (n n)
    spare: Any  # (n n + 3 n)
    states: Any  # The start and the end of a shot (2 n + 2).
    budget: Any  # The integrator's steps that are left (1).
    skew: Any  # How much larger an error may be in the metric than in the coordinates (1).
    work: Any  # The integrator's.


@compiled
def _lay_out(memory: Any, m: int, axes: Any, work: Any) -> Pair:
    n = 2 * m
    vectors = at(memory, 3 * m * m)
    matrices = at(vectors, 11 * n)
    return Pair(
        axes=axes,
        ends=vectors,
        gap=at(vectors, n),
        frames=memory,
        point=at(vectors, 2 * n),
        landed=at(vectors, 3 * n),
        x=at(vectors, 5 * n),
        kept=at(vectors, 6 * n),
        trial=at(vectors, 7 * n),
        step=at(vectors, 8 * n),
        residual=at(vectors, 9 * n),
        new_residual=at(vectors, 10 * n),
        jacobian=matrices,
        spare=at(matrices, n * n),
        states=at(matrices, 2 * n * n + 3 * n),
        budget=at(matrices, 2 * n * n + 5 * n + 2),
        skew=at(matrices, 2 * n * n + 5 * n + 3),
        work=work,
    )


@compiled
def _shoot(space: Space, pair: Pair, x: Any, side: int, tolerance: float) -> bool:
    """Follow the geodesic from one end for half of the time."""
    m, times = space.m, scratch(2)
    times[0] = 0.0
    times[1] = 0.5
    tolerance = max(tolerance / pair.skew[0], min(tolerance, TIGHTEST), 1e-16 * pair.skew[0])
    velocity = at(pair.states, m)
    for i in range(m):
        pair.states[i], velocity[i] = 0.0, x[side * m + i]
    pair.states[2 * m] = 0.0
    steps = np.ceil(norm(velocity, m) * 0.19 / math.sqrt(math.sqrt(math.sqrt(tolerance))))
    solve_upper(at(pair.frames, side * m * m), velocity, m)
    trip = trip_at(pair.work)
    trip.tolerance, trip.step = tolerance, 0.5 / max(steps, 1.0)
    budget = np.int64(min(STEPS_PER_SHOT, pair.budget[0]))
    if budget <= 0:
        return False
    call(space.advance, (trip, at(pair.ends, side * m), times, np.int64(2), pair.states, budget))
    pair.budget[0] -= trip.attempts + 1
    copy(at(pair.states, space.width), at(pair.landed, 2 * side * m), 2 * m)
    return trip.status == FINISHED


@compiled
def _shoot_both(space: Space, pair: Pair, x: Any, tolerance: float) -> bool:
    first, second = np.int64(0), np.int64(1)  # Each literal would get a compiled copy of its own.
    return _shoot(space, pair, x, first, tolerance) and _shoot(space, pair, x, second, tolerance)


@compiled
def _mismatch(space: Space, pair: Pair, reach: float, out: Any) -> float:
    """How the two shots differ in position and in velocity, in the middle frame."""
    m, landed, frame = space.m, pair.landed, at(pair.frames, 2 * space.m * space.m)
    for i in range(m):
        out[i] = landed[i] - reach * pair.gap[i] - landed[2 * m + i]
        out[m + i] = 0.5 * (landed[m + i] + landed[3 * m + i])
    multiply_upper(frame, out, m)
    multiply_upper(frame, at(out, m), m)
    return norm(out, 2 * m)


@compiled
def _linearise(space: Space, pair: Pair, reach: float) -> float:
    """Take rough shots, a frame where they land, and their Jacobian. Returns the residual, or NaN."""
    m, n, frame = space.m, 2 * space.m, at(pair.frames, 2 * space.m * space.m)
    if not _shoot_both(space, pair, pair.x, ROUGH):
        return math.nan
    for i in range(m):
        pair.point[i] = pair.ends[i] + 0.5 * (pair.landed[i] + reach * pair.gap[i] + pair.landed[n + i])
    stretched_metric(space, pair.axes, pair.point, frame)
    if not factor(frame, m):
        return math.nan
    size, h = _mismatch(space, pair, reach, pair.residual), max(1e-6, 1e-8 * pair.skew[0]) * norm(pair.x, n)
    for side in range(2):
        x, landed, largest = at(pair.x, side * m), at(pair.landed, side * n), 0
        copy(landed, pair.step, n)
        for j in range(m):
            largest = j if abs(x[j]) > abs(x[largest]) else largest
        for j in range(m):
            if j == largest:  # A faster shot goes further along the same path, so this column needs none.
                call(space.field, (landed, at(pair.ends, side * m), pair.states))
                for i in range(n):
                    landed[i] += h / x[j] * (0.5 * pair.states[i] + (i >= m) * landed[i])
            else:
                copy(pair.x, pair.trial, n)
                pair.trial[side * m + j] += h
                if not _shoot(space, pair, pair.trial, side, ROUGH):
                    return math.nan
            _mismatch(space, pair, reach, pair.new_residual)
            copy(pair.step, landed, n)
            for i in range(n):
                pair.jacobian[i * n + side * m + j] = (pair.new_residual[i] - pair.residual[i]) / h
        for i in range(n):
            row = at(pair.jacobian, i * n + side * m)
            row[largest] = 2 * row[largest] - dot(row, x, m) / x[largest]
    return size


@compiled
def _try(space: Space, pair: Pair, reach: float, share: float, tolerance: float) -> float:
    """The residual after a share of the step, or infinity."""
    for i in range(2 * space.m):
        pair.trial[i] = pair.x[i] - share * pair.step[i]
    if _shoot_both(space, pair, pair.trial, tolerance):
        return _mismatch(space, pair, reach, pair.new_residual)
    return math.inf


@compiled
def _accept(pair: Pair, n: int, share: float, update: bool) -> None:
    """Move to the trial, and make the Jacobian agree with what the step did."""
    squared = share * norm(pair.step, n) ** 2
    for i in range(n if update else 0):
        surprise = (pair.new_residual[i] - (1 - share) * pair.residual[i]) / squared
        for j in range(n):
            pair.jacobian[i * n + j] -= surprise * pair.step[j]
    copy(pair.trial, pair.x, n)
    copy(pair.new_residual, pair.residual, n)


@compiled
def _converge(space: Space, pair: Pair, reach: float, miss: float) -> bool:
    """Improve the velocities until the shots miss each other by less than this share of the length."""
    for _ in range(MOST_JACOBIANS):
        size = _linearise(space, pair, reach)
        outcome = FAILED if math.isnan(size) else _iterate(space, pair, reach, miss, size)
        if outcome != SLOWED:
            return outcome == MET
    return False


@compiled
def _iterate(space: Space, pair: Pair, reach: float, miss: float, size: float) -> int:
    """Broyden's steps from a fresh Jacobian. Shots are only as accurate as the residual calls for."""
    n, tolerance = 2 * space.m, ROUGH
    for iteration in range(32):
        length = norm(pair.x, n) / math.sqrt(2)
        copy(pair.jacobian, pair.spare, n * n)
        copy(pair.residual, pair.step, n)
        solve(pair.spare, pair.step, n)
        stride, noise = norm(pair.step, n) / length, 10 * tolerance * length
        if size <= miss * length and tolerance < miss / 10:
            for i in range(n if stride < 100 * miss else 0):
                pair.x[i] -= pair.step[i]
            return MET
        tolerance = min(max(1e-3 * size / length, miss / 100), ROUGH)
        share, bar = min(1.0, 1 / stride), max(size, 10 * noise)
        new = _try(space, pair, reach, share, tolerance)
        while not new < (1 - share / 8) * bar:
            if iteration or share < 0.01:
                return SLOWED if iteration else FAILED
            share /= 3
            new = _try(space, pair, reach, share, tolerance)
        _accept(pair, n, share, size > noise)
        if new > 0.6 * bar:
            break
        size = new
    return SLOWED


@compiled
def _skew(frame: Any, m: int) -> float:
    """The largest ratio of a coordinate vector's length to its height above those before it."""
    largest = 1.0
    for j in range(m):
        for i in range(j):
            largest = max(largest, abs(frame[i * m + j] / frame[j * m + j]))
    return largest


@compiled
def _is_too_long(space: Space, pair: Pair, reach: float, line: float) -> bool:
    """A geodesic that is longer than the straight line is not the shortest. `line` is a rough length."""
    m, limit = space.m, norm(pair.x, space.m) / 1.1
    if line > limit:
        return False
    for i in range(m):
        pair.step[i], pair.step[m + i] = reach * pair.gap[i], 0.0
    return (
        arc_length(
            space, pair.axes, pair.ends, pair.step, at(pair.step, m), np.bool_(True), limit, pair.spare
        )
        < limit
    )


@compiled
def _connect(space: Space, pair: Pair, miss: float, warm: bool) -> bool:
    m, n = space.m, 2 * space.m
    done, stride = 0.0, 1.0
    copy(pair.x, pair.kept, n)
    while pair.budget[0] > 0 and stride > 1e-9:
        reach = min(done + stride, 1.0)
        for i in range(m):
            pair.ends[m + i] = pair.ends[i] + reach * pair.gap[i]
        if not frame_on_line(
            space, pair.axes, pair.ends, pair.gap, reach, pair.point, at(pair.frames, m * m)
        ):
            return False
        pair.skew[0] = max(1.0, _skew(pair.frames, m) / 8, _skew(at(pair.frames, m * m), m) / 8)
        line = aim(space, pair.axes, pair.ends, pair.gap, reach, pair.frames, pair.spare, pair.x)
        if warm or done:
            copy(pair.kept, pair.x, n)
        if warm:  # Guesses come in coordinates.
            multiply_upper(pair.frames, pair.x, m)
            multiply_upper(at(pair.frames, m * m), at(pair.x, m), m)
        met = _converge(space, pair, reach, miss if reach == 1 else STAGE_MISS)
        noisy = min(1e-11 * pair.skew[0] ** 2, NOISIEST_MISS)
        if not met and reach == 1 and noisy > miss:
            met = _converge(space, pair, reach, noisy)
        if met and not _is_too_long(space, pair, reach, line):
            if reach == 1:
                return True
            done, stride = reach, 2 * stride
            copy(pair.x, pair.kept, n)
        elif not warm:
            stride = (reach - done) / 3
        warm = False
    return False


@entry
def connect_rows(
    space: Space,
    axes: np.ndarray,
    origins: np.ndarray,
    gaps: np.ndarray,
    miss: float,
    budget: int,
    velocities: np.ndarray,
    lengths: np.ndarray,
    spent: np.ndarray,
    work: np.ndarray,
) -> None:
    """Join ``origins`` (n, m) to ``origins + gaps``, all in stretched coordinates.

    `velocities` (n, 2, m) holds guesses, or zeros, and receives the velocity with which each end sets off
    towards the other. `lengths` (n,) is NaN where no geodesic was found. `miss` is the residual that is
    accepted, relative to the length. One more correction follows it. `budget` bounds the steps for a pair,
    and `spent` (n,) receives their number.
    """
    m = space.m
    memory = np.empty(11 * m * m + 32 * m + 4)
    pair = _lay_out(at(memory, 0), m, at(axes, 0), at(work, 0))
    for row in range(len(origins)):
        velocity = at(velocities, 2 * m * row)
        copy(at(origins, row * m), pair.ends, m)
        copy(at(gaps, row * m), pair.gap, m)
        copy(velocity, pair.x, 2 * m)
        lengths[row], spent[row], pair.budget[0] = math.nan, 0.0, budget
        if not frame_on_line(space, pair.axes, pair.ends, pair.gap, 0.0, pair.point, pair.frames):
            continue
        if norm(pair.gap, m) == 0:
            for i in range(2 * m):
                velocity[i] = lengths[row] = 0.0
        elif _connect(space, pair, miss, norm(velocity, 2 * m) > 0):
            lengths[row] = 0.5 * (norm(pair.x, m) + norm(at(pair.x, m), m))
            for side in range(2):
                solve_upper(at(pair.frames, side * m * m), at(pair.x, side * m), m)
            copy(pair.x, velocity, 2 * m)
        spent[row] = budget - pair.budget[0]
    memory[0] = 0.0  # Keeps the memory alive until here.
