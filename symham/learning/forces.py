"""The factors of a model's forces."""

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.dynamics.field import Field
from symham.dynamics.inputs import Inputs
from symham.learning.frames import Frames, drift
from symham.runtime.functionals import Array, Functionals


def force_values(model: Field, z: ArrayLike, inputs: Inputs = None) -> Array:
    """(k,) or (n, k): each force's coefficient, or for an unknown force its function's value."""
    levered = sp.Tuple(*(f for part in model.layout.parts if part.levers for f in part.sites[0]))
    points = model.points(z, inputs, lambda: levered.free_symbols)
    values = model.force_coefficients + _learned(model, Frames(model, np.atleast_2d(points)))
    return values.reshape(*points.shape[:-1], len(model.forces))


def outside_kernel(model: Field, points: Array) -> Array:
    """(n, d): the field of the known part and of the forces: all but that of the kernel part of h."""
    field = drift(model, points) @ np.append(1, model.force_coefficients)
    if model.layout.unknown_forces:
        values = _learned(model, frames := Frames(model, points))
        for k, part in enumerate(frames.parts):
            for lever in part.levers:
                field += frames.dense(k)[:, :, lever.feature] * values[:, lever.force, None]
    return field


def _learned(model: Field, frames: Frames) -> Array:
    values = np.zeros((len(frames.states), len(model.forces)))
    for k, part in enumerate(frames.parts):
        for lever in part.levers:
            directions = np.tile(np.eye(part.formula.width)[lever.feature], (len(values), 1, 1))
            slopes = Functionals(frames.points(k), directions)
            values[:, lever.force] = model.loops[k].applied(slopes, model.expansions[k])
    return values
