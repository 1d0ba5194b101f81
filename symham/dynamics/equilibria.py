"""Equilibria, and whether they are stable on their leaves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike, NDArray

from symham.algebra.display import Listing
from symham.algebra.expressions import time
from symham.dynamics.definite import definite_combination
from symham.dynamics.evaluation import nan_where_refused
from symham.dynamics.field import Field
from symham.dynamics.inputs import Inputs
from symham.dynamics.integrals import Integrals
from symham.dynamics.leaves import Leaves, Zero
from symham.dynamics.states import as_states
from symham.errors import InputError, LimitError
from symham.runtime.functionals import Array

Stability = Literal["stable", "unstable", "undecided"]
Deviation = Callable[[Array], Array]

MAX_DIMENSION = 256
_ENTRIES_AT_ONCE = 2**22
_SAME = 1e-6
_ROUND_OFF = 1e-12
# The largest of the draws then lies about three and a half standard deviations out.
_DRAWS, _SPREAD = 64, 1.5
_REACHES = 0.2 * 0.5 ** np.arange(6)
_NEARLY_LINEAR = 0.4


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """A state at which the field vanishes.

    Attributes:
        state: The (d,) state.
        eigenvalues: Those of the field's derivative within the leaf, largest real part first.
        stability: ``"unstable"`` if one has a positive real part. ``"stable"`` if the energy plus some first
            integrals has a definite second variation on the leaf, or if every eigenvalue is damped.
            Otherwise ``"undecided"``, and also where a model's error bars could overturn the verdict.
    """

    state: Array
    eigenvalues: NDArray[np.complex128]
    stability: Stability

    def __post_init__(self) -> None:
        self.state.flags.writeable = self.eigenvalues.flags.writeable = False

    def __repr__(self) -> str:
        state, eigenvalues = _rounded(self.state), _rounded(self.eigenvalues)
        return f"Equilibrium({self.stability} at {state}, eigenvalues {eigenvalues})"

    def _latex(self, printer: Any) -> str:
        state, eigenvalues = (printer._print(sp.Tuple(*_rounded(x))) for x in (self.state, self.eigenvalues))
        return rf"\text{{{self.stability} at }} {state},\ \lambda = {eigenvalues}"

    def _repr_latex_(self) -> str:
        return f"${sp.latex(self)}$"


def equilibria(
    dynamics: Field, near: ArrayLike, inputs: Inputs = None, deviation: Deviation | None = None
) -> list[Equilibrium]:
    """The distinct equilibria that are found from the states ``near``, each on the leaf of its start.

    Args:
        dynamics: A model, or what `exact` returns.
        near: A start (d,), or starts (n, d). One from which no equilibrium is reached adds none.
        inputs: A fixed number for each input.
        deviation: The standard deviation of the field at each state, if it was learned.
    """
    starts, d = as_states(near, dynamics.system.chart, "near")[0], dynamics.system.dimension
    if time in dynamics.form.inputs:
        raise InputError(
            "A field that depends on time has no equilibria. Make the signal an input, and fix it."
        )
    if d > MAX_DIMENSION:
        raise LimitError(f"Equilibria are found in up to {MAX_DIMENSION} dimensions, but the system has {d}.")
    if inputs is not None and any(np.ndim(value) for value in getattr(inputs, "values", tuple)()):
        raise InputError("At an equilibrium, each input must be one number.")
    dynamics.vector_field(starts, inputs)  # A start outside the chart is refused by its row.
    leaves, found, states = Leaves(dynamics, inputs), list[Zero](), np.empty_like(starts)
    for first in range(0, len(starts), step := _ENTRIES_AT_ONCE // d**2):
        for zero in leaves.zeros(starts[first : first + step]):
            if not _is_among(zero, states[: len(found)], dynamics):
                states[len(found)] = zero.state
                found.append(zero)
    integrals = Integrals(dynamics, inputs)
    return Listing(_Linearisation(leaves, zero, deviation).judged(integrals) for zero in found)


def _is_among(zero: Zero, others: Array, dynamics: Field) -> bool:
    chart, gaps = dynamics.system.chart, others - zero.state
    for symbol, period in chart.periodic.items():
        turns = gaps[:, chart.coordinates.index(symbol)] / float(period)
        gaps[:, chart.coordinates.index(symbol)] = (turns - np.round(turns)) * float(period)
    reach = max(_SAME, 100 * dynamics.rounding_floor) * zero.size * zero.units
    return bool((np.abs(gaps) <= reach).all(axis=1).any())


class _Linearisation:
    """The field's derivative within the leaf, and others that it might well be."""

    def __init__(self, leaves: Leaves, zero: Zero, deviation: Deviation | None) -> None:
        self._leaves, self._zero, self._deviation = leaves, zero, deviation
        (tangents,), _ = leaves.tangents(zero.state[None], zero.units[None])
        tangents = tangents[:, tangents.any(axis=0)]
        self._along, self._onto = tangents * zero.units[:, None], tangents.T / zero.units
        self._matrix = self._restricted(zero.state[None])[0]

    def judged(self, integrals: Integrals) -> Equilibrium:
        eigenvalues = np.linalg.eigvals(self._matrix).astype(complex)
        order = np.lexsort(
            [-eigenvalues.imag, -np.round(eigenvalues.real / (np.abs(eigenvalues).max(initial=0) or 1), 9)]
        )
        return Equilibrium(
            self._zero.state.copy(), eigenvalues[order], self._stability(eigenvalues, integrals)
        )

    def _stability(self, eigenvalues: NDArray[np.complex128], integrals: Integrals) -> Stability:
        dynamics, state = self._leaves.dynamics, self._zero.state
        has_no_error_bars = dynamics.kernel and (dynamics.sampled_states is None or not self._deviation)
        if not len(eigenvalues) or has_no_error_bars or not np.isfinite(self._others).all():
            return "undecided"
        growth, growths = eigenvalues.real.max(), np.linalg.eigvals(self._others).real.max(axis=1)
        if (np.abs(growths - growth) < abs(growth)).all():
            return "unstable" if growth > 0 else "stable"
        # Next to a leaf of lower rank lie larger ones, of which it says nothing.
        if not self._leaves.are_symplectic or len(eigenvalues) < integrals.rank:
            return "undecided"
        # On a leaf, the derivative of a function's field is the bracket times its second variation.
        form = np.linalg.inv(self._onto @ self._leaves.directions(state[None])[0] @ self._onto.T)
        energy, energies = _symmetric(form @ self._matrix), _symmetric(form @ self._others)
        for addition in self._additions(energy, form, integrals):
            spectra = np.linalg.eigvalsh(energies + addition)
            if (spectra > 0).all() or (spectra < 0).all():
                return "stable"
        return "undecided"

    def _additions(self, energy: Array, form: Array, integrals: Integrals) -> Iterator[Array]:
        """Second variations of integrals that are critical here: none, and then the best for the energy's."""
        yield np.zeros_like(energy)
        fields, derivatives = integrals.fields_at(self._zero.state)
        if len(fields):
            variations = _symmetric(form @ self._onto @ derivatives @ self._along)
            slopes = fields @ self._onto.T @ form.T
            sizes = np.linalg.norm(variations, axis=(1, 2)) * self._zero.size + np.linalg.norm(slopes, axis=1)
            variations, slopes = (
                (variations.T / np.where(sizes, sizes, 1)).T,
                (slopes.T / np.where(sizes, sizes, 1)).T,
            )
            mixtures, singular, _ = np.linalg.svd(slopes)
            moving = np.count_nonzero(singular > max(1e-8, 100 * self._leaves.dynamics.rounding_floor))
            # The square of any integral's change is critical too.
            squares = [slopes.T @ slopes] if moving else []
            critical = [*np.tensordot(mixtures.T[moving:], variations, 1), *squares]
            yield from definite_combination(
                energy,
                [
                    x
                    for x in critical
                    if np.abs(x).max() > _ROUND_OFF * np.abs(variations).max() or not variations.any()
                ],
            )

    @cached_property
    def _others(self) -> Array:
        """Matrices that differ by round-off, by the error in the state, and by a model's error bars."""
        zero, generator, (d, rank) = self._zero, np.random.default_rng(0), self._along.shape
        errors = self._field_errors()
        pushes = self._onto @ (errors[0] * generator.normal(0, _SPREAD, (_DRAWS, d))).T
        shifts = (self._along @ np.linalg.pinv(self._matrix) @ pushes).T
        shifts += 20 * zero.error * generator.uniform(-1, 1, (_DRAWS, 1))
        shifts += 1e-2 * _ROUND_OFF * zero.size * generator.normal(size=(_DRAWS, rank)) @ self._along.T
        floor = max(_ROUND_OFF, 10 * self._leaves.dynamics.rounding_floor) * np.abs(self._matrix).max()
        noise = floor * generator.normal(size=(_DRAWS, rank, rank))
        noise += self._onto @ (errors[1:].T * generator.normal(0, _SPREAD, (_DRAWS, d, rank)))
        return self._restricted(zero.state + shifts) + noise

    def _field_errors(self) -> Array:
        """The standard deviation of the field, and then that of its derivative along each tangent.

        A slope is as uncertain as the field, over the distance for which the model takes it to hold.
        """
        state, samples, (d, rank) = self._zero.state, self._leaves.dynamics.sampled_states, self._along.shape
        if self._deviation is None or samples is None:
            return np.zeros((1 + rank, d))
        spans = np.ptp(samples[:, :d], axis=0)
        extents = np.where(spans, spans, self._zero.size * self._zero.units)
        lengths = _REACHES[:, None] / np.abs(self._along.T / extents).max(axis=1)
        offsets = np.multiply.outer([1, -1], lengths[:, :, None] * self._along.T)
        changes = self._leaves.field((state + offsets).reshape(-1, d)).reshape(offsets.shape) @ self._onto.T
        linear = offsets @ self._onto.T @ self._matrix.T
        holds = (
            np.linalg.norm(changes - linear, axis=3) <= _NEARLY_LINEAR * np.linalg.norm(linear, axis=3)
        ).all(axis=0)
        chosen = np.where(holds.any(axis=0), holds.argmax(axis=0), -1), np.arange(rank)
        ends = np.vstack([state, *(state + offsets[:, *chosen])])
        spreads = nan_where_refused(self._deviation, ends, (d,))
        return np.vstack(
            [spreads[0], spreads[1:].reshape(2, rank, d).mean(axis=0) / lengths[chosen][:, None]]
        )

    def _restricted(self, states: Array) -> Array:
        return self._onto @ self._leaves.jacobian(states) @ self._along


def _symmetric(matrices: Array) -> Array:
    return (matrices + matrices.mT) / 2


def _rounded(values: NDArray[np.inexact]) -> list[complex]:
    """To six digits of the largest."""
    digits = 5 - int(np.floor(np.log10(np.abs(values).max(initial=0) or 1)))
    return (np.round(values, digits) + 0).tolist()
