"""A geodesic may run over a hill, or past a valley, and so not be the shortest. Arcs to each side tell."""

import math
from typing import Any

import numpy as np

from symham.geometry.riemannian.aiming import NODES, WEIGHTS
from symham.geometry.riemannian.space import Space, frame_on_line, stretched_metric
from symham.runtime.jit import compiled, entry
from symham.runtime.pointers import at
from symham.runtime.small import copy, dot, multiply_upper, norm, solve_upper

BULGES = np.array([0.04, -0.04, 0.15, -0.15, 0.4, -0.4, 1.0, -1.0])  # Relative to the gap between the ends.

# A rule on (0, 1) that follows a metric which blows up at an end, to within 1e-13 of it.
_STEPS, _SPACING = np.linspace(-3, 3, 161, retstep=True)
_FINE = 1 / (1 + np.exp(-3 * np.sinh(_STEPS)))
# The coarse rule, and then that one.
PLACES = np.append(NODES, _FINE)
SHARES = np.append(WEIGHTS, 3 * _SPACING * np.cosh(_STEPS) * _FINE * _FINE[::-1])


@compiled
def arc_length(
    space: Space, axes: Any, origin: Any, gap: Any, bulge: Any, fine: bool, limit: float, room: Any
) -> float:
    """That of ``origin + s gap + 4 s (1 - s) bulge``, or infinity past `limit` or outside the domain.

    `room` holds ``m m + 3 m`` floats.
    """
    m, length = space.m, 0.0
    velocity, point, metric = room, at(room, m), at(room, 3 * m)
    for k in range(len(NODES) if fine else 0, len(PLACES) if fine else len(NODES)):
        s = PLACES[k]
        for i in range(m):
            point[i] = origin[i] + s * (gap[i] + 4 * (1 - s) * bulge[i])
            velocity[i] = gap[i] + (4 - 8 * s) * bulge[i]
        stretched_metric(space, axes, point, metric)
        energy = 0.0
        for i in range(m):
            energy += velocity[i] * dot(at(metric, i * m), velocity, m)
        length += SHARES[k] * math.sqrt(energy)
        if not length < limit:
            return math.inf
    return length


@entry
def detour_rows(
    space: Space,
    axes: np.ndarray,
    origins: np.ndarray,
    gaps: np.ndarray,
    lengths: np.ndarray,
    out: np.ndarray,
) -> None:
    """Where an arc is shorter than `lengths`, write its bulge and length to the (n, m + 1) `out`."""
    m = space.m
    memory = np.empty(2 * m * m + 4 * m)
    frame, bulge, room = at(memory, 0), at(memory, m * m), at(memory, m * m + m)
    for row in range(len(gaps)):
        origin, gap, best = at(origins, row * m), at(gaps, row * m), lengths[row] * (1 - 1e-4)
        if not (best > 0 and frame_on_line(space, at(axes, 0), origin, gap, 0.0, room, frame)):
            continue
        copy(gap, room, m)
        multiply_upper(frame, room, m)
        span = norm(room, m)
        for k in range(m * len(BULGES)):
            for i in range(m):
                bulge[i] = span * BULGES[k % len(BULGES)] * (i == k // len(BULGES))
            solve_upper(frame, bulge, m)
            length = 0.0
            for fine in (False, True):
                if length < best:
                    length = arc_length(space, at(axes, 0), origin, gap, bulge, fine, best, room)
            if length < best:
                best = out[row, m] = length
                copy(bulge, at(out, row * (m + 1)), m)
    memory[0] = 0.0  # Keeps the memory alive until here.
