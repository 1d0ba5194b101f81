"""Flaws that show in the numbers alone: mistyped states, marks for missing values, and rounding."""

from typing import Any

import numpy as np

from symham.learning.outliers import FEWEST
from symham.runtime.functionals import Array

_STRANDED = 10.0  # Times the range of most values.
_MOST_SAMPLES = 5000


def stranded(states: Array, velocities: Array) -> Any:
    """(n,): whether a coordinate is far from all others while the velocity is ordinary, as a typed error is.

    A distant cluster of distinct states is no error.
    """
    aside = np.zeros(len(states), bool)
    if len(states) < FEWEST:
        return aside
    low, high = np.quantile(states[:: len(states) // _MOST_SAMPLES + 1], [0.1, 0.9], axis=0)
    for column, middle, reach in zip(states.T, (low + high) / 2, _STRANDED * (high - low), strict=True):
        offsets = column - middle
        for side in (offsets, -offsets) if reach > 0 and np.abs(offsets).max() > reach else ():
            far = side > reach
            rest = np.abs(offsets) <= reach
            if far.any() and side[far].min() > _STRANDED / 2 * np.abs(offsets[rest]).max():
                is_cluster = len(np.unique(column[far])) > 3 and np.ptp(column[far]) < reach
                ordinary = (np.abs(velocities) <= 2 * np.abs(velocities[rest]).max(axis=0)).all(axis=1)
                aside |= far & ordinary & (not is_cluster)
    return aside


def marked(velocities: Array) -> Any:
    """(n,): whether a huge value comes again and again among others that never do, as in a dropout."""
    aside, some = np.zeros(len(velocities), bool), velocities[:: len(velocities) // _MOST_SAMPLES + 1]
    if len(velocities) < FEWEST:
        return aside
    low, high = np.quantile(some, [0.2, 0.8], axis=0)
    huge = np.abs(velocities - (low + high) / 2) > _STRANDED * (high - low)
    for c in np.flatnonzero(huge.sum(axis=0) > 2):
        values, counts = np.unique(velocities[huge[:, c], c], return_counts=True)
        rest = some[~np.isin(some[:, c], values), c]
        if len(np.unique(rest)) > 0.9 * len(rest):
            aside |= np.isin(velocities[:, c], values[counts > 2])
    return aside


def rounding_errors(values: Array) -> Array:
    """(d,): the root mean square error of rounding, in each column whose values are multiples of one step.

    Few levels are a sign of that only if they follow each other, and three may be a force's own.
    """
    errors = np.zeros(values.shape[1])
    for c, column in enumerate(values[:_MOST_SAMPLES].T):
        if 2 < len(gaps := np.diff(np.unique(column))) < len(column) - 2:
            steps = gaps / (step := np.quantile(gaps, 0.2))
            misses = np.median(np.abs(steps - steps.round().clip(1))) if len(gaps) > FEWEST else np.ptp(steps)
            errors[c] = step / 12**0.5 * (misses < 1e-4)
    return errors
