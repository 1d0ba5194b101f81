"""A first guess at the velocities with which two points set off towards each other.

In the basis that is orthogonal at both ends, each direction is treated as a manifold of its own. That is
exact for a product of one-dimensional metrics, and it points inwards at an edge where the metric blows up.
"""

import math
from typing import Any

import numpy as np

from symham.geometry.riemannian.space import Space, frame_on_line
from symham.runtime.jit import compiled
from symham.runtime.pointers import at
from symham.runtime.small import copy, dot, multiply_upper, norm, solve_upper

# A rule on (0, 1) that crowds towards the ends, where a metric may blow up.
_ROOTS, _SHARES = np.polynomial.legendre.leggauss(8)
NODES, WEIGHTS = 0.5 + _ROOTS * (3 - _ROOTS**2) / 4, 0.75 * _SHARES * (1 - _ROOTS**2)


@compiled
def aim(
    space: Space, axes: Any, origin: Any, gap: Any, reach: float, frames: Any, room: Any, x: Any
) -> float:
    """Write both velocities for the point at ``origin + reach * gap``, in the ends' two `frames`.

    `room` holds ``3 m m + 5 m`` floats.

    Returns:
        The length of the straight line, which is infinite if the line leaves the domain.
    """
    m, length = space.m, 0.0
    first, second, frame, vector = room, at(room, m * m), at(room, 2 * m * m), at(room, 3 * m * m)
    parts, scales = at(vector, 2 * m), at(vector, 3 * m)
    _common_basis(frames, first, second, m)
    copy(gap, vector, m)
    multiply_upper(frames, vector, m)
    for i in range(m):
        parts[i], scales[i] = reach * dot(at(first, i * m), vector, m), 0.0
    for k in range(len(NODES)):
        if not frame_on_line(space, axes, origin, gap, reach * NODES[k], vector, frame):
            length = math.inf
            continue
        for i in range(m):
            copy(at(first, i * m), vector, m)
            solve_upper(frames, vector, m)
            multiply_upper(frame, vector, m)
            scales[i] += WEIGHTS[k] * norm(vector, m)
        copy(gap, vector, m)
        multiply_upper(frame, vector, m)
        length += WEIGHTS[k] * reach * norm(vector, m)
    for i in range(m):
        parts[i] *= scales[i]
    shortening = min(length / norm(parts, m), 1.0)
    for j in range(2 * m):
        x[j] = 0.0
    for i in range(m):
        part, size = shortening * parts[i], norm(at(second, i * m), m)
        for j in range(m):
            x[j] += part * first[i * m + j]
            x[m + j] -= part * second[i * m + j] / size
    return length


@compiled
def _common_basis(frames: Any, first: Any, second: Any, m: int) -> None:
    """By Jacobi's rotations: orthonormal rows in the first frame, and their images in the second."""
    for i in range(m):
        for j in range(m):
            first[i * m + j] = second[i * m + j] = i == j
        solve_upper(frames, at(second, i * m), m)
        multiply_upper(at(frames, m * m), at(second, i * m), m)
    for _ in range(12):
        settled = True
        for i in range(m):
            for j in range(i):
                u, v = at(second, i * m), at(second, j * m)
                uu, uv, vv = dot(u, u, m), dot(u, v, m), dot(v, v, m)
                if uv * uv > 1e-8 * uu * vv:
                    settled, ratio = False, (vv - uu) / (2 * uv)
                    tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(1 + ratio * ratio))
                    _rotate(u, v, tangent, m)
                    _rotate(at(first, i * m), at(first, j * m), tangent, m)
        if settled:
            return


@compiled
def _rotate(u: Any, v: Any, tangent: float, m: int) -> None:
    cosine = 1 / math.sqrt(1 + tangent * tangent)
    for k in range(m):
        u[k], v[k] = cosine * (u[k] - tangent * v[k]), cosine * (v[k] + tangent * u[k])
