"""Tells errors of measurement from errors of the model, by restricted maximum likelihood.

Their ratio decides what kind of fit it is. With exact samples it fits integrals over single steps, and with
an exact model it fits one simulation to each run.
"""

import numpy as np

from symham.runtime.functionals import Array
from symham.trajectories.smoothing import Noise, Smoothing

_STRETCH, _MOST_ROWS = 300, 12_000
_MOST_UPDATES = 15
_SETTLED = 0.1  # In twice the log likelihood.
_PRIOR = 1.0  # Degrees of freedom that draw a variance towards the others of its kind.
_WIDEST_RATIO = 1e8  # Between those. One that happens to fit exactly must not drown the others.
_FLOOR = 1e-24


def affordable(smoothing: Smoothing) -> Smoothing:
    """The whole record, or long stretches of one that is too long to go through many times."""
    most = _MOST_ROWS / smoothing.shot.transitions.shape[1] / smoothing.grid.stride
    return smoothing if len(smoothing.grid.mesh) < 2 * most else smoothing.sampled(min(_STRETCH, most), most)


def estimated_noise(
    smoothing: Smoothing, fitted: float, whole: bool = False, holds_measurement: bool = False
) -> Noise:
    """By Fellner-Schall updates, given the degrees of freedom that the model took. A zero stays zero."""
    left = max(1 - fitted / max(smoothing.rows, 1), 0.1)
    sample = smoothing if whole else affordable(smoothing)
    for _ in range(_MOST_UPDATES):
        noise, (of_process, of_measurement) = sample.noise, _squares(sample)
        measurement, gain = _updated(noise.measurement, of_measurement[0] / left, of_measurement[1])
        if holds_measurement:
            measurement, gain = noise.measurement, 0.0
        process, more = _updated(noise.process, of_process[0] / left, of_process[1])
        sample = sample.under(Noise(measurement, process))
        if gain + more < _SETTLED:
            break
    return sample.noise


def process_freedom(smoothing: Smoothing) -> float:
    """The degrees of freedom that the model's own errors take up."""
    return float(_squares(smoothing)[0][1].sum())


def _squares(smoothing: Smoothing) -> tuple[Array, Array]:
    """For the process and for the measurements: the squares that each entry explains, and is expected to."""
    grid, (_, shocks, errors) = smoothing.grid, smoothing.smoothed
    of_shocks, of_errors = smoothing.filter.leverages()
    present = (grid.readings.weights > 0) & (grid.slack == 0)[:, None, None]
    return (
        (grid.slack == 0) @ np.reshape([shocks**2, of_shocks], (2, len(present), -1)),
        np.einsum("knct,nct->kc", np.reshape([errors**2, of_errors], (2, *present.shape)), present),
    )


def _updated(variances: Array, seen: Array, freedom: Array) -> tuple[Array, float]:
    """The next variances, and about how much likelihood they gain."""
    if not (free := (variances > 0) & (freedom > 0)).any():
        return variances, 0.0
    old, freedom = variances[free], freedom[free]
    own = np.maximum(old * seen[free] / freedom, _FLOOR)
    own = np.maximum(own, own.max() / _WIDEST_RATIO)
    prior = _PRIOR * min(freedom.mean(), 1)
    variances = variances.copy()
    variances[free] = new = (freedom * own + prior * np.exp(np.log(own).mean())) / (freedom + prior)
    return variances, float(freedom @ np.log(new / old) ** 2 / 2)
