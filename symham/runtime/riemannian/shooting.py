"""The geodesic between two points, by shooting from both ends to meet half-way.

Two shots of half the length are far less sensitive than one, and neither has to land on a point at the edge
of the chart. The unknowns are the two velocities, in orthonormal frames. Broyden's method finds them, and
where it does not converge from a first guess, the far end is moved out to its place in stages.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from symham.runtime.integration.addresses import call
from symham.runtime.integration.flow import ATTEMPTS, FINISHED, NEW, STATUS, Flow
from symham.runtime.jit import compiled, entry
from symham.runtime.pointers import at, scratch
from symham.runtime.riemannian.axes import unstretched
from symham.runtime.riemannian.small import copy, factor, multiply_upper, norm, solve, solve_upper

MISS = 3e-9  # The residual that is accepted, relative to the length. One more correction follows it.
NEAR = 2e-3  # Until the residual is below this, shots are rough.
ROUGH, FINE = 1e-5, 1e-10
STEPS_PER_SHOT = 400
STEPS_PER_PAIR = 8000
NODES, WEIGHTS = (np.ascontiguousarray(part / 2) for part in np.polynomial.legendre.leggauss(6))


class Space(NamedTuple):
    """A manifold as compiled code sees it: a dimension, and the addresses of three functions."""

    m: int
    metric: int
    field: int
    advance: int


class Pair(NamedTuple):
    """Pointers to the memory for one pair of points. With n = 2m:"""

    axes: Any
    ends: Any  # Both points, in stretched coordinates (n).
    gap: Any  # From the first to the second (m).
    frames: Any  # The metric's factor at each end and in the middle (3 m m).
    point: Any  # (n)
    states: Any  # The start and the end of a shot (2 n).
    landed: Any  # The end of the shot from each point (2 n).
    x: Any  # The unknowns (n).
    kept: Any  # Their values at the last stage that converged (n).
    trial: Any  # (n)
    step: Any  # (n)
    residual: Any  # (n)
    new_residual: Any  # (n)
    jacobian: Any  # (n n)
    spare: Any  # (n n)
    spent: Any  # Steps of the integrator so far (1).
    work: Any  # The integrator's.


@compiled
def _lay_out(memory: Any, m: int, axes: Any, work: Any) -> Pair:
    n = 2 * m
    vectors = at(memory, 3 * m * m)
    matrices = at(vectors, 13 * n)
    return Pair(
        axes,
        vectors,
        at(vectors, n),
        memory,
        at(vectors, 2 * n),
        at(vectors, 3 * n),
        at(vectors, 5 * n),
        at(vectors, 7 * n),
        at(vectors, 8 * n),
        at(vectors, 9 * n),
        at(vectors, 10 * n),
        at(vectors, 11 * n),
        at(vectors, 12 * n),
        matrices,
        at(matrices, n * n),
        at(matrices, 2 * n * n),
        work,
    )


@compiled
def stretched_metric(space: Space, axes: Any, point: Any, out: Any) -> None:
    """The metric in stretched coordinates. `point` has room for 2m numbers, and is spoilt."""
    m = space.m
    for i in range(m):
        point[i], point[m + i], _ = unstretched(point[i], axes[3 * i], axes[3 * i + 1], axes[3 * i + 2])
    call(space.metric, (point, out))
    for i in range(m):
        for j in range(m):
            out[i * m + j] *= point[m + i] * point[m + j]


@compiled
def _frame(space: Space, pair: Pair, share: float, out: Any) -> bool:
    """Factor the metric at a point of the straight line between the ends."""
    for i in range(space.m):
        pair.point[i] = pair.ends[i] + share * pair.gap[i]
    stretched_metric(space, pair.axes, pair.point, out)
    return factor(out, space.m)


@compiled
def _guess(space: Space, pair: Pair, reach: float) -> float:
    """Guess the velocities for the point at `reach` along the line, and return the length of the line so far.

    The guess is exact for a product of one-dimensional metrics.
    """
    m, length = space.m, 0.0
    for i in range(m):
        pair.step[i] = 0.0
    for k in range(len(NODES)):
        if not _frame(space, pair, reach * (0.5 + NODES[k]), pair.spare):
            length = math.inf
            continue
        for i in range(m):
            pair.step[i] += WEIGHTS[k] * _scale(pair.spare, i, m)
            pair.trial[i] = reach * pair.gap[i]
        multiply_upper(pair.spare, pair.trial, m)
        length += WEIGHTS[k] * norm(pair.trial, m)
    for side in range(2):
        frame, x = at(pair.frames, side * m * m), at(pair.x, side * m)
        for i in range(m):
            x[i] = (1 - 2 * side) * reach * pair.gap[i] * pair.step[i] / _scale(frame, i, m)
        multiply_upper(frame, x, m)
        shortening = min(length / norm(x, m), 1.0)
        for i in range(m):
            x[i] *= shortening
    return length


@compiled
def _scale(frame: Any, i: int, m: int) -> float:
    """The length of a coordinate's unit vector."""
    total = 0.0
    for k in range(i + 1):
        total += frame[k * m + i] ** 2
    return math.sqrt(total)


@compiled
def _shoot(space: Space, pair: Pair, x: Any, side: int, tolerance: float) -> bool:
    """Follow the geodesic from one end for half of the time."""
    m, times = space.m, scratch(2)
    times[0], times[1] = 0.0, 0.5
    velocity = at(pair.states, m)
    for i in range(m):
        pair.states[i], velocity[i] = 0.0, x[side * m + i]
    steps = np.ceil(norm(velocity, m) * (0.6 if tolerance == ROUGH else 2.4))
    solve_upper(at(pair.frames, side * m * m), velocity, m)
    flow = Flow(space.field, 2 * m, 0, 0, 0, 0, tolerance, 0.0, 0, 0.5 / max(steps, 1.0), 0, 0)
    pair.work[STATUS] = NEW
    budget = np.int64(min(STEPS_PER_SHOT, STEPS_PER_PAIR + 1 - pair.spent[0]))
    if budget <= 0:
        return False
    call(space.advance, (flow, at(pair.ends, side * m), times, np.int64(2), pair.states, pair.work, budget))
    pair.spent[0] += pair.work[ATTEMPTS] + 1
    copy(at(pair.states, 2 * m), at(pair.landed, 2 * side * m), 2 * m)
    return pair.work[STATUS] == FINISHED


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
    if not (_shoot(space, pair, pair.x, 0, ROUGH) and _shoot(space, pair, pair.x, 1, ROUGH)):
        return math.nan
    for i in range(m):
        pair.point[i] = pair.ends[i] + 0.5 * (pair.landed[i] + reach * pair.gap[i] + pair.landed[n + i])
    stretched_metric(space, pair.axes, pair.point, frame)
    if not factor(frame, m):
        return math.nan
    size, h = _mismatch(space, pair, reach, pair.residual), 1e-7 * norm(pair.x, n)
    for j in range(n):
        side = j // m
        copy(pair.x, pair.trial, n)
        pair.trial[j] += h
        copy(at(pair.landed, side * n), pair.step, n)
        if not _shoot(space, pair, pair.trial, side, ROUGH):
            return math.nan
        _mismatch(space, pair, reach, pair.new_residual)
        copy(pair.step, at(pair.landed, side * n), n)
        for i in range(n):
            pair.jacobian[i * n + j] = (pair.new_residual[i] - pair.residual[i]) / h
    return size


@compiled
def _try(space: Space, pair: Pair, reach: float, share: float, tolerance: float) -> float:
    """The residual after a share of the step, or infinity."""
    for i in range(2 * space.m):
        pair.trial[i] = pair.x[i] - share * pair.step[i]
    if _shoot(space, pair, pair.trial, 0, tolerance) and _shoot(space, pair, pair.trial, 1, tolerance):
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
    n, fine = 2 * space.m, False
    for _ in range(8):
        size, fresh, exact = _linearise(space, pair, reach), True, False
        if math.isnan(size):
            return False
        for _ in range(16):
            length = norm(pair.x, n) / math.sqrt(2)
            copy(pair.jacobian, pair.spare, n * n)
            copy(pair.residual, pair.step, n)
            solve(pair.spare, pair.step, n)
            if size <= miss * length and (exact or miss >= NEAR):
                for i in range(n):
                    pair.x[i] -= pair.step[i] if norm(pair.step, n) < 100 * miss * length else 0.0
                return True
            fine |= size <= NEAR * length
            share, new = min(1.0, length / norm(pair.step, n)), math.inf
            # The first fine shot is not held to a residual that rough ones measured.
            bar = max(size, 10 * NEAR * length) if fine and not exact else size
            for _ in range(5 if fresh else 1):
                new = _try(space, pair, reach, share, FINE if fine else ROUGH)
                if new < (1 - share / 8) * bar:
                    break
                share, new = share / 3, math.inf
            if new == math.inf:
                if fresh:
                    return False
                break
            _accept(pair, n, share, exact or size > 30 * ROUGH * length)
            slow = new > 0.6 * bar
            size, fresh, exact = new, False, fine
            if slow:
                break
    return False


@compiled
def _connect(space: Space, pair: Pair, warm: bool) -> bool:
    m, n = space.m, 2 * space.m
    done, stride = 0.0, 1.0
    pair.spent[0] = 0.0
    copy(pair.x, pair.kept, n)
    while pair.spent[0] < STEPS_PER_PAIR and stride > 1e-9:
        reach = min(done + stride, 1.0)
        for i in range(m):
            pair.ends[m + i] = pair.ends[i] + reach * pair.gap[i]
        if not _frame(space, pair, reach, at(pair.frames, m * m)):
            return False
        line = _guess(space, pair, reach)
        if warm or done:
            copy(pair.kept, pair.x, n)
        if warm:  # Guesses come in coordinates.
            multiply_upper(pair.frames, pair.x, m)
            multiply_upper(at(pair.frames, m * m), at(pair.x, m), m)
        # A geodesic that is longer than the straight line is not the shortest.
        if _converge(space, pair, reach, MISS if reach == 1 else 10 * NEAR) and norm(pair.x, m) < 1.1 * line:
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
    velocities: np.ndarray,
    lengths: np.ndarray,
    work: np.ndarray,
) -> None:
    """Join ``origins`` (n, m) to ``origins + gaps``, all in stretched coordinates.

    `velocities` (n, 2, m) holds guesses, or zeros, and receives the velocity with which each end sets off
    towards the other. `lengths` (n,) is NaN where no geodesic was found.
    """
    m = space.m
    memory = np.empty(11 * m * m + 26 * m + 1)
    pair = _lay_out(at(memory, 0), m, at(axes, 0), at(work, 0))
    for row in range(len(origins)):
        velocity = at(velocities, 2 * m * row)
        copy(at(origins, row * m), pair.ends, m)
        copy(at(gaps, row * m), pair.gap, m)
        copy(velocity, pair.x, 2 * m)
        lengths[row] = math.nan
        if not _frame(space, pair, 0.0, pair.frames):
            continue
        if norm(pair.gap, m) == 0:
            for i in range(2 * m):
                velocity[i] = lengths[row] = 0.0
        elif _connect(space, pair, norm(velocity, 2 * m) > 0):
            lengths[row] = 0.5 * (norm(pair.x, m) + norm(at(pair.x, m), m))
            for side in range(2):
                solve_upper(at(pair.frames, side * m * m), at(pair.x, side * m), m)
            copy(pair.x, velocity, 2 * m)
    memory[0] = 0.0  # Keeps the memory alive until here.


@entry
def metric_rows(space: Space, axes: np.ndarray, points: np.ndarray, stretched: bool, out: np.ndarray) -> None:
    """The (n, m, m) metrics at (n, m) points. One that is not positive definite begins with NaN."""
    m = space.m
    memory = np.empty(m * m + 2 * m)
    for row in range(len(points)):
        metric = at(out, row * m * m)
        copy(at(points, row * m), at(memory, 0), m)
        if stretched:
            stretched_metric(space, at(axes, 0), at(memory, 0), metric)
        else:
            call(space.metric, (at(memory, 0), metric))
        copy(metric, at(memory, 0), m * m)
        if not factor(at(memory, 0), m):
            metric[0] = math.nan
    memory[0] = 0.0  # Keeps the memory alive until here.
