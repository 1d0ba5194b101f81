"""Velocities and stretches of trajectory as one thing: linear observations of a field, with unit noise.

A field is given by its (d, M) coefficients on an orthonormal (n, M) basis of functions at the states.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from symham.formulas.subsets import triangle_of
from symham.runtime.functionals import Array

EXACT = 1e-9  # No data count as more precise than this.
_WIDEST_RATIO = (
    20  # Between the speeds of two coordinates, and between the relative noises of two directions.
)


@dataclass(frozen=True, eq=False)
class Reduced:
    """A field's squared misfit, as ``|target - root @ coefficients|^2 + leftover``."""

    root: Array
    target: Array
    leftover: float


@dataclass(frozen=True, eq=False)
class Velocities:
    """(n, d) rates of the scaled coordinates, whose noise the (d, d) ``whitening`` makes white."""

    states: Array
    rates: Array
    whitening: Array

    @property
    def size(self) -> int:
        return self.rates.size

    def residuals(self, basis: Array) -> Array:
        return self.rates - basis @ (basis.T @ self.rates)

    def leftover(self, basis: Array) -> float:
        return float(np.sum((self.residuals(basis) @ self.whitening.T) ** 2))

    def reduced(self, basis: Array) -> Reduced:
        root = np.kron(self.whitening, np.eye(basis.shape[1])).astype(float)
        return Reduced(root, (self.whitening @ self.rates.T @ basis).ravel(), self.leftover(basis))

    def calibrated(self, basis: Array, factor: float = 1.0) -> Self:
        """With a ``factor`` times the covariance that a field on this basis leaves.

        Samples count by their leverage, so noise that grows towards the edges is not underrated.
        """
        speeds, leverages = np.sqrt(np.mean(self.rates**2, axis=0)), np.sum(basis**2, axis=1)
        speeds = np.maximum(speeds, speeds.max() / _WIDEST_RATIO) if speeds.any() else np.ones_like(speeds)
        residuals = self.residuals(basis) / speeds
        covariance = factor * (residuals.T * leverages) @ residuals / (leverages @ (1 - leverages))
        doubt = min(2 * len(speeds) / (len(basis) - basis.shape[1]), 1)
        values, vectors = np.linalg.eigh((1 - doubt) * covariance + doubt * np.diag(covariance.diagonal()))
        values = np.maximum(values, max(values[-1] / _WIDEST_RATIO**2, EXACT**2))
        return replace(self, whitening=(vectors / np.sqrt(values)).T / speeds)


@dataclass(frozen=True, eq=False)
class Stretches:
    """Sums of the scaled field over (n, d) states, by sparse (rows, n * d) ``weights``, and their values."""

    states: Array
    weights: csr_array
    values: Array

    @property
    def size(self) -> int:
        return len(self.values)

    def leftover(self, basis: Array) -> float:
        return self.reduced(basis).leftover

    def reduced(self, basis: Array) -> Reduced:
        d = self.states.shape[1]
        columns = [self.weights[:, i::d] @ basis for i in range(d)]
        triangle = triangle_of(np.column_stack([*columns, self.values]))
        count = d * basis.shape[1]
        return Reduced(triangle[:count, :-1], triangle[:count, -1], float(np.sum(triangle[count:, -1] ** 2)))

    def calibrated(self, basis: Array, factor: float = 1.0) -> Self:
        variance = factor * self.leftover(basis) / (self.size - self.states.shape[1] * basis.shape[1])
        noise = max(variance, EXACT**2 * np.mean(self.values**2)) ** 0.5 or 1.0
        return replace(self, weights=self.weights / noise, values=self.values / noise)


Rows = Velocities | Stretches
