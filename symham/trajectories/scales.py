"""The units in which paths and readings are held: free of users' units, offsets and one-sided bounds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from symham.declare.chart import Chart
from symham.runtime.functionals import Array

_WIDE = 30.0  # Samples that span such a factor are taken to have relative errors.
_ENOUGH = 200  # Samples, to show that they have not.


@dataclass(frozen=True, eq=False)
class Scales:
    """x = (u - centre) / spread, where u is z, or the logarithm of its distance from its only bound.

    Every attribute has an entry for each quantity.

    Attributes:
        periods: Infinite for what is no angle.
        bounds: That bound, or NaN where no logarithm is taken.
        sides: 1 above that bound, and -1 below it.
    """

    periods: Array
    bounds: Array
    sides: Array
    centres: Array
    spreads: Array

    @classmethod
    def plain(cls, chart: Chart, quantities: Sequence[sp.Expr]) -> "Scales":
        """With no centres or spreads, and with the logarithm of each coordinate that has one bound."""
        low, high = np.array([chart.bounds.get(q, (-np.inf, np.inf)) for q in quantities], float).T
        bounds = np.where(np.isfinite(low) == np.isfinite(high), np.nan, np.where(low > -np.inf, low, high))
        periods = np.array([_period(quantity, chart) for quantity in quantities])
        return cls(periods, bounds, np.where(low > -np.inf, 1.0, -1.0), np.zeros(len(low)), np.ones(len(low)))

    def suited_to(self, values: Array) -> "Scales":
        """With mean 0 and spread 1 for (n, k) values, and logarithms only of those that span decades."""
        distances = (values - self.bounds) * self.sides
        nearest, farthest = np.fmin.reduce(distances), np.fmax.reduce(distances)
        is_wide = (nearest > 0) & (farthest > _WIDE * nearest)
        is_wide[is_wide] = [not _has_even_noise(column) for column in distances.T[is_wide]]
        wide = replace(self, bounds=np.where(is_wide, self.bounds, np.nan))
        u, angles = wide.scaled(values), self.angles
        spreads, sizes = np.nanstd(u, axis=0), np.nanmax(np.abs(u), axis=0)
        # An angle's spread is that on its circle, so that it does not matter where the angle was wrapped.
        radii = self.periods[angles] / (2 * np.pi)
        spreads[angles] = np.nanstd(np.exp(1j * u[:, angles] / radii), axis=0) * radii
        spreads = np.where(spreads > 1e-12 * sizes, spreads, np.where(sizes > 0, sizes, 1))
        return replace(wide, centres=np.nanmean(u, axis=0), spreads=spreads)

    def with_entries(self, mine: Any, other: "Scales", theirs: Any) -> "Scales":
        arrays = {name: array.copy() for name, array in vars(self).items()}
        for name, array in arrays.items():
            array[mine] = getattr(other, name)[theirs]
        return Scales(**arrays)

    @property
    def logarithmic(self) -> Any:
        return np.isfinite(self.bounds)

    @property
    def angles(self) -> Any:
        return np.isfinite(self.periods)

    def scaled(self, z: Array) -> Array:
        u, logarithmic = z.copy(), self.logarithmic
        u[..., logarithmic] = np.log((self.sides * (z - self.bounds))[..., logarithmic])
        return (u - self.centres) / self.spreads

    def unscaled(self, x: Array) -> Array:
        z, logarithmic = x * self.spreads + self.centres, self.logarithmic
        distances = np.exp(z[..., logarithmic].clip(-700, 700))
        z[..., logarithmic] = self.bounds[logarithmic] + self.sides[logarithmic] * distances
        return z

    def stretch(self, z: Array) -> Array:
        """dz/dx."""
        return np.where(self.logarithmic, z - self.bounds, 1) * self.spreads

    def whole_turns(self, change: Array) -> Array:
        """The part of a change of x that goes all the way round."""
        periods, turns = (self.periods / self.spreads)[self.angles], np.zeros_like(change)
        turns[..., self.angles] = np.round(change[..., self.angles] / periods) * periods
        return turns

    def unwrapped(self, x: Array, joined: Any) -> Array:
        """With whole turns added, so that each angle takes the short way between joined values."""
        x, piece = x.copy(), np.append(0, np.cumsum(~joined))
        for k in np.flatnonzero(self.angles):
            rows, period = np.flatnonzero(np.isfinite(x[:, k])), self.periods[k] / self.spreads[k]
            turns = np.append(0, np.cumsum(np.round(np.diff(x[rows, k]) / period)))
            x[rows, k] -= (turns - turns[np.searchsorted(piece[rows], piece[rows])]) * period
        return x


def _has_even_noise(series: Array) -> bool:
    """Whether small values are as rough as large ones, and yet stay clear of zero by several errors."""
    series = series[np.isfinite(series)]
    if len(series) < _ENOUGH:
        return False
    roughness = np.abs(np.diff(series, 6))[np.argsort(series[3:-3])]
    low, _, high, _ = map(np.median, np.array_split(roughness, 4))
    return bool(high / 2 < low < 6 * series.min())  # The median is about 20 standard deviations.


def _period(quantity: sp.Expr, chart: Chart) -> float:
    """By how much a turn of an angle changes it, if that is a number other than zero."""
    angles = quantity.free_symbols & set(chart.periodic)
    changes = [sp.expand(quantity.xreplace({a: a + chart.periodic[a]}) - quantity) for a in angles]
    return min((abs(float(c)) for c in changes if c.is_number and c != 0), default=np.inf)
