"""The least error of any fixed Gaussian or Matern kernel and ridge, found with the truth in hand."""

from functools import cache

import numpy as np
from problems import Problem

import symham as sh
from symham.learning.evidence import Noise, Samples
from symham.learning.frames import Frames
from symham.solvers.likelihood import descended
from symham.solvers.observations import Gram, RidgeError
from symham.solvers.reduced import Basis, Factorisation

MOST_RANK, MOST_ROWS = 1200, 20_000  # Beyond these the scan is of a low-rank fit, and to some of the samples.
_TESTED = 700


def best_of_a_scan(problem: Problem) -> float:
    """The root mean square of the components' errors. Scales and weights follow the data's own units."""
    count, (_, d) = MOST_ROWS // problem.z.shape[1], problem.z.shape
    blank, sizes = sh.Dynamics(problem.system, kernel=sh.kernels.Gaussian()), problem.truth.std(axis=0)
    sizes = np.where(sizes > 1e-9 * sizes.max(), sizes, sizes.max())
    observations = Samples(problem.z[:count], problem.zdot[:count], noise=Noise(1 / sizes)).observations(
        blank
    )
    tests = Frames(blank, problem.fresh[:_TESTED]).components(np.zeros((_TESTED, d, 1)))
    widths = np.sqrt(3) * observations.atoms[0].points.std(axis=0)
    truth, norms = problem.truth[:_TESTED], np.linalg.norm(problem.truth[:_TESTED], axis=0)

    @cache
    def least(shape: type, power: float, stretch: float) -> float:
        """The second half of the features, often the momenta, may have longer scales."""
        scales = widths * 2.0 ** (power + stretch * (np.arange(len(widths)) >= len(widths) / 2))
        gram = Gram(observations, sh.Dynamics(problem.system, kernel=shape(tuple(scales))).loops)
        factorisation, noise = Factorisation(gram), max(problem.noise**2 * 1e-5, 1e-16)
        while not factorisation.exhausted and factorisation.rank < MOST_RANK:
            if power < 1 and factorisation.remaining < noise * gram.scale:
                break
            factorisation.step()
        moments = factorisation.moments()
        values = tests.mixed(Basis.of(factorisation.parts).values(gram.loops, tests.atoms))

        @cache
        def error(level: float) -> float:
            try:
                field = values @ moments.regularised(gram.scale * 10**level).weights()
            except RidgeError:
                return np.inf
            misses = np.linalg.norm(field.reshape(truth.shape) - truth, axis=0)
            return float(np.log(np.mean((misses[norms > 0] / norms[norms > 0]) ** 2)) / 2)

        return error(descended(error, min(range(-13, 1, 4), key=error), 2, 0.5, (-14, 2), 0.005))

    gaussian, matern = sh.kernels.Gaussian, sh.kernels.Matern52
    starts = [(gaussian, 2, 0), (gaussian, 0, 0), (gaussian, -2, 0), (gaussian, -3, 4), (matern, 2, 0)]
    shape, power, stretch = min(starts, key=lambda start: least(*start))
    power = descended(lambda x: least(shape, x, stretch), power, 1, 0.5, (-7, 7), 0.02)
    stretch = descended(lambda x: least(shape, power, x), stretch, 2, 2, (0, 8), 0.02)
    return float(np.exp(least(shape, power, stretch)))
