"""What only an exported solver needs: the formula c = (G + ridge N I)^-1 zdot, in plain NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from symham.codegen.dynamics import packed
from symham.errors import InputError, LimitError
from symham.runtime.evaluation import evaluated
from symham.runtime.functionals import Array, Functionals, Indices
from symham.runtime.states import checked_states, singular_state

MOST_UNKNOWNS = 12_000

Loop = Callable[..., Any]
Numbers = Sequence[tuple[str, float | None]]


@dataclass(frozen=True)
class DenseSolver:
    """The generated loops of a system and a kernel, with the names of what they take.

    Attributes:
        parts: For each part of the kernel: its pair loop, its (sites, m) features, and its settings.
        geometry: Writes a state's features, and then the `entries` of its frame and of its metric.
    """

    coordinates: Sequence[str]
    parameters: Numbers
    settings: Numbers
    parts: Sequence[tuple[Loop, Indices, list[int]]]
    geometry: Loop
    entries: Sequence[tuple[list[int], list[int]]]
    energy_rows: Loop
    field_rows: Loop

    def fit(self, z: Any, zdot: Any, ridge: float, settings: Any = None, parameters: Any = None) -> "Fitted":
        """Minimise the mean of |X_h(z) - zdot|^2 in the metric, plus ridge |h|^2, over (n, d) samples.

        `settings` has a number for each of `SETTINGS`, or is one number for all that are None there.
        So has `parameters`, for `PARAMETERS`.
        """
        z, zdot = (
            checked_states(z, self.coordinates, "z")[0],
            checked_states(zdot, self.coordinates, "zdot", "_dot")[0],
        )
        if z.shape != zdot.shape or not ridge > 0:
            raise InputError("A fit needs a velocity for each state, and a positive ridge.")
        settings, theta = _values(self.settings, settings), _values(self.parameters, parameters)
        matrix, (features, frames, metric) = self.gram(z, settings, theta), self._at(z, theta)
        matrix.flat[:: z.size + 1] += ridge * len(z)
        coefficients = np.linalg.solve(matrix, zdot.ravel()).reshape(len(z), 1, -1)
        weights = coefficients @ metric @ frames
        centres = [
            Functionals.joined([Functionals(features[:, site], weights[:, :, site]) for site in sites])
            for _, sites, _ in self.parts
        ]
        return Fitted(self, packed(theta, [settings[own] for *_, own in self.parts], centres))

    def gram(self, z: Any, settings: Any = None, parameters: Any = None) -> Array:
        """The (d n, d n) Gram matrix of (n, d) states, sample by sample."""
        z, settings = checked_states(z, self.coordinates, "z")[0], _values(self.settings, settings)
        if not 0 < z.size <= MOST_UNKNOWNS:
            raise LimitError(
                f"This solver takes 1 to {MOST_UNKNOWNS:,} unknowns, not {z.size:,}. Use symham.fit."
            )
        features, frames, metric = self._at(z, _values(self.parameters, parameters))
        total, block = np.zeros((z.size, z.size)), np.empty((z.size, z.size))
        for loop, sites, own in self.parts:
            left, right = (
                [Functionals(features[:, site], directions[:, :, site]) for site in sites]
                for directions in (frames, metric @ frames)
            )
            for rows, columns in product(left, right):
                loop(rows.points, rows.directions, 0, columns.tiles, settings[own], block)
                total += block
        return total

    def _at(self, z: Array, theta: Array) -> tuple[Array, Array, Array]:
        """The features, the frames that turn a gradient in them into a field, and the metric."""
        (count, d), width = z.shape, sum(sites.size for _, sites, _ in self.parts)
        *ends, length = np.cumsum([width, *(len(rows) for rows, _ in self.entries)])
        values = np.empty((count, length))
        self.geometry(z.ravel(), d, theta, 0, values, 0, count)
        for row in np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist():
            raise singular_state(z, row)
        frames, metric = np.zeros((count, d, width)), np.zeros((count, d, d))
        features, frames[:, *self.entries[0]], metric[:, *self.entries[1]] = np.split(values, ends, axis=1)
        return features, frames, metric


@dataclass(frozen=True)
class Fitted:
    """A learned Hamiltonian. `data` holds all its numbers."""

    solver: DenseSolver
    data: Array

    def hamiltonian(self, z: Any) -> Any:
        """h at a state (d,), or at each of (n, d) states."""
        return self._rows(self.solver.energy_rows, z, ())

    def vector_field(self, z: Any) -> Array:
        """The velocity at a state (d,), or at each of (n, d) states."""
        return self._rows(self.solver.field_rows, z, (len(self.solver.coordinates),))

    def _rows(self, loop: Loop, z: Any, shape: tuple[int, ...]) -> Any:
        states, single = checked_states(z, self.solver.coordinates, "z")
        out = evaluated(loop, states, (self.data,), shape, len(self.data) / 4)
        return out[0] if single else out


def _values(declared: Numbers, given: Any) -> Array:
    if np.ndim(given) == 0:
        given = [given if value is None else value for _, value in declared]
    if len(given) != len(declared) or any(value is None for value in given):
        raise InputError(f"A number is needed for each of {[name for name, _ in declared]}.")
    return np.array(given, np.float64)
