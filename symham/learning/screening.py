"""Reads two things off a fit's residuals: which samples are outliers, and whether noise grows with speed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from symham.learning.outliers import FEWEST, Widening, outlying, size_at
from symham.runtime.functionals import Array

_FAINT = 2e-3  # Of a component's usual size: noise that is not worth a model of its own.
_KNEES = 4.0 ** np.arange(-8, 11)
WORTH_A_KNEE = 18.0
_MOST_SAMPLES = 5000


@dataclass(frozen=True, eq=False)
class Screening:
    """What is known of each sample's noise.

    Attributes:
        aside: (n,): whether it is an outlier.
        growth: (d, d), or ``None``: the noise's variance is in proportion to 1 + growth @ field^2.
        steadiness: (n, d), or ``None``: one over the root of that.
    """

    aside: Any
    growth: Array | None = None
    steadiness: Array | None = None

    @classmethod
    def none(cls, count: int) -> "Screening":
        return cls(np.zeros(count, bool))

    def is_like(self, other: "Screening") -> bool:
        ratios = (1 if self.steadiness is None else self.steadiness) / np.array(
            1 if other.steadiness is None else other.steadiness
        )
        return np.array_equal(self.aside, other.aside) and np.std(np.log(ratios)) < 0.25


def steadiness_under(growth: Array | None, field: Any) -> Array | None:
    return None if growth is None else (1 + field**2 @ growth.T) ** -0.5


def screened(
    states: Array,
    observed: Array,
    residuals: Array,
    sizes: tuple[Array, Array] | None = None,
    widened: Widening | None = None,
    peeling: bool = False,
    gross: bool = False,
) -> Screening:
    """Screen (n, d) residuals, which like the ``observed`` velocities are whitened for the metric.

    Args:
        sizes: Those of the noise and of the field at each sample, if one may be found to grow with the other.
        peeling: Whether to be stricter where many residuals are large. Outliers hide each other.
    """
    aside = outlying(states, observed, residuals, widened, peeling, gross)
    if sizes is None or len(states) < FEWEST:
        return Screening(aside)
    noise, field = sizes
    if (growth := _growth(noise[~aside], field[~aside], _FAINT * size_at(observed, 0.9))) is None:
        return Screening(aside)
    steadiness: Any = steadiness_under(growth, field)
    aside = outlying(states, observed * steadiness, residuals * steadiness, widened, peeling)
    return Screening(aside, growth, steadiness)


def _growth(residuals: Array, field: Array, faint: Array) -> Array | None:
    """The most likely growth of each component's noise: with its own speed, with that of all, or none."""
    step = len(field) // _MOST_SAMPLES + 1
    squares, speeds, d = residuals[::step] ** 2, field[::step] ** 2, field.shape[1]
    means, growth = speeds.mean(axis=0), np.zeros((d, d))
    shares = np.divide(1, means, out=np.zeros(d), where=means > 1e-18 * means.max())
    for c in np.flatnonzero(squares.mean(axis=0) > faint**2):
        best = len(squares) * np.log(squares[:, c].mean()) - WORTH_A_KNEE
        for mixture in (np.eye(d)[c], shares):
            if (typical := np.median(speed := speeds @ mixture)) > 0:
                variances = 1 + speed / (typical * _KNEES[:, None])
                scores = len(squares) * np.log(np.mean(squares[:, c] / variances, axis=1))
                # The few samples at the top of a wall are more likely misfitted than noisy.
                scores[np.sum(variances > 2, axis=1) < FEWEST] = np.inf
                if (scores := scores + np.log(variances).sum(axis=1)).min() < best:
                    best, growth[c] = scores.min(), mixture / (typical * _KNEES[scores.argmin()])
    return growth if growth.any() else None
