"""The functions from which a discovery is built, in coordinates that are scaled to the data."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
from scipy.linalg import cholesky

from symham.declare.chart import Chart
from symham.formulas.features import Feature, monomials, origin_of
from symham.learning.neighbours import Cells, views_of
from symham.runtime.functionals import Array

_DISTANT = 20  # Times its range. Nearer than that, a coordinate's own zero is likely to mean something.
_LEAST_SPREAD = 0.01
_BEYOND_CHANCE, _SHARE = 6, 0.15


@dataclass(frozen=True, eq=False)
class Functions:
    """T functions at n states, each divided by its size on the data.

    Attributes:
        expressions: The functions, as they are before that.
        sizes: (T,).
        values: (n, T).
        slopes: (n, d, T), in the scaled coordinates.
    """

    expressions: tuple[sp.Expr, ...]
    sizes: Array
    values: Array
    slopes: Array


@dataclass(frozen=True, eq=False)
class Library:
    """Polynomials in the coordinates and in the sines and cosines of angles, and logarithms.

    Attributes:
        chart: The chart.
        states: The (n, d) data.
    """

    chart: Chart
    states: Array

    @cached_property
    def angles(self) -> Array:
        """(d,): each angle's period over 2 pi, and zero for other coordinates."""
        return np.array([float(self.chart.periodic.get(z, 0) / (2 * sp.pi)) for z in self.chart.coordinates])

    @cached_property
    def positive(self) -> list[int]:
        lows = (self.chart.bounds.get(z, (-1,))[0] for z in self.chart.coordinates)
        return [i for i, low in enumerate(lows) if low >= 0 and self.states[:, i].min() > 0 == self.angles[i]]

    @cached_property
    def origin(self) -> Array:
        return np.array([origin_of(column, _DISTANT) for column in self.states.T]) * (self.angles == 0)

    @cached_property
    def scales(self) -> Array:
        """(d,): the units of the scaled coordinates. As powers of two, they change no digit of a fraction."""
        sizes = np.where(
            self.angles > 0, self.angles, np.sqrt(np.mean((self.states - self.origin) ** 2, axis=0))
        )
        return np.exp2(np.round(np.log2(np.where(sizes > 0, sizes, 1))), dtype=float)

    def scalars(self, degree: int, states: Array) -> Functions:
        """The terms of an invariant or of a Hamiltonian, the simplest first."""

        def terms(at: Array) -> Iterable[Feature]:
            yield from self._monomials(degree, at)
            yield from (self._coordinate(i, at).logarithm() for i in self.positive)

        return self._stacked(terms(self.states), terms(states))

    def components(self, degree: int, reciprocals: bool, states: Array) -> Functions:
        """The terms of one component of a field. Logarithms in a Hamiltonian may bring ``reciprocals``."""

        def terms(at: Array) -> Iterable[Feature]:
            yield Feature((sp.S.One,), np.ones((len(at), 1)), np.zeros((*at.shape, 1)))
            yield from self._monomials(degree, at)
            for i in self.positive * reciprocals:
                yield (inverse := self._coordinate(i, at).reciprocal())
                others = (j for j in np.flatnonzero(self.angles == 0).tolist() if j != i)
                yield from (self._coordinate(j, at) * inverse for j in others)

        return self._stacked(terms(self.states), terms(states))

    def count(self, degree: int) -> int:
        """The number of monomials up to a degree, with the constant."""
        counts = np.ones(degree + 1, int)
        for radius in self.angles:  # An angle has two waves of each order.
            counts = np.convolve(counts, [1] + [2 if radius else 1] * degree)[: degree + 1]
        return int(counts[-1])

    def probes(self, count: int, widest: float) -> Array:
        """States that fill the samples' box, and that lie up to ``widest`` times as far out."""
        random, states = np.random.default_rng(0), self.states.copy()
        states[:, self.positive] = np.log(states[:, self.positive])
        spreads = self._spreads * self.scales
        spreads[self.positive] = np.maximum(states[:, self.positive].std(axis=0), _LEAST_SPREAD)
        reach = widest ** random.uniform(size=(count, 1)) * spreads * 3**0.5
        probes = states.mean(axis=0) + reach * random.uniform(-1, 1, reach.shape)
        probes[:, self.positive] = np.exp(probes[:, self.positive])
        return probes

    @cached_property
    def spread(self) -> Array:
        """(d, d): a root of the scaled samples' covariance, a little wider so that it is never flat."""
        covariance = np.atleast_2d(np.cov((self.states / self.scales).T))
        return cholesky(covariance + np.diag(0.1 * self._spreads) ** 2)

    def is_shared(self, residuals: Array) -> bool:
        """Whether neighbours agree on the sign of (n, k) residuals, as they would not on noise."""
        signs = np.sign(residuals - np.median(residuals, axis=0))
        agreements = (cells.agreement(signs) for cells in self._cells)
        return any(((scores > _BEYOND_CHANCE) & (shares > _SHARE)).any() for scores, shares in agreements)

    @cached_property
    def _spreads(self) -> Array:
        return np.maximum(self.states.std(axis=0) / self.scales, _LEAST_SPREAD)

    @cached_property
    def _cells(self) -> list[Cells]:
        return [Cells(points) for _, points in views_of(self.states)]

    def _coordinate(self, i: int, states: Array) -> Feature:
        slopes = np.zeros((*states.shape, 1))
        slopes[:, i] = self.scales[i]
        return Feature((self.chart.coordinates[i],), states[:, [i]], slopes)

    def _monomials(self, degree: int, states: Array) -> Iterable[Feature]:
        features = []
        for i, z in enumerate(self.chart.coordinates):
            coordinate = self._coordinate(i, states)
            if radius := self.angles[i]:
                phase, turn = 2 * sp.pi * z / self.chart.periodic[z], coordinate.values / radius
                cosine, sine, slopes = np.cos(turn), np.sin(turn), coordinate.slopes / radius
                features.append(Feature((sp.cos(phase),), cosine, -sine[:, None] * slopes))
                features.append(Feature((sp.sin(phase),), sine, cosine[:, None] * slopes))
            else:
                features.append(coordinate.shifted(self.origin[i]))
        # The square of a sine says nothing that the square of its cosine does not.
        return (
            term
            for _, term in monomials(features, degree)
            if not any(isinstance(power.base, sp.sin) for power in term.expressions[0].atoms(sp.Pow))
        )

    @staticmethod
    def _stacked(on_data: Iterable[Feature], wanted: Iterable[Feature]) -> Functions:
        sizes = np.array([np.sqrt(np.mean(term.slopes**2) * term.slopes.shape[1]) or 1.0 for term in on_data])
        terms = list(wanted)
        return Functions(
            tuple(term.expressions[0] for term in terms),
            sizes,
            np.hstack([term.values for term in terms]) / sizes,
            np.concatenate([term.slopes for term in terms], axis=2) / sizes,
        )


def span(columns: Array) -> Array:
    """An orthonormal basis of the columns' span."""
    lengths = np.linalg.norm(columns, axis=0)
    basis, values, _ = np.linalg.svd(columns / np.where(lengths > 0, lengths, 1), full_matrices=False)
    return basis[:, values > 1e-13 * values[0]]
