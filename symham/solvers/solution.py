"""What every solver returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from symham.runtime.functionals import Array, Functionals

# A combination of unit columns of which less than this is left, squared, gets no coefficient.
_DEPENDENT = 1e-13


@dataclass(frozen=True, eq=False)
class Solution:
    """The minimiser of |observed - columns . coefficients - h's functionals|^2 + shift |h|^2.

    Attributes:
        expansions: h, part by part.
        normal: shift Y^T (G + shift I)^-1 Y, for the targets Y, the unreached rows included.
        squares: Y^T Y.
        rows: Their number.
        method: The solver's name.
        factor: What the solver can reuse when rows are added.
    """

    expansions: tuple[Functionals, ...]
    normal: Array
    squares: Array
    rows: int
    method: str
    factor: Any = None

    @property
    def coefficients(self) -> Array:
        return free_coefficients(self.normal, self.squares)

    @property
    def variance(self) -> float:
        """The most likely variance of the rows' noise."""
        return least_objective(self.normal, self.squares) / max(self.rows - len(self.normal) + 1, 1)


def inverse_information(normal: Array, squares: Array) -> Array:
    """The free coefficients' covariance for unit noise, within the directions that the data determine."""
    lengths = np.sqrt(squares.diagonal()[:-1])
    scales = np.outer(*[np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > 0)] * 2)
    values, vectors = np.linalg.eigh(normal[:-1, :-1] * scales)
    kept = values > _DEPENDENT
    return (vectors[:, kept] / values[kept]) @ vectors[:, kept].T * scales


def free_coefficients(normal: Array, squares: Array) -> Array:
    return inverse_information(normal, squares) @ normal[:-1, -1] if len(normal) > 1 else np.empty(0)


def least_objective(normal: Array, squares: Array) -> float:
    """The minimum itself. It is a difference of sums of squares, so their rounding error is its floor."""
    least = normal[-1, -1] - normal[-1, :-1] @ free_coefficients(normal, squares)
    return float(max(least, 0) + 1e-15 * squares[-1, -1] + np.finfo(float).tiny)
