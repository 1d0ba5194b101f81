"""Integrals over a box with finite or infinite sides, in a few dimensions, around wherever the mass is."""

from collections.abc import Callable

import numpy as np
from scipy.integrate import cubature

from symham.errors import NumericalError
from symham.geometry.riemannian.stretching import displaced, stretch

MOST_DIMENSIONS = 3
TOLERANCE = 1e-9
REACH = 12.0  # In the variable s of centre + width sinh(s): 80,000 widths.
_LADDER = np.sinh(np.linspace(-30, 30, 60_001)) * 1e-6
_NOT_CONVERGED = "The integral did not converge. The trial function must be smooth, and vanish at the edge."

Integrands = Callable[[np.ndarray], np.ndarray]


def box_integrals(integrands: Integrands, box: np.ndarray) -> np.ndarray:
    """The (k,) integrals over an (m, 2) box of a map from (n, m) points to (n, k) values.

    The first integrand must not be negative: it shows where the mass is. An overflow counts as zero.
    """
    axes = np.column_stack([box, np.zeros(len(box))])
    inner = np.array([_inner_point(*side) for side in box])

    def stretched(gaps: np.ndarray) -> np.ndarray:
        points = displaced(axes, inner, gaps)
        values = integrands(points) * stretch(axes, points, points)[2].prod(axis=1, keepdims=True)
        return np.where(np.isfinite(values).all(axis=1, keepdims=True), values, 0.0)

    with np.errstate(all="ignore"):
        centre, widths = _located(stretched, len(box))

        def mapped(s: np.ndarray) -> np.ndarray:
            return stretched(centre + widths * np.sinh(s)) * (widths * np.cosh(s)).prod(axis=1, keepdims=True)

        ends = np.full(len(box), REACH)
        scale = np.abs(mapped(np.random.default_rng(0).normal(size=(256, len(box))))).mean(axis=0).max()
        found = cubature(
            mapped, -ends, ends, rtol=TOLERANCE, atol=1e-3 * TOLERANCE * scale, max_subdivisions=2000
        )
        faces = mapped(np.concatenate([np.diag(ends), -np.diag(ends)]))
    size = np.abs(found.estimate).max()
    if not (found.estimate[0] > 0 and found.error.max() < 1e3 * TOLERANCE * size > np.abs(faces).max() / 10):
        raise NumericalError(_NOT_CONVERGED)
    return found.estimate


def _inner_point(lower: float, upper: float) -> float:
    if np.isfinite(lower) and np.isfinite(upper):
        return (lower + upper) / 2
    return lower + 1 if np.isfinite(lower) else upper - 1 if np.isfinite(upper) else 0.0


def _located(integrands: Integrands, m: int) -> tuple[np.ndarray, np.ndarray]:
    """A centre and a width for each coordinate, from quantiles of the mass on lines through the centre."""
    centre, widths = np.zeros(m), np.ones(m)
    for i in list(range(m)) * 4:
        points = np.tile(centre, (len(_LADDER), 1))
        points[:, i] += _LADDER
        density = integrands(points)[:, 0]
        mass = np.cumsum(density * np.gradient(_LADDER))
        if 0 < mass[-1] < np.inf:
            outermost = np.flatnonzero(density)[[0, -1]]
            if (density * np.gradient(_LADDER))[outermost].max() > 1e-5 * mass[-1] and np.ptp(
                outermost
            ) > 1000:
                raise NumericalError(_NOT_CONVERGED)  # It ended by overflowing, not by decaying.
            low, middle, high = points[np.searchsorted(mass, mass[-1] * np.array([0.2, 0.45, 0.8])), i]
            centre[i], widths[i] = middle, max(high - low, 1e-9)
    return centre, widths
