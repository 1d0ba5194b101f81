"""The direction of a coupling that depends on one linear combination of some variables."""

import numpy as np
import scipy
from numpy.polynomial.chebyshev import chebvander

from symham.runtime.functionals import Array

_MOST_DEGREE, _SAMPLES_EACH = 8, 6
_DOMINANT = 10.0  # A ratio of variances.


def only_direction(points: Array, pulls: Array, metric: Array) -> Array | None:
    """The a for which (n, k) pulls are ``metric`` times the gradient of f(a.x), if there is one.

    Functions of single variables may be added to f, and so may noise whose covariance is the metric.
    """
    count, width = points.shape
    degree = min(count // (_SAMPLES_EACH * width), _MOST_DEGREE)
    if not degree or np.linalg.cond(metric / np.sqrt(np.outer(*[metric.diagonal()] * 2))) > 1e8:
        return None
    basis = chebvander(points / np.abs(points).max(), degree).reshape(count, -1)
    coupled = pulls - basis @ np.linalg.lstsq(basis, pulls)[0]
    variances, directions = scipy.linalg.eigh(coupled.T @ coupled / count, metric)
    if variances[-1] - 1 < _DOMINANT * max(variances[-2] - 1, count**-0.5):
        return None
    return directions[:, -1]
