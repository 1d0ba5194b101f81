"""Estimates how noisy each component of the velocities is, so that a fit does not depend on their units."""

import numpy as np

from symham.dynamics.field import Field
from symham.learning.evidence import Noise, Samples
from symham.learning.frames import Frames
from symham.runtime.functionals import Array

_MOST_SAMPLES = 5000
# No component that happens to fit well may count more than this many times its share.
_GREATEST_BOOST = 300


def noise_from_spread(dynamics: Field, samples: Samples) -> Noise:
    """Noise in proportion to the velocities."""
    samples = samples.at_most(_MOST_SAMPLES)
    speeds = _sizes(dynamics, samples, samples.velocities)
    # A coordinate that stands still gets the speed at which the others cross their own range.
    spreads = samples.states.std(axis=0)
    spreads = np.where(
        spreads > 1e-13 * np.abs(samples.states).max(axis=0), spreads, np.abs(samples.states[0])
    )
    rates = np.divide(speeds, spreads, out=np.zeros(len(speeds)), where=spreads > 0)
    still = (speeds == 0) | ((rates > 0) & (rates < 1e-9 * rates.max()))
    speeds = np.where(still, np.where(spreads > 0, spreads * rates.max(), speeds.max()), speeds)
    return _normalised(1 / speeds if speeds.all() else np.ones(len(speeds)))


def noise_from_residuals(fitted: Field, samples: Samples, start: Noise) -> Noise:
    """Noise of the size of a fit's residuals, within bounds around the ``start``."""
    first = np.ones(fitted.system.dimension) if start.scales is None else start.scales
    samples = samples.at_most(_MOST_SAMPLES)
    sizes = first * _sizes(fitted, samples, samples.velocities - fitted.vector_field(samples.states))
    return _normalised(first / np.maximum(sizes, sizes.max() / _GREATEST_BOOST)) if sizes.any() else start


def _sizes(dynamics: Field, samples: Samples, vectors: Array) -> Array:
    """The root mean square of each component, in the metric."""
    squares = Frames(dynamics, samples.states).metric_diagonal() * vectors**2
    return np.sqrt(np.average(squares, axis=0, weights=samples.weights))


def _normalised(scales: Array) -> Noise:
    return Noise(scales / np.exp(np.log(scales).mean()))
