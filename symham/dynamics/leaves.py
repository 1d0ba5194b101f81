"""The leaves that a field cannot leave, and Newton's method for its zeros within them."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from scipy.linalg import matrix_balance

from symham.algebra.calculus import gradients
from symham.algebra.matrices import Entries, from_rows
from symham.codegen.routines import compile_routine
from symham.derivation.conservation import kept_casimirs
from symham.dynamics.evaluation import nan_where_refused
from symham.dynamics.field import Field
from symham.dynamics.inputs import Inputs
from symham.runtime.functionals import Array

_MOST_STEPS = 250
_SHORTEST_STEP = 1e-7
_SINGULAR, _SETTLED, _NOTICEABLE = 1e-13, 1e-15, 1e-6
_SUBSTEPS = (2, 4, 6, 8, 10, 12, 14)
_DRIFT = 1e-12
_CRAWLING, _CRAWLED_AWAY = 0.92, 3


class Zero(NamedTuple):
    """A state at which the field vanishes.

    Attributes:
        units: For each coordinate, a unit in which the field's derivative is balanced.
        size: The size of the states around it, in those units.
        error: The step that Newton's method would still take.
    """

    state: Array
    units: Array
    size: float
    error: Array


class Leaves:
    """Symplectic leaves or, under friction or forces, the level sets of the Casimirs that are kept."""

    def __init__(self, dynamics: Field, inputs: Inputs) -> None:
        self.dynamics, self._inputs, self._d = dynamics, inputs, dynamics.system.dimension
        self.are_symplectic = dynamics.system.conservative and not dynamics.forces

    def field(self, states: Array) -> Array:
        return nan_where_refused(partial(self.dynamics.vector_field, inputs=self._inputs), states, (self._d,))

    def jacobian(self, states: Array) -> Array:
        return nan_where_refused(
            partial(self.dynamics.jacobian, inputs=self._inputs), states, (self._d, self._d)
        )

    def directions(self, states: Array) -> Array:
        """(n, d, d) matrices whose columns span the leaves' tangents."""
        matrices = self._matrices(states)
        if self.are_symplectic:
            return matrices
        finite = np.nan_to_num(matrices, posinf=0, neginf=0)
        return np.eye(self._d) - np.linalg.pinv(finite) @ matrices

    def tangents(self, states: Array, units: Array) -> tuple[Array, Array]:
        """Orthonormal tangents in those units, then zeros, and the mixture of directions for each."""
        left, singular, right = np.linalg.svd(self._scaled(states, units))
        kept = singular > 10 * _SINGULAR * singular[:, :1]
        mixtures = right.mT * np.divide(1, singular, out=np.zeros_like(singular), where=kept)[:, None]
        return left * kept[:, None], mixtures / (units[:, :, None] if self.are_symplectic else 1)

    def moved(self, states: Array, mixtures: Array, tolerances: Array) -> Array:
        """Where a fixed mixture of the directions leads in unit time. NaN if that is too far to follow."""

        def velocity(z: Array) -> Array:
            return np.einsum("nij,nj->ni", self.directions(z), mixtures)

        first, row = velocity(states), list[Array]()
        for k, count in enumerate(_SUBSTEPS):  # Gragg's midpoint rule, extrapolated.
            before, now = np.zeros_like(states), first / count
            for _ in range(count - 1):
                before, now = now, before + 2 / count * velocity(states + now)
            last, row = row, [now]
            for j, older in enumerate(last):
                row.append(row[j] + (row[j] - older) / ((count / _SUBSTEPS[k - j - 1]) ** 2 - 1))
            if k and (close := (np.abs(row[-1] - row[-2]) <= tolerances).all(axis=1)).all():
                break
        return np.where(np.expand_dims(close, 1), states + row[-1], np.nan)

    def zeros(self, starts: Array) -> list[Zero]:
        """The zeros that are reached, by steps that each lower the field by about what they promise."""
        z, velocities, jacobians = starts.copy(), self.field(starts), self.jacobian(starts)
        units = np.array(
            [matrix_balance(np.nan_to_num(j), permute=False, separate=True)[1][0] for j in jacobians]
        )
        samples = self.dynamics.sampled_states
        least = np.abs(
            (starts if samples is None else np.maximum(np.abs(starts), np.ptp(samples[:, : self._d], axis=0)))
            / units
        ).max(axis=1)
        sizes = np.where(least > 0, least, 1 / units.max(axis=1))
        fractions, last, crawled = np.ones(len(z)), np.full(len(z), np.inf), np.zeros(len(z), int)
        active, steps = np.flatnonzero(np.isfinite(jacobians).all(axis=(1, 2))), np.full(z.shape, np.inf)
        with np.errstate(all="ignore"):
            for _ in range(_MOST_STEPS):
                if not len(k := active):
                    break
                steps[k], mixtures = self._newton_steps(z[k], velocities[k], jacobians[k], units[k])
                lengths = np.abs(steps[k] / units[k]).max(axis=1)
                trials = self.moved(z[k], fractions[k, None] * mixtures, _DRIFT * sizes[k, None] * units[k])
                speeds, slopes = self.field(trials), self.jacobian(trials)
                new, old = (np.linalg.norm(v / units[k], axis=1) for v in (speeds, velocities[k]))
                better = (new < (1 - fractions[k] / 2) * old) & np.isfinite(slopes).all(axis=(1, 2))
                z[k[better]], velocities[k[better]], jacobians[k[better]] = (
                    trials[better],
                    speeds[better],
                    slopes[better],
                )
                sizes[k] = np.maximum(sizes[k], np.abs(z[k] / units[k]).max(axis=1))
                # Steps that never shrink follow a field that only fades, as it does far from a well.
                noticed = better & (lengths > _NOTICEABLE * sizes[k])
                crawled[k] = np.where(noticed, (crawled[k] + 1) * (lengths > _CRAWLING * last[k]), crawled[k])
                last[k] = np.where(noticed, lengths, last[k])
                fractions[k] = np.where(better, np.minimum(2 * fractions[k], 1), fractions[k] / 2)
                is_noise = ~better & (lengths < _NOTICEABLE**2 * sizes[k])
                active = k[(lengths > _SETTLED * sizes[k]) & (fractions[k] > _SHORTEST_STEP) & ~is_noise]
            slopes = np.abs(jacobians * units[:, None] / units[:, :, None]).max(axis=(1, 2))
            tolerance = max(1e-10, 10 * self.dynamics.rounding_floor)
            reached = np.abs(velocities / units).max(axis=1) <= tolerance * slopes * sizes
            reached &= (crawled < _CRAWLED_AWAY) & self._stay_inside(starts, z, steps, units)
        return [Zero(z[k], units[k], sizes[k], steps[k]) for k in np.flatnonzero(reached)]

    def _stay_inside(self, starts: Array, z: Array, steps: Array, units: Array) -> Any:
        """At the edge of a leaf or a chart, which steps only approach, the bracket vanishes or has a pole."""
        first, last, further = (
            np.linalg.svd(self._scaled(x, units), compute_uv=False) for x in (starts, z, z + steps / 2)
        )
        kept = first > 10 * _SINGULAR * first[:, :1]
        is_steady = (np.abs(further - last) < 0.1 * last) & (last > _SINGULAR * last[:, :1])
        return (is_steady | ~kept).all(axis=1)

    def _scaled(self, states: Array, units: Array) -> Array:
        scaled = self.directions(states) / units[:, :, None] / (units[:, None] if self.are_symplectic else 1)
        return np.nan_to_num(scaled, posinf=0, neginf=0)

    def _newton_steps(
        self, z: Array, velocities: Array, jacobians: Array, units: Array
    ) -> tuple[Array, Array]:
        tangents, mixtures = self.tangents(z, units)
        matrices = tangents.mT @ (jacobians * units[:, None] / units[:, :, None]) @ tangents
        weights = -np.linalg.pinv(matrices, _SINGULAR) @ tangents.mT @ (velocities / units)[:, :, None]
        return (tangents @ weights)[:, :, 0] * units, (mixtures @ weights)[:, :, 0]

    @cached_property
    def _matrices(self) -> Callable[[Array], Array]:
        """The bracket at each state, or else the differentials of the Casimirs that are kept."""
        dynamics, system = self.dynamics, self.dynamics.system
        entries: Entries = system.entries
        if not self.are_symplectic:
            entries = from_rows(gradients(kept_casimirs(system, dynamics.forces), system.coordinates))
        rows, columns = np.array([*entries], int).reshape(-1, 2).T
        if not sp.Tuple(*entries.values()).has(*system.coordinates):
            fixed = np.zeros((self._d, self._d))
            fixed[rows, columns] = [float(entry.xreplace(dynamics.parameters)) for entry in entries.values()]
            return lambda states: np.broadcast_to(fixed, (len(states), *fixed.shape))
        routine = compile_routine(dynamics.form.routine("values", "A matrix's entries.", [*entries.values()]))

        def matrices(states: Array) -> Array:
            result = np.zeros((len(states), self._d, self._d))
            result[:, rows, columns] = routine(
                np.pad(states, ((0, 0), (0, len(dynamics.form.inputs)))), dynamics.theta
            )
            return result

        return matrices
