"""Polynomial brackets with unknown coefficients, and the Jacobi identity as quadratic equations in those."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np

from symham.runtime.functionals import Array, Indices

_ALL_QUADRATICS = 6  # In more dimensions {x, y} may hold x y, as Lotka-Volterra's does, but no other.

Monomial = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Ansatz:
    """The brackets up to a degree in some of the d coordinates. Each unknown is a term of one entry.

    Attributes:
        dimension: d.
        variables: The coordinates on which a bracket may depend.
        degree: 0, 1 or 2.
    """

    dimension: int
    variables: tuple[int, ...]
    degree: int

    @cached_property
    def unknowns(self) -> list[tuple[int, int, Monomial]]:
        """The row, the later column and the factors of each."""
        return [
            (i, j, factors)
            for degree in range(self.degree + 1)
            for i, j in combinations(range(self.dimension), 2)
            for factors in combinations_with_replacement(self.variables, degree)
            if degree < 2 or self.dimension <= _ALL_QUADRATICS or factors == (i, j)
        ]

    @cached_property
    def indices(self) -> Indices:
        """(3, unknowns): rows, columns, and places among the `monomials`."""
        return np.array([(i, j, self.monomials.index(factors)) for i, j, factors in self.unknowns]).T

    @cached_property
    def monomials(self) -> list[Monomial]:
        return list(dict.fromkeys(factors for _, _, factors in self.unknowns))

    def values(self, points: Array) -> Array:
        """The (n, B) monomials at (n, d) points."""
        return np.column_stack([points[:, factors].prod(axis=1) for factors in self.monomials])

    def slopes(self, points: Array) -> Array:
        """Their (n, d, B) gradients."""
        slopes = np.zeros((*points.shape, len(self.monomials)))
        for k, factors in enumerate(self.monomials):
            for variable, rest in _derivatives(factors):
                slopes[:, variable, k] += points[:, rest].prod(axis=1)
        return slopes

    def tensor(self, coefficients: Any) -> Any:
        """(d, d, B), antisymmetric."""
        tensor = np.zeros((self.dimension, self.dimension, len(self.monomials)), coefficients.dtype)
        tensor[*self.indices] = coefficients
        return tensor - tensor.swapaxes(0, 1)

    def lie_derivatives(
        self, points: Array, fields: Array, jacobians: Array
    ) -> Iterator[tuple[Indices, Array]]:
        """Those of the terms along (k, n, d) fields with (k, n, d, d) Jacobians, an entry at a time.

        For each come the unknowns that bear on it, and their (k, n, unknowns) rates.
        """
        values, carried = self.values(points), (fields[:, :, None] @ self.slopes(points))[:, :, 0]
        for a, b in combinations(range(self.dimension), 2):
            own = np.flatnonzero(np.isin(self.indices[:2], (a, b)).any(axis=0))
            (i, j, k), first, second = self.indices[:, own], jacobians[:, :, a], jacobians[:, :, b]
            turned = first[..., i] * (b == j) - first[..., j] * (b == i)
            turned += second[..., j] * (a == i) - second[..., i] * (a == j)
            yield own, carried[..., k] * ((a == i) & (b == j)) - values[:, k] * turned

    @cached_property
    def jacobi(self) -> Indices:
        """(4, terms): each term's equation, its sign and its two unknowns. An equation is a sum of terms."""
        columns, equations, terms = defaultdict(list), dict[Any, int](), []
        for unknown, (i, j, factors) in enumerate(self.unknowns):
            columns[j].append((i, 1, factors, unknown))
            columns[i].append((j, -1, factors, unknown))
        for second, (j, k, factors) in enumerate(self.unknowns):
            for variable, rest in _derivatives(factors):
                for i, sign, others, first in columns[variable]:
                    if i != j and i != k:
                        key = *sorted((i, j, k)), *sorted(rest + others)
                        equation = equations.setdefault(key, len(equations))
                        terms.append((equation, -sign if j < i < k else sign, first, second))
        return np.array(terms, np.intp).reshape(-1, 4).T

    def jacobi_slopes(self, coefficients: Array, support: Any) -> Array:
        """The Jacobian of the equations within a ``support``. Times the coefficients, it is twice them."""
        equations, signs, first, second = self.jacobi[:, support[self.jacobi[2]] & support[self.jacobi[3]]]
        used, rows = np.unique(equations, return_inverse=True)
        count = len(coefficients)
        places = np.append(rows * count + first, rows * count + second)
        slopes = np.append(signs * coefficients[second], signs * coefficients[first])
        return np.bincount(places, slopes, len(used) * count).reshape(-1, count).astype(float)

    @property
    def is_affine(self) -> bool:
        """Whether any affine change of coordinates keeps a bracket in it."""
        return self.degree == 0 or (self.degree == 1 and len(self.variables) == self.dimension)

    def transformed(self, coefficients: Any, matrix: Any, inverse: Any) -> Any:
        """The bracket of ``matrix @ (1, x)``, for a (1 + d, 1 + d) matrix that keeps the 1."""
        count, linear = len(self.monomials), matrix[1:, 1:]
        tensor = self.tensor(coefficients) @ inverse[:count, :count]
        return (linear @ tensor.transpose(2, 0, 1) @ linear.T).transpose(1, 2, 0)[*self.indices]

    def generators(self, coefficients: Array) -> Array:
        """(unknowns, d, 1 + d): the derivative of `transformed` in the rows of a matrix near the identity."""
        (i, j, k), tensor = self.indices, self.tensor(coefficients)
        rows, slopes = np.arange(len(i)), np.zeros((len(i), self.dimension, 1 + self.dimension))
        slopes[rows, i, 1:] += tensor[:, j, k].T
        slopes[rows, j, 1:] += tensor[i, :, k]
        if self.degree:
            slopes[rows, :, k] -= tensor[i, j, 1:]
        return slopes


def _derivatives(factors: Monomial) -> list[tuple[int, Monomial]]:
    return [(variable, factors[:k] + factors[k + 1 :]) for k, variable in enumerate(factors)]
