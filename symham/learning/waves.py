"""Plane waves in scattered samples. Over many periods, one shows where neighbours agree too weakly."""

import math
from itertools import product

import numpy as np
import scipy

from symham.runtime.functionals import Array

_FEWEST_SAMPLES, _FEWEST_PERIODS = 20, 2
_MOST_BINS = 2**14
_CHANCE = 0.02  # That noise alone passes for a wave.
_STEPS = 6


def strongest_wave(points: Array, values: Array, share: float) -> tuple[float, ...]:
    """The wavevector of the highest peak in the periodograms of (n, k) values, once a cubic is taken out.

    It is empty unless the peak is beyond chance, and holds a ``share`` of its column's variance.
    """
    (count, d), spans = points.shape, np.ptp(points, axis=0)
    if count < _FEWEST_SAMPLES or not spans.all():
        return ()
    places = (points - points.min(axis=0)) / spans
    trends = _cubics(places - 0.5)
    values = values - trends @ np.linalg.lstsq(trends, values)[0]
    # Past half the number of a grid's lines, every wave has an alias.
    lines = min(len(np.unique(column)) for column in places.T)
    periods = min(lines // 3, int(_MOST_BINS ** (1 / d)) // 8)
    powers, cycles = _periodograms(places, values, periods)
    powers *= np.linalg.norm(cycles, axis=-1) >= _FEWEST_PERIODS
    column, *peak = np.unravel_index(powers.argmax(), powers.shape)
    if powers.max() < max(math.log((2 * periods + 1) ** d * len(powers) / _CHANCE), share * count / 2):
        return ()
    wavevector = _refined(2 * np.pi * cycles[tuple(peak)], places - 0.5, trends, values[:, column])
    return tuple((wavevector / spans).tolist())


def _cubics(places: Array) -> Array:
    exponents = [each for each in product(range(4), repeat=places.shape[1]) if sum(each) <= 3]
    return np.prod(
        [np.vander(x, 4, True)[:, own] for x, own in zip(places.T, np.transpose(exponents), strict=True)],
        axis=0,
    )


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


def _refined(wavevector: Array, places: Array, trends: Array, values: Array) -> Array:
    """By Gauss-Newton steps, none of which leaves the peak."""
    for _ in range(_STEPS):
        cosine, sine = np.cos(phases := places @ wavevector), np.sin(phases)
        a, b = np.linalg.lstsq(basis := np.c_[cosine, sine, trends], values)[0][:2]
        slopes = (b * cosine - a * sine)[:, None] * places
        wavevector = wavevector + np.linalg.lstsq(np.c_[slopes, basis], values)[0][: len(wavevector)].clip(
            -1, 1
        )
    return wavevector
