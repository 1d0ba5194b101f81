"""Recognises a function whose level sets are parallel planes, or concentric ellipsoids, from its gradient.

Both take (n, k) points, and pulls there: a ``metric`` times the gradient, plus noise of that covariance.
"""

import numpy as np
import scipy
from numpy.polynomial.chebyshev import chebvander

from symham.runtime.functionals import Array

_MOST_DEGREE, _SAMPLES_EACH = 8, 6
_DOMINANT = 10.0  # A ratio of variances.


def normal_of_planes(points: Array, pulls: Array, metric: Array) -> Array | None:
    """The a for which the function is f(a.x) plus functions of single variables, if there is one."""
    count, width = points.shape
    if not (degree := min(count // (_SAMPLES_EACH * width), _MOST_DEGREE)):
        return None
    coupled = _beyond(chebvander(points / np.abs(points).max(), degree).reshape(count, -1), pulls)
    variances, directions = scipy.linalg.eigh(coupled.T @ coupled / count, metric)
    return directions[:, -1] if _are_apart(variances[-2:], count) else None


def shape_of_ellipsoids(points: Array, pulls: Array, metric: Array) -> tuple[Array, Array] | None:
    """The s and c for which the function is f(|s (x - c)|) plus a quadratic, if there are such.

    Along a level set the quadratic alone changes, and that condition is linear for each pair of axes.
    """
    (count, width), covariance = points.shape, np.linalg.inv(metric)
    lifted, gradients = np.c_[points, np.ones(count)], pulls @ covariance
    quadratics = np.multiply(*(lifted[:, factors] for factors in np.triu_indices(width + 1)))
    if count < 2 * quadratics.shape[1]:
        return None
    squares, centre = np.ones(width), np.zeros(width)
    for k in range(1, width):
        arms, axes = np.c_[lifted[:, [k, -1]], -lifted[:, [0, -1]]], [0, 0, k, k]
        torques = _beyond(quadratics, arms * gradients[:, axes])
        variances, mixtures = scipy.linalg.eigh(
            torques.T @ torques, arms.T @ arms * covariance[axes][:, axes]
        )
        own, own_offset, first, first_offset = mixtures[:, 0]
        if own * first <= 0 or not _are_apart(variances[:2], count):
            return None
        squares[k], centre[k] = own / first, -own_offset / own
        centre[0] -= first_offset / first / (width - 1)
    return np.sqrt(squares), centre


def _beyond(basis: Array, values: Array) -> Array:
    return values - basis @ np.linalg.lstsq(basis, values)[0]


def _are_apart(variances: Array, count: int) -> bool:
    """Whether the greater of two holds far more signal than the less. Noise adds at most 1 to each."""
    (low, high), noise = variances, min(variances[0], 1)
    return bool(high - noise > _DOMINANT * max(low - noise, noise / count**0.5))
