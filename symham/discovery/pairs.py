"""Fits a bracket and a Hamiltonian together: P dH is bilinear, and the Jacobi identity quadratic."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array

from symham.discovery.ansatz import Ansatz
from symham.discovery.field import FreeField, by_chance, null_space
from symham.discovery.library import span
from symham.formulas.subsets import triangle_of
from symham.runtime.functionals import Array

_WEIGHTS = (1.0, 100.0)  # Of the Jacobi identity against the data, one after the other.
_MOST_STEPS = 40
_SPARSE = 0.02
_DRAWS, _SPARES, _RANK_POINTS = 3, 3, 12
_FREE = 0.3  # A standard error, of coefficients near one, from which the data count as silent.


def starting_brackets(free: FreeField, ansatz: Ansatz, count: int) -> tuple[list[Array], list[Array]]:
    """Some that the flow preserves, as it must its own, which is a linear condition. Then some spares."""
    library, random = free.library, np.random.default_rng(0)
    needed = library.count(free.degree + ansatz.degree - 1) + free.basis.shape[1] * free.reciprocals
    states = library.probes(int(1.5 * needed) + 10, 1.5)
    points, (fields, jacobians) = (states - library.origin) / library.scales, free.at(states)
    size, triangles = len(ansatz.unknowns), []
    covariance = np.zeros((size, size))
    for own, rates in ansatz.lie_derivatives(points, fields[: 1 + _DRAWS], jacobians[: 1 + _DRAWS]):
        rates[1:] /= _DRAWS**0.5
        rates /= np.linalg.norm(rates[1:], axis=(0, 2))[:, None] + 1e-300
        errors, triangle = rates[1:].reshape(-1, len(own)), triangle_of(rates[0])
        covariance[np.ix_(own, own)] += errors.T @ errors
        triangles.append(np.zeros((len(triangle), size)))
        triangles[-1][:, own] = triangle
    ratios, vectors = null_space(np.vstack(triangles), covariance)
    if ratios[0] > 3 * free.chance:
        return [], []
    preserved = span(vectors[:, (is_kept := ratios <= max(free.chance, ratios[0]))])
    # Under much noise the truth may hold some of those that are nearly preserved.
    nearly = vectors[:, ~is_kept & (ratios < 5 * free.chance)]
    mixed = np.hstack([preserved, nearly / np.linalg.norm(nearly, axis=0) / (1 + nearly.shape[1]) ** 0.5 / 2])
    starts = [
        preserved @ random.normal(size=preserved.shape[1]) for _ in range(count if is_kept[1:].any() else 1)
    ]
    return starts, [mixed @ random.normal(size=mixed.shape[1]) for _ in range(_SPARES * bool(nearly.size))]


class Bilinear:
    """The data's misfit, for the brackets of an ansatz and the Hamiltonians up to a degree.

    The data are scaled to unit size, so that coefficients are near one and `noise` is a share of that.
    """

    def __init__(self, free: FreeField, ansatz: Ansatz, degree: int) -> None:
        library, states, d = free.library, free.rows.states, ansatz.dimension
        self.library, self.ansatz, self.terms = library, ansatz, library.scalars(degree, states)
        factors = ansatz.values((states - library.origin) / library.scales)
        self.factors = factors[:: len(factors) // _RANK_POINTS + 1]
        used = np.abs(ansatz.tensor(np.ones(len(ansatz.unknowns)))).any(axis=0)
        basis = _products_span(factors, self.terms.slopes, used)
        reduced = free.rows.reduced(basis)
        size = float(np.linalg.norm(reduced.target))
        self.speed, self.noise = (
            size / np.linalg.norm(reduced.root) * (len(reduced.root) / len(states)) ** 0.5,
            1 / size,
        )
        self.root, self.target = reduced.root * self.speed / size, reduced.target / size
        # That of velocities mixes only components.
        if np.count_nonzero(self.root) < _SPARSE * self.root.size:
            self.root = csr_array(self.root)
        self._products = np.zeros((*used.shape, basis.shape[1], len(self.terms.sizes)))
        for j, k in np.argwhere(used):
            self._products[j, k] = (basis.T * factors[:, k]) @ self.terms.slopes[:, j]
        # A structure explains the data if it does as well as the free field, but for the latter's freedom.
        allowed = free.leftover + by_chance(d * free.basis.shape[1], free.freedom) - reduced.leftover
        self.allowed = allowed / size**2

    def design(self, bracket: Array) -> Array:
        """The rows' derivative in the Hamiltonian's coefficients."""
        fields = np.tensordot(self.ansatz.tensor(bracket), self._products, 2)
        return self.root @ fields.reshape(-1, fields.shape[2])

    def bracket_design(self, hamiltonian: Array) -> Array:
        (i, j, k), products = self.ansatz.indices, self._products @ hamiltonian
        fields = np.zeros((len(i), self.ansatz.dimension, products.shape[2]))
        fields[np.arange(len(i)), i], fields[np.arange(len(i)), j] = products[j, k], -products[i, k]
        return self.root @ fields.reshape(len(i), -1).T

    def start(self, bracket: Array) -> "Pair":
        """With the best Hamiltonian for it, and both of about unit size."""
        bracket = bracket / np.abs(bracket).max()
        hamiltonian = np.linalg.lstsq(self.design(bracket), self.target, rcond=max(self.noise * 30, 1e-7))[0]
        values = np.append(bracket, hamiltonian)
        return Pair(self, values, np.ones(len(values), bool))


def _products_span(factors: Array, slopes: Array, used: Any) -> Array:
    """That of the components of all fields, from ever more random ones."""
    random, basis, count = np.random.default_rng(0), factors[:, :0], 0
    while basis.shape[1] == count:
        more = count + 64
        columns = sum(
            (factors[:, own] @ random.normal(size=(own.sum(), more)))
            * (slope @ random.normal(size=(slope.shape[1], more)))
            for own, slope in zip(used, slopes.swapaxes(0, 1), strict=True)
        )
        basis, count = span(np.column_stack([basis, columns])), count + more
    return basis


@dataclass(frozen=True, eq=False)
class Pair:
    """A bracket and a Hamiltonian.

    Attributes:
        problem: The data.
        values: The bracket's coefficients, and then the Hamiltonian's.
        free: Which of them may move.
        basis: If given, the bracket is that of coordinates w, with (1, x) = basis @ (1, w). It may move.
    """

    problem: Bilinear
    values: Array
    free: Any
    basis: Array | None = None

    @property
    def count(self) -> int:
        """The number of the bracket's coefficients."""
        return len(self.problem.ansatz.unknowns)

    @cached_property
    def bracket(self) -> Array:
        """Its coefficients in the scaled coordinates."""
        return self._carried(self.values[: self.count])

    @cached_property
    def residuals(self) -> Array:
        return self._design @ self.values[self.count :] - self.problem.target

    @cached_property
    def misfit(self) -> float:
        """Squared, in variances of the noise."""
        return float(self.residuals @ self.residuals) / self.problem.noise**2

    @property
    def explains(self) -> bool:
        return self._cost(_WEIGHTS[-1]) < self.problem.allowed

    def pinned(self, values: Mapping[int, float]) -> "Pair":
        """With some coefficients held at new values, and the others fitted again."""
        pair = replace(self, values=self.values.copy(), free=self.free.copy())
        pair.values[list(values)], pair.free[list(values)] = list(values.values()), False
        # After a small change, what was a Casimir has a small field, and must not make up for that change.
        ridge = min(30 * float(np.linalg.norm(pair.values - self.values)), 0.01) + self.problem.noise / _FREE
        return pair._with_best_hamiltonian(ridge).solved()

    def solved(self) -> "Pair":
        """After Levenberg-Marquardt steps, with a rising weight on the Jacobi identity."""
        pair = self
        for weight in _WEIGHTS:
            damping = 1e-2
            for _ in range(_MOST_STEPS):
                cost, (jacobian, residuals) = pair._cost(weight), pair._linearised(weight)
                triangle = triangle_of(np.column_stack([jacobian, residuals]))
                while damping < 1e4:
                    ridge = damping * cost**0.5 + 1e-12
                    trial = pair._moved(-_damped(triangle, ridge))._with_best_hamiltonian(ridge)
                    if trial._cost(weight) <= cost + 1e-3 * self.problem.noise**2:
                        pair, damping = trial, damping / 3
                        break
                    damping *= 5
                gain = cost - pair._cost(weight)
                if gain < 0.02 * self.problem.noise**2 + 0.002 * cost or (
                    gain < 0.01 * cost > self.problem.allowed / 50
                ):
                    break
            if pair._cost(weight) > self.problem.allowed:
                break
        return pair

    def errors(self, reach: float = 0.0) -> Array:
        """(coefficients, k): a root of their covariance. What the data leave free varies by ``reach``."""
        directions, sizes = self._directions
        return directions * np.where(sizes < _FREE, np.minimum(sizes, reach or _FREE), reach)

    @cached_property
    def _directions(self) -> tuple[Array, Array]:
        jacobian = self._linearised(_WEIGHTS[-1])[0]
        _, values, turn = np.linalg.svd(triangle_of(jacobian))
        values, directions = (
            np.pad(values, (0, len(turn) - len(values))),
            np.zeros((len(self.values), len(turn))),
        )
        directions[self.free] = turn.T[: self.free.sum()]
        return directions, self.problem.noise / np.where(values > 1e-7, values, 1e-100)

    @cached_property
    def rank(self) -> int:
        """That of the bracket, without the part that may be noise."""
        errors = self.errors()[: self.count]
        draws = errors @ np.random.default_rng(0).normal(size=(errors.shape[1], 12))
        ansatz, factors, own = self.problem.ansatz, self.problem.factors, self.values[: self.count]
        sizes, *others = (
            np.linalg.svd((ansatz.tensor(self._carried(c)) @ factors.T).T, compute_uv=False)
            for c in (own, *(own + draws.T))
        )
        errors = np.sqrt(np.mean((np.array(others) - sizes) ** 2, axis=0)) + 1e-7 * sizes.max()
        return 2 * int(np.count_nonzero(np.median(sizes / errors, axis=0)[1::2] > 4))

    def _carried(self, coefficients: Array) -> Array:
        if self.basis is None:
            return coefficients
        return self.problem.ansatz.transformed(coefficients, self.basis, np.linalg.inv(self.basis))

    @cached_property
    def _design(self) -> Array:
        return self.problem.design(self.bracket)

    @cached_property
    def jacobi(self) -> tuple[Array, Array]:
        """The equations' Jacobian and their values, for a bracket of unit size."""
        own = self.values[: self.count]
        slopes = self.problem.ansatz.jacobi_slopes(own, self.free[: self.count] | (own != 0)) / (
            own @ own or 1.0
        )
        return slopes, slopes @ own / 2

    def _cost(self, weight: float) -> float:
        return float(self.residuals @ self.residuals + weight**2 * self.jacobi[1] @ self.jacobi[1])

    def _linearised(self, weight: float) -> tuple[Array, Array]:
        """The Jacobian of all residuals, in the free coefficients and then the basis, and those residuals."""
        own, design = self.free[: self.count], self.problem.bracket_design(self.values[self.count :])
        blocks = [design[:, own], self._design[:, self.free[self.count :]]]
        if self.basis is not None:
            units = np.array([self._carried(unit) for unit in np.eye(self.count)[own]]).reshape(
                -1, self.count
            )
            turns = self.problem.ansatz.generators(self.bracket).reshape(self.count, -1)
            blocks = [design @ units.T, blocks[1], design @ turns]
        data, (slopes, values) = np.hstack(blocks), self.jacobi
        slopes = np.pad(slopes[:, own], [(0, 0), (0, data.shape[1] - own.sum())])
        return np.vstack([data, weight * slopes]), np.append(self.residuals, weight * values)

    def _with_best_hamiltonian(self, ridge: float) -> "Pair":
        """That is a linear fit. It lets steps follow the curved valley of pairs with much the same field."""
        values, own = self.values.copy(), self.free[self.count :]
        values[self.count :][own] -= _damped(np.column_stack([self._design[:, own], self.residuals]), ridge)
        return replace(self, values=values)

    def _moved(self, step: Array) -> "Pair":
        values, basis = self.values.copy(), self.basis
        values[self.free] += step[: (count := self.free.sum())]
        if basis is not None:
            basis = basis + np.pad(step[count:].reshape(-1, len(basis)), [(1, 0), (0, 0)]) @ basis
        return replace(self, values=values, basis=basis)


def _damped(triangle: Array, damping: float) -> Array:
    """The least-squares solution for the last column, with a ridge."""
    count = triangle.shape[1] - 1
    reduced = triangle_of(np.vstack([triangle, damping * np.eye(count, count + 1)]))[:count]
    return solve_triangular(reduced[:, :-1], reduced[:, -1])
