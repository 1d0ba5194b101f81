"""Velocity samples laid out for the marginal likelihood, which weighs terms and noise against them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symham.dynamics.field import Field
from symham.learning.evidence import Samples
from symham.learning.frames import Frames, Whitening, free_columns
from symham.learning.outliers import absurd, far_off, unforeseen
from symham.learning.screening import WORTH_A_KNEE, Screening, screened
from symham.learning.typos import rounding_errors
from symham.runtime.functionals import Array, Indices
from symham.solvers.variances import Columns, Term, Weighing

_ASIDE = 1e-20  # An outlier's rows shrink to nothing, but still tell what the fit predicts there.
_PRICE_OF_OUTLIER = 10.0  # In units of the score: about one sample in 150.
_OVERCONFIDENT = 30.0  # The most by which a posterior's standard deviation falls short.
_BENT = 1.5  # A sample's residual when it is left out, over that in the fit.
_MOST_BENDS, _FEWEST_TO_DOUBT = 0.15, 50  # A share of the samples, and a number of them.
_FREE = 100.0  # The prior variance of a free column, beside that of the data.


class Panel:
    """Samples in units of each component's size, and weighted as a screening says.

    Attributes:
        sizes: (d,) root mean squares of the velocities, times their steadiness.
        whitening: What takes velocities to rows.
        observed: (d, n) rows of what the known part leaves.
        free: The forces, and the changes of the ``estimated`` parameters, with unit prior variance.
    """

    def __init__(
        self, dynamics: Field, samples: Samples, estimated: Sequence[sp.Symbol], screening: Screening
    ) -> None:
        self.dynamics, self.samples, self.estimated, self.screening = dynamics, samples, estimated, screening
        self.frames, self.count = Frames(dynamics, samples.states), int(np.sum(~screening.aside))
        self._steadiness = steadiness = (
            np.ones(samples.velocities.shape) if screening.steadiness is None else screening.steadiness
        )
        self.sizes = _sizes(self.frames, samples, ~screening.aside, steadiness)
        weights = None if samples.weights is None else samples.weights / samples.weights.mean()
        self._plain = self.frames.whitening(1 / self.sizes, weights)
        self._factors = steadiness * np.where(screening.aside, _ASIDE, 1)[:, None]
        self.whitening = Whitening((self._plain.factors.T * self._factors.T).T)
        columns = free_columns(dynamics, samples.states, estimated)
        columns[:, :, -1] += samples.velocities
        *free, self.observed = np.ascontiguousarray(self.whitening(columns).T)
        self.free = [Term(_free(column)) for column in free if column.any()]

    @classmethod
    def first(cls, dynamics: Field, samples: Samples, estimated: Sequence[sp.Symbol]) -> "Panel":
        """Without what can be told from the velocities alone to be outliers."""
        panel = cls(dynamics, samples, estimated, Screening.none(samples.groups))
        aside = absurd(samples.states, panel.velocities)
        return panel.under(Screening(aside)) if aside.any() else panel

    def under(self, screening: Screening) -> "Panel":
        return Panel(self.dynamics, self.samples, self.estimated, screening)

    @cached_property
    def velocities(self) -> Array:
        """(n, d), whitened without the screening."""
        return self._plain(self.samples.velocities[:, :, None])[:, :, 0]

    @cached_property
    def rounding(self) -> Array:
        """(d,): the variance of the rows' errors, from the digits to which the velocities were written."""
        errors = np.broadcast_to(rounding_errors(self.samples.velocities), self.samples.velocities.shape)
        return np.mean(self.whitening(errors[:, :, None])[:, :, 0] ** 2, axis=0)

    def residuals(self, weighings: Iterable[Weighing]) -> Array:
        """(d, n) rows."""
        residuals = self.observed.copy()
        for weighing in weighings:
            residuals[weighing.components] -= weighing.fitted
        return residuals

    def _noise(self, weighings: Iterable[Weighing]) -> Array:
        noise = np.ones(len(self.sizes))
        for weighing in weighings:
            noise[weighing.components] = weighing.noise
        return noise

    def surcharge(self, weighings: Sequence[Weighing]) -> float:
        """What makes the scores of two screenings comparable: their units, outliers and prices."""
        screening, aside, steadiness = self.screening, self.screening.aside, self._steadiness
        residuals, noise = self.residuals(weighings).T[aside] / _ASIDE, self._noise(weighings)
        # Each cell of an outlier is either noise, or anything as large as itself or as the data.
        spread = np.mean(self.velocities[~aside] ** 2, axis=0) + np.finfo(float).tiny
        wild = np.log(np.maximum(self.velocities**2, spread) * steadiness**2)[aside] + 1
        outliers = np.minimum(np.log(noise) + residuals**2 / noise, wild).sum() + _PRICE_OF_OUTLIER * len(
            wild
        )
        growing = 0 if screening.growth is None else screening.growth.any(axis=1).sum()
        return float(outliers + 2 * np.log(self.sizes / steadiness).sum() + WORTH_A_KNEE * growing)

    def rescreened(
        self, weighings: Sequence[Weighing], white: bool, peeling: bool, growing: bool = True
    ) -> Screening:
        """The screening that a fit's residuals call for. Only ``white`` ones tell of noise."""
        residuals, aside = self.residuals(weighings).T / self._factors, self.screening.aside

        def leverages(samples: Any) -> Array:
            found = np.zeros((len(samples), len(self.sizes)))
            for weighing in weighings:
                found[:, weighing.components] = weighing.leverages(samples).T
            return found

        def widened(samples: Indices, deviations: Array) -> Array:
            # As if each were left out, and with room for a prior that is too sure of a steep end.
            kept = np.sqrt(np.maximum((1 - (shares := leverages(samples))) * (1 + 3 * shares), 0.1))
            # Leverages are in units of the noise, which in exact data is far below those deviations.
            shares *= np.minimum(_OVERCONFIDENT**2 * self._noise(weighings) / deviations**2, 1)
            return np.where(aside[samples, None], np.sqrt(1 + 4 * shares / _ASIDE**2), kept)

        growth, spare = None, min((weighing.spare.min() for weighing in weighings), default=0)
        diagonal, can_grow = self._plain.factors, growing and not self.dynamics.system.declares_metric
        if white and spare > self.count / 2 and can_grow and diagonal.ndim == 2:
            noise = self._noise(weighings)
            # The speed that the other samples expect. One that saw its own noise would favour slow samples.
            shares = leverages(np.arange(len(aside)))
            left = 1 - np.minimum(shares, 0.9)
            squares = (self.velocities - residuals / left) ** 2 + noise * shares / left / self._factors**2
            growth = residuals / np.sqrt(left), np.sqrt(squares) / diagonal
        states = self.samples.states
        found = screened(states, self.velocities, residuals, growth, widened, peeling and white, not white)
        if white or not aside.any():
            return found
        # A fit that misses the neighbours too is no reason to take a sample back.
        return replace(found, aside=found.aside | (aside & far_off(self.velocities, residuals)))

    def doubts(self, weighings: Sequence[Weighing]) -> Screening | None:
        """A screening that also sets aside the few samples, if any, that the fit bends far to follow.

        Short scales can pass through an outlier. Its neighbours are set aside with it, and come back.
        """
        if self.count < _FEWEST_TO_DOUBT:
            return None
        kept, left_out = np.flatnonzero(~self.screening.aside), np.zeros(self.observed.shape)
        for weighing in weighings:
            residuals = weighing.left_out(self.observed, kept[:, None])
            left_out[np.c_[weighing.components], kept] = residuals[..., 0]
        left_out *= np.abs(left_out) > _BENT * np.abs(self.residuals(weighings))
        bends = unforeseen(self.samples.states, self.velocities, left_out.T / self._factors)
        is_few = 0 < bends.sum() <= _MOST_BENDS * self.count
        return Screening(self.screening.aside | bends) if is_few else None


def _sizes(frames: Frames, samples: Samples, kept: Any, steadiness: Array) -> Array:
    """The root mean square of each component in the metric. None is zero."""
    states = samples.coordinates[kept]
    squares = (frames.metric_diagonal() * (steadiness * samples.velocities) ** 2)[kept]
    speeds, spreads = np.sqrt(squares.mean(axis=0)), states.std(axis=0)
    # A coordinate that stands still gets the speed at which the others cross their own range.
    spreads = np.where(spreads > 1e-13 * np.abs(states).max(axis=0), spreads, np.abs(states[0]))
    rates = np.divide(speeds, spreads, out=np.zeros(len(speeds)), where=spreads > 0)
    still = (speeds == 0) | ((rates > 0) & (rates < 1e-9 * rates.max()))
    speeds = np.where(still, np.where(spreads > 0, spreads * rates.max(), speeds.max()), speeds)
    return speeds if speeds.all() else np.ones(len(speeds))


def _free(column: Array) -> Columns:
    components = np.flatnonzero(column.any(axis=1))
    values = column[components, None] * np.sqrt(_FREE / np.mean(column**2, axis=1).max())
    return Columns(tuple(components.tolist()), values, fixed=True)
