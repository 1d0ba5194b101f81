"""The field with no structure imposed: the yardstick for the noise, and for every structure that is tried."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from scipy.linalg import solve_triangular

from symham.discovery.library import Library, span
from symham.discovery.rows import EXACT, Rows, Velocities
from symham.formulas.subsets import triangle_of
from symham.runtime.functionals import Array

_HIGHEST_DEGREE = 5
_MOST_COEFFICIENTS = 2000
_CHANCE = 1e-5
_MUCH = 2.5  # A ratio of squared misfits.
_PRIOR = 10  # Typical speeds: the size of a coefficient on which the data are silent.
_DRAWS = 24


def by_chance(count: int, freedom: int) -> float:
    """A squared misfit that ``count`` further coefficients hardly ever gain from noise alone."""
    return float(count * scipy.special.fdtri(count, freedom, 1 - _CHANCE))


@dataclass(frozen=True, eq=False)
class FreeField:
    """The simplest polynomial field that no richer one improves on.

    Attributes:
        library: Its functions.
        rows: The data, calibrated on it.
        degree: Its degree.
        reciprocals: Whether it has those of positive coordinates too.
        tested: Whether the data were enough to try terms that are not linear.
        flaws: By this factor on the variance, errors that are not white weigh more than noise of their size.
    """

    library: Library
    rows: Rows
    degree: int
    reciprocals: bool
    tested: bool
    flaws: float

    @classmethod
    def of(cls, library: Library, rows: Rows, highest: int | None = None) -> "FreeField | None":
        """``None`` if the data are too few for a linear field."""
        d, bases = library.chart.dimension, {}
        most = min(0.8 * rows.size - 2 * d, _MOST_COEFFICIENTS) / d
        for degree in range(1, (highest or _HIGHEST_DEGREE) + 1):
            for reciprocals in (False, True)[: 1 + bool(library.positive)]:
                if library.count(degree) + reciprocals * d * len(library.positive) <= most:
                    bases[degree, reciprocals] = span(
                        library.components(degree, reciprocals, rows.states).values
                    )
        if not bases:
            return None
        counts = {key: d * basis.shape[1] for key, basis in bases.items()}
        richest = max(counts, key=counts.__getitem__)
        rows, freedom = rows.calibrated(bases[richest]), rows.size - counts[richest]
        squares = {key: rows.leftover(basis) for key, basis in bases.items()}
        # Terms that cannot be told apart on the data still count, so that the plainer library wins.
        best = next(
            key
            for key in sorted(counts, key=lambda key: (counts[key], key[::-1]))
            if all(
                squares[key] - squares[other] < by_chance(count - counts[key], freedom)
                for other, count in counts.items()
                if count > counts[key]
            )
        )
        # If ever richer fields gain ever more, but none gains much, they are fitting flaws of the data.
        modest = min(
            (key for key in counts if squares[key] < _MUCH * squares[richest]),
            key=counts.__getitem__,
            default=best,
        )
        flaws = 1.0
        if best[0] == richest[0] > 2 and counts[modest] < counts[best] and squares[modest] > 1:
            # As much of those may be in the fitted field as is left outside it.
            best, flaws = modest, max(rows.size / counts[modest] / 2, 2)
        return cls(library, rows.calibrated(bases[best], flaws), *best, (2, False) in bases, flaws)

    @cached_property
    def basis(self) -> Array:
        return span(self.library.components(self.degree, self.reciprocals, self.rows.states).values)

    @cached_property
    def leftover(self) -> float:
        """Its squared misfit."""
        return self.rows.leftover(self.basis)

    @property
    def freedom(self) -> int:
        """The number of rows that measure the noise."""
        return self.rows.size - self.basis.shape[1] * self.library.chart.dimension

    @property
    def chance(self) -> float:
        """A squared ratio of a rate along it to that rate's error, which noise alone hardly reaches."""
        count = 2 * self.basis.shape[1] // 3 + 1  # About so many of its errors go into one rate.
        return 1.2 * by_chance(count, self.freedom) / count

    @cached_property
    def noise(self) -> float:
        """What it leaves of the data, as a share of them."""
        return float(
            np.sqrt(self.rows.size / max(self.flaws * self.rows.leftover(self.basis[:, :0]), self.rows.size))
        )

    @property
    def is_exact(self) -> bool:
        return self.noise < 100 * EXACT

    @cached_property
    def is_polynomial(self) -> bool:
        """Whether what it leaves of velocities is noise. A component that it gets right leaves nothing."""
        if self.is_exact or not isinstance(self.rows, Velocities):
            return True
        residuals = self.rows.residuals(self.basis)
        sizes = np.linalg.norm(residuals, axis=0)
        return not self.library.is_shared(residuals[:, sizes >= 1e-3 * sizes.max()])

    @cached_property
    def coefficients(self) -> Array:
        """(1 + draws, d, M): the likeliest, and then some draws of their errors."""
        values = self.library.components(self.degree, self.reciprocals, self.rows.states).values
        reduced, d = self.rows.reduced(self.basis), self.library.chart.dimension
        design = (reduced.root.reshape(-1, self.basis.shape[1]) @ (self.basis.T @ values)).reshape(
            len(reduced.root), -1
        )
        count = design.shape[1]
        speed = np.linalg.norm(reduced.target) / np.linalg.norm(design) * count**0.5 or 1.0
        stacked = np.block([[design, reduced.target[:, None]], [np.eye(count, count + 1) / (_PRIOR * speed)]])
        triangle = triangle_of(stacked)[:count]
        sides = np.column_stack([triangle[:, -1], np.random.default_rng(0).normal(size=(count, _DRAWS))])
        return solve_triangular(triangle[:, :-1], sides).T.reshape(1 + _DRAWS, d, -1)

    def at(self, states: Array) -> tuple[Array, Array]:
        """(1 + draws, n, d) values and (1 + draws, n, d, d) Jacobians: of the field, then of its errors."""
        functions = self.library.components(self.degree, self.reciprocals, states)
        coefficients = self.coefficients.transpose(0, 2, 1)
        return functions.values @ coefficients, (functions.slopes @ coefficients[:, None]).swapaxes(2, 3)

    def uncertainty(self, states: Array) -> float:
        """Its relative error at some states."""
        values = self.at(states)[0]
        return float(np.sqrt(np.mean(values[1:] ** 2) / (np.mean(values[0] ** 2) or np.inf)))


def null_space(rates: Array, covariance: Array) -> tuple[Array, Array]:
    """The combinations of T columns from the one that is nearest to vanishing, in units of its error.

    Args:
        rates: (rows, T).
        covariance: (T, T): the mean products of those columns, for draws of the error.

    Returns:
        The (T,) squared ratios of rate to error, and the (T, T) combinations as columns.
    """
    lengths = np.sqrt(covariance.diagonal())
    lengths = np.where(lengths > 0, lengths, lengths.max())
    values, vectors = np.linalg.eigh(covariance / np.outer(lengths, lengths))
    whitening = vectors / np.sqrt(np.maximum(values, 1e-13)) / lengths[:, None]
    _, ratios, turn = np.linalg.svd(triangle_of(rates @ whitening))
    return np.pad(ratios, (0, len(turn) - len(ratios)))[::-1] ** 2, whitening @ turn[::-1].T
