"""The coordinates in which paths are drawn: free of units, offsets, wrapping and one-sided bounds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symham.declare.chart import Chart
from symham.dynamics.field import Field
from symham.learning.frames import conditions_routine
from symham.runtime.functionals import Array

_WIDE = 30.0  # Samples that span such a factor can only have relative errors.


@dataclass(frozen=True, eq=False)
class Coordinates:
    """x = (u - centre) / spread, where u is z, or the logarithm of its distance from its only bound.

    Attributes:
        chart: That of z.
        periods: (d,), infinite for what is no angle.
        bounds: (d,): that bound, for each coordinate that spans orders of magnitude from it, or else NaN.
        sides: (d,): 1 above that bound, and -1 below it.
        centres: (d,).
        spreads: (d,).
    """

    chart: Chart
    periods: Array
    bounds: Array
    sides: Array
    centres: Array
    spreads: Array

    @classmethod
    def of(cls, chart: Chart, values: Array) -> "Coordinates":
        """Those in which (n, k) values of the first k coordinates have mean 0 and spread 1."""
        symbols, count = chart.coordinates[: values.shape[1]], values.shape[1]
        periods = np.array([float(chart.periodic.get(s, np.inf)) for s in symbols])
        low, high = np.array([chart.bounds.get(s, (-np.inf, np.inf)) for s in symbols], float).T
        bounds = np.where(np.isfinite(low) == np.isfinite(high), np.nan, np.where(low > -np.inf, low, high))
        sides = np.where(low > -np.inf, 1.0, -1.0)
        nearest, farthest = np.sort((values - bounds) * sides, axis=0)[[0, -1]]
        bounds[~((nearest > 0) & (farthest > _WIDE * nearest))] = np.nan
        plain = cls(chart, periods, bounds, sides, np.zeros(count), np.ones(count))
        u = plain.from_chart(values)
        spreads, sizes = u.std(axis=0), np.abs(u).max(axis=0)
        # An angle's spread is that on its circle, so that it does not matter where the angle was wrapped.
        angles = np.isfinite(periods)
        turns = np.exp(2j * np.pi * u[:, angles] / periods[angles])
        spreads[angles] = turns.std(axis=0) * periods[angles] / (2 * np.pi)
        spreads = np.where(spreads > 1e-12 * sizes, spreads, np.where(sizes > 0, sizes, 1))
        return replace(plain, centres=u.mean(axis=0), spreads=spreads)

    @property
    def logarithmic(self) -> Any:
        return np.isfinite(self.bounds)

    def from_chart(self, z: Array) -> Array:
        u, logarithmic = z.copy(), self.logarithmic
        u[:, logarithmic] = np.log((self.sides * (z - self.bounds))[:, logarithmic])
        return (u - self.centres) / self.spreads

    def to_chart(self, x: Array) -> Array:
        z, logarithmic = x * self.spreads + self.centres, self.logarithmic
        z[:, logarithmic] = self.bounds[logarithmic] + self.sides[logarithmic] * np.exp(
            z[:, logarithmic].clip(-700, 700)
        )
        return z

    def stretch(self, z: Array) -> Array:
        """(n, d): dz/dx."""
        return np.where(self.logarithmic, z - self.bounds, 1) * self.spreads

    def unwrapped(self, z: Array, joined: Any) -> Array:
        """With whole turns added, so that each angle takes the short way between joined samples."""
        angles, z = np.isfinite(self.periods), z.copy()
        turns = np.zeros((len(z), angles.sum()))
        turns[1:] = np.cumsum(np.round(np.diff(z[:, angles], axis=0) / self.periods[angles]), axis=0)
        firsts = np.maximum.accumulate(np.where(np.append(False, joined), 0, np.arange(len(z))))
        z[:, angles] -= (turns - turns[firsts]) * self.periods[angles]
        return z

    def difference(self, a: Array, b: Array) -> Array:
        """a - b for states in the chart, the short way round."""
        change, angles = a - b, np.isfinite(self.periods)
        change[..., angles] -= np.round(change[..., angles] / self.periods[angles]) * self.periods[angles]
        return change

    def field(self, dynamics: Field, x: Array) -> Array:
        """(n, d): the rate of x."""
        z = self.to_chart(x)
        return dynamics.vector_field(z) / self.stretch(z)

    def jacobian(self, dynamics: Field, x: Array, field: Array) -> Array:
        """(n, d, d): the derivative of that rate in x."""
        z, diagonal = self.to_chart(x), np.arange(x.shape[1])
        stretch = self.stretch(z)
        jacobian = dynamics.jacobian(z) * stretch[:, None, :] / stretch[:, :, None]
        jacobian[:, diagonal, diagonal] -= field * self.spreads * self.logarithmic
        return jacobian

    def kept_inside(self, x: Array, fallback: Array) -> Array:
        """The points, each replaced by its fallback if it is not in the chart."""
        inside: Any = np.isfinite(x).all(axis=1)
        if self.chart.conditions:
            inside &= conditions_routine(self.chart)(self.to_chart(x)).all(axis=1)
        return np.where(inside[:, None], x, fallback)
