"""Plane waves in scattered samples. Over many periods, one shows where neighbours agree too weakly."""

import math
from itertools import product

import numpy as np
import scipy

from symham.runtime.functionals import Array

_FEWEST_SAMPLES, _FEWEST_PERIODS = 20, 2
_MOST_BINS = 2**14
_CHANCE = 0.02  # That noise alone passes for a wave.
_NOTHING = 1e-8  # Of the values.
_MOST_WAVES, _STEPS = 4, 5


def wavevectors(points: Array, values: Array, share: float) -> list[tuple[float, ...]]:
    """Those of the peaks beyond chance in the periodograms of (n, k) values, once a cubic is taken out.

    Each must hold a ``share`` of the variance that the stronger ones leave.
    """
    (count, d), spans = points.shape, np.ptp(points, axis=0)
    lines = min(len(np.unique(column)) for column in points.T)
    if min(count, lines**d) < _FEWEST_SAMPLES:
        return []
    places = (points - points.min(axis=0)) / spans
    # Past half the number of a grid's lines, every wave has an alias.
    periods = min(lines // 3, int(_MOST_BINS ** (1 / d)) // 8)
    bar = max(math.log((2 * periods + 1) ** d * values.shape[1] / _CHANCE), share * count / 2)
    found, basis = list[tuple[float, ...]](), _cubics(places - 0.5)
    while len(found) < _MOST_WAVES:
        rest = values - basis @ np.linalg.lstsq(basis, values)[0]
        powers, cycles = _periodograms(places, rest, periods)
        powers *= np.linalg.norm(cycles, axis=-1) >= _FEWEST_PERIODS
        if powers.max() < bar or np.abs(rest).max() < _NOTHING * np.abs(values).max():
            break
        column, *peak = np.unravel_index(powers.argmax(), powers.shape)
        wavevector, columns = _refined(
            2 * np.pi * cycles[tuple(peak)], places - 0.5, basis, values[:, column]
        )
        basis = np.c_[basis, columns]
        found.append(tuple((wavevector / spans).tolist()))
    return found


def _cubics(places: Array) -> Array:
    exponents = [each for each in product(range(4), repeat=places.shape[1]) if sum(each) <= 3]
    powers = zip(places.T, np.transpose(exponents), strict=True)
    return np.prod([np.vander(x, 4, True)[:, own] for x, own in powers], axis=0)


def _periodograms(places: Array, values: Array, periods: int) -> tuple[Array, Array]:
    """Powers that noise passes with chance exp(-power), and their cycles over the unit cube."""
    d, bins = places.shape[1], scipy.fft.next_fast_len(4 * periods + 4, real=True)
    shape = (2 * bins,) * d  # Padded, or a peak could fall between two frequencies.
    cells = np.ravel_multi_index(tuple(np.rint(places.T * bins).astype(np.intp)), shape)
    sums = np.stack([np.bincount(cells, column, math.prod(shape)).reshape(shape) for column in values.T])
    steps = [np.arange(-2 * periods, 2 * periods + 1)] * (d - 1) + [np.arange(2 * periods + 1)]
    spectra = scipy.fft.rfftn(sums, axes=range(1, d + 1))[(slice(None), *np.ix_(*steps))]
    totals = np.sum(values**2, axis=0).clip(np.finfo(float).tiny)
    return (np.abs(spectra.T) ** 2 / totals).T, np.stack(np.meshgrid(*steps, indexing="ij"), axis=-1) / 2


def _refined(wavevector: Array, places: Array, basis: Array, values: Array) -> tuple[Array, Array]:
    """By Gauss-Newton steps that stay on the peak. Then the wave's columns, and those of a small detuning."""
    for _ in range(_STEPS):
        cosine, sine = np.cos(phases := places @ wavevector), np.sin(phases)
        a, b = np.linalg.lstsq(np.c_[cosine, sine, basis], values)[0][:2]
        columns = np.c_[(b * cosine - a * sine)[:, None] * places, cosine, sine]
        step = np.linalg.lstsq(np.c_[columns, basis], values)[0][: len(wavevector)]
        wavevector = wavevector + step.clip(-1, 1)
    return wavevector, columns
