"""Dry friction: each sign(s) in a force, replaced at each node by a straight line in s.

At a crossing the line spreads the jump over one element. Where the motion sticks, it
is so steep that s stays at zero, and the force takes whatever value that needs. Its slope remembers the last
force, as in primal-dual Newton methods, without which the steps would hop across the sticking for ever.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy
import sympy as sp

from symham.dynamics.evaluation import values_of
from symham.dynamics.field import Field
from symham.runtime.functionals import Array
from symham.trajectories.mesh import Mesh

_CREEP, _STUCK = 1e-4, 1e-8  # Of the size of s.
_WIDEST_RATIO = 30.0  # Between its rates near a crossing.


@dataclass(frozen=True)
class Switches:
    """The arguments of the signs. Each line's level and slope are two more inputs, before all others."""

    arguments: tuple[sp.Expr, ...]

    @classmethod
    def of(cls, dynamics: Field) -> "Switches":
        signs = sp.Tuple(*(c for force in dynamics.forces for c in force)).atoms(sp.sign)
        moving = (sign.args[0] for sign in signs if sign.has(*dynamics.system.coordinates))
        return cls(tuple(sorted((s for s in moving if not s.has(sp.sign)), key=sp.default_sort_key)))

    @property
    def width(self) -> int:
        return 2 * len(self.arguments)

    def straightened(self, dynamics: Field) -> Field:
        symbols = tuple(sp.Dummy(f"line {k}", dummy_index=1 + k, real=True) for k in range(self.width))
        lines = zip(self.arguments, symbols[::2], symbols[1::2], strict=True)
        rule = {sp.sign(s): level + slope * s for s, level, slope in lines}
        forces = tuple(tuple(component.xreplace(rule) for component in force) for force in dynamics.forces)
        return replace(dynamics, forces=forces, inputs=symbols + dynamics.inputs)

    def lines(self, dynamics: Field, points: Array, fresh: bool, blur: float) -> Array:
        """The (n, s, 2 k) levels and slopes at (n, s) points, which hold the last ones unless ``fresh``.

        While the path is in doubt by a ``blur``, in spreads, the lines are no steeper than that. Otherwise a
        path that just misses the sticking would never find it.
        """
        s = self._values(dynamics, points)
        old = points[..., dynamics.system.dimension :][..., : self.width]
        floor = max(_CREEP, blur) * np.sqrt(np.mean(s**2, axis=(0, 1))) + np.finfo(float).tiny
        widths = np.maximum(np.ptp(s, axis=1, keepdims=True) / 2, floor)
        values = s / np.maximum(np.abs(s), widths)
        last = values if fresh else (old[..., ::2] + old[..., 1::2] * s).clip(-1, 1)
        slopes = np.where(np.abs(s) > widths, 1 - last * values, 1) / np.maximum(np.abs(s), widths)
        return np.stack([values - slopes * s, slopes], axis=3).reshape(old.shape)

    def exact_lines(self, dynamics: Field, points: Array, mesh: Mesh) -> Array:
        """Likewise from the (n, 1 + s) points of a true simulation, with slopes that give its sensitivities.

        A crossing multiplies a change of s by the ratio of its rates after and before. Over an element, a
        constant slope does the same if it is 2 / (length x the logarithmic mean of those rates).
        """
        s = self._values(dynamics, points)
        least = _STUCK * np.abs(s).max(axis=(0, 1)) + np.finfo(float).tiny ** 0.5
        signs, stages = np.sign(s) * (np.abs(s) > least), s.shape[1] - 1
        element, node, switch = np.nonzero(signs[:, :-1] * signs[:, 1:] < 0)
        rates = np.abs(np.diff(s, axis=1) / np.diff(mesh.times)[..., None]).reshape(-1, s.shape[2])
        before, across, after = (
            rates[(element * stages + node + k).clip(0, len(rates) - 1), switch] for k in (-1, 0, 1)
        )
        before, after = np.clip([before, after], across / _WIDEST_RATIO, across * _WIDEST_RATIO)
        means, slopes = before * scipy.special.exprel(np.log(after / before)), (signs[:, 1:] == 0) / least
        np.add.at(slopes.swapaxes(1, 2), (element, switch), 2 / (mesh.lengths[element] * means)[:, None])
        return np.stack([signs[:, 1:] - slopes * s[:, 1:], slopes], axis=3).reshape(len(s), stages, -1)

    def _values(self, dynamics: Field, points: Array) -> Array:
        values = values_of(self.arguments, dynamics, points.reshape(-1, points.shape[2]))
        return values.reshape(*points.shape[:2], -1)
