"""A manifold as compiled code sees it."""

import math
from typing import Any, NamedTuple

import numpy as np

from symham.geometry.riemannian.stretching import unstretched
from symham.runtime.addresses import call
from symham.runtime.jit import compiled, entry
from symham.runtime.pointers import at
from symham.runtime.small import copy, factor


class Space(NamedTuple):
    """The dimension, the length of a geodesic's state, and the addresses of three functions."""

    m: int
    width: int
    metric: int
    field: int
    advance: int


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
def frame_on_line(space: Space, axes: Any, origin: Any, gap: Any, share: float, point: Any, out: Any) -> bool:
    """The Cholesky factor of the stretched metric at ``origin + share * gap``. False if there is none."""
    for i in range(space.m):
        point[i] = origin[i] + share * gap[i]
    stretched_metric(space, axes, point, out)
    return factor(out, space.m)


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
